"""The tools `forget` and `skip_storing`."""

from collections.abc import Iterable
from dataclasses import replace

from memorist.core.errors import InvalidInput, NotFound
from memorist.core.events import ToolUse
from memorist.memory import forgetting
from memorist.memory.forgetting import ForgetPlan, ForgetTarget, Selection
from memorist.memory.forgetting.plan import Reason
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.store import messages
from memorist.tools import forget_replies
from memorist.tools.confirmation import request_confirmation
from memorist.tools.policy import ToolPolicy, WriteNotices
from memorist.tools.runtime import ToolContext, TurnRuntime, create_tool, get_dialogue
from memorist.tools.verification import detect_subject_change

_LAST_MESSAGE = "last message"
_FORGET_DESCRIPTION = (
    "Only if the user asks you to forget or erase something that they told you. "
    f'what: its name in their words, or "{_LAST_MESSAGE}".'
)


async def _forget_subject(what: str, runtime: TurnRuntime) -> str:
    account, model = runtime.context.account, runtime.context.model
    # A small model calls this tool for any "forget about that". A resume has passed the check.
    needs_check = runtime.context.proposed_forget_keys is None and model.misreads_requests
    if needs_check and await detect_subject_change(model, get_dialogue(runtime).message):
        raise InvalidInput("The user only changed the subject. Answer their message.")
    target = await _resolve_target(runtime.context, what)
    plan, proposed_keys = await _build_proposal(runtime.context, target)
    if not plan:
        await forgetting.delete_transient_copies(account)
        return "\n\n".join([*plan.notes, forget_replies.NO_MATCH_REPLY])
    answer = request_confirmation(plan, proposed_keys, account.now())
    if isinstance(answer, str):
        return answer
    selection = Selection(answer.keep, (answer.include | proposed_keys) - answer.keep)
    forgotten = await forgetting.forget_target(account, target, selection, plan)
    return forget_replies.format_result(forgotten.counts())


async def _build_proposal(
    context: ToolContext, target: ForgetTarget
) -> tuple[ForgetPlan, frozenset[str]]:
    """Return the plan to confirm, and the keys of the doubtful matches that it includes.

    A resume keeps its question's keys, because new verdicts could add items that it did not show.
    """
    account, keys = context.account, context.proposed_forget_keys
    if keys is None:
        plan = await forgetting.preview_forget(account, target, model=context.model)
        if not (keys := _select_proposed_keys(plan)):
            return plan, keys
    plan = await forgetting.preview_forget(account, target, Selection(include=keys), context.model)
    # The question lists only the first items, which must cover `keys`.
    return replace(plan, items=sorted(plan.items, key=lambda item: item.key not in keys)), keys


def _select_proposed_keys(plan: ForgetPlan) -> frozenset[str]:
    """Return the doubtful items that "yes" deletes: judged values, or any if none is certain."""
    items = [item for item in plan.doubtful if not plan or item.reason is Reason.JUDGED_VALUE]
    return frozenset(item.key for item in items[: forget_replies.MAX_LISTED_ITEMS])


async def _refuse_forget(what: str, runtime: TurnRuntime) -> str:
    return forget_replies.INCOGNITO_REPLY


async def _skip_storing() -> str:
    """If the user says not to store this message, or that it is off the record."""
    return forget_replies.UNSTORED_NOTICE


def is_storing_skipped(tool_uses: Iterable[ToolUse]) -> bool:
    return any(use.name == skip_storing.name and not use.failed for use in tool_uses)


async def _resolve_target(context: ToolContext, what: str) -> ForgetTarget:
    """Return the phrase `what`, or the user's last message if `what` names no subject."""
    words = split_words(what)
    if what.strip() and not (words and set(extract_terms(words)) <= _get_last_message_terms()):
        return ForgetTarget(text=what)
    async with context.account.db.connection() as conn:
        latest = await messages.fetch_latest_messages(
            conn, context.account.user_id, context.conversation.id, 2
        )
    if message_ids := [message.id for message in latest if message.role == "user"]:
        return ForgetTarget(message=message_ids[-1])
    raise NotFound("It is not clear what to forget. Ask the user.")


def _get_last_message_terms() -> set[str]:
    return set(extract_terms(split_words(_LAST_MESSAGE)))


forget = create_tool(
    _forget_subject, ToolPolicy(writes_memory=True, ends_turn=True), "forget", _FORGET_DESCRIPTION
)
incognito_forget = create_tool(
    _refuse_forget, ToolPolicy(ends_turn=True), forget.name, forget.description
)
skip_storing = create_tool(
    _skip_storing,
    ToolPolicy(
        writes_memory=True,
        notices=WriteNotices(forget_replies.UNSTORED_NOTICE, "This message was stored."),
    ),
    "skip_storing",
)
