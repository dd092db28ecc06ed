"""The `forget` tool's replies. They are never stored, but chat clients resend them.

The OpenAI endpoint recognizes them by their fixed text, so a wording that has been released must
stay in `list_question_markers` and `list_final_replies`.
"""

from itertools import product

from memorist.memory.forgetting.plan import COUNT_LABELS, ForgetItem, ForgetPlan, format_counts

NO_MATCH_REPLY = (
    "I found nothing like that to forget. Try the words that you used when you told me."
)
DECLINED_REPLY = "All right, nothing was forgotten."
UNCONFIRMED_REPLY = (
    'Nothing was deleted. To confirm, ask me again to forget it, and answer with just "yes". '
    "If that was a new message, send it once more."
)
EXPIRED_REPLY = (
    "That question is no longer open, so nothing was changed. Ask me again to forget it."
)
INCOGNITO_REPLY = (
    "An incognito chat changes nothing that is stored, so nothing was forgotten. "
    "Ask me in an ordinary chat. This one is discarded when it ends."
)
UNANSWERED_NOTICE = '(Nothing was deleted. To confirm, ask me again, and answer "yes".)\n\n'
UNSTORED_NOTICE = "Not stored: this message and its reply."
MAX_LISTED_ITEMS = 15

_QUESTION_HEADING = "This would remove {counts}:\n\n"
_BULLET = "- "
_CONFIRMATION_PROMPT = "Forget all of it? (yes/no)"
_DOUBTFUL_HEADING = "These may be about it too, and would stay:"
_EDIT_HINT = 'To change the list, answer as in "keep 1", "also 2" or "keep 1 also 2".'


def list_numbered_items(plan: ForgetPlan) -> list[ForgetItem]:
    return [*plan.items[:MAX_LISTED_ITEMS], *plan.doubtful[:MAX_LISTED_ITEMS]]


def format_question(plan: ForgetPlan) -> str:
    listing = _format_items(plan.items, 1)
    paragraphs = [f"{_QUESTION_HEADING.format(counts=plan.counts())}{listing}"]
    if plan.doubtful:
        first_number = min(len(plan.items), MAX_LISTED_ITEMS) + 1
        paragraphs += [_DOUBTFUL_HEADING, _format_items(plan.doubtful, first_number)]
    if listing:
        paragraphs += [*plan.notes, _EDIT_HINT]
    return "\n\n".join([*paragraphs, _CONFIRMATION_PROMPT])


def _format_items(items: list[ForgetItem], first_number: int) -> str:
    listed = enumerate(items[:MAX_LISTED_ITEMS], first_number)
    lines = [f"({number}) {item.format_line()}" for number, item in listed]
    if unlisted_count := len(items) - len(lines):
        lines.append(f"and {unlisted_count} more")
    return "\n".join(_BULLET + line for line in lines)


def format_result(counts: str) -> str:
    return f"Forgotten: {counts}."


def list_question_markers() -> list[str]:
    """Return each start of a question, up to its first quoted text. Only digits can differ."""
    return [
        _QUESTION_HEADING.format(counts=counts) + next_text
        for counts in _list_count_phrases()
        for next_text in (_BULLET, _CONFIRMATION_PROMPT)
    ]


def list_final_replies() -> list[str]:
    """Return each reply that ends a request to forget. Only digits can differ."""
    refusals = [NO_MATCH_REPLY, DECLINED_REPLY, UNCONFIRMED_REPLY, EXPIRED_REPLY]
    return [*refusals, *map(format_result, _list_count_phrases())]


def _list_count_phrases() -> list[str]:
    """Return the phrase for each combination of absent, singular and plural counts."""
    return [format_counts(counts) for counts in product((0, 1, 2), repeat=len(COUNT_LABELS))]
