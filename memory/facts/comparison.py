"""Compares a new statement with related facts, pair by pair, and stores the verdicts."""

from memorist.core.facts import MULTIPLE_VALUE_TOPICS, Statement
from memorist.memory.account import Account
from memorist.memory.facts.candidates import normalize_text
from memorist.memory.facts.judge import ChangePrior, FactJudge
from memorist.memory.facts.quotes import get_terms
from memorist.store import fact_timeline, facts, users

SAME_TOPIC_LIMIT = 3
OTHER_TOPIC_LIMIT = 2
MIN_COSINE = 0.4

_ADDITIVE_TOPICS = (*MULTIPLE_VALUE_TOPICS, "health", "family", "pets", "hobbies", "events")
_EXCLUSIVE_TOPICS = ("age", "birthday", "location", "employer", "occupation")
_OPPOSITE_TOPICS = {"likes", "dislikes"}


async def compare_statement(account: Account, judge: FactJudge, new: Statement) -> None:
    """Merge `new` into a fact that it repeats, or else end the earlier of each changed pair."""
    async with account.db.connection() as conn:
        related = await fact_timeline.fetch_related_statements(
            conn,
            account.user_id,
            new,
            new.said_at.astimezone(account.zone).date(),
            min_cosine=MIN_COSINE,
            same_topic_limit=SAME_TOPIC_LIMIT,
            other_topic_limit=OTHER_TOPIC_LIMIT,
        )
    repeated: Statement | None = None
    endings: list[tuple[Statement, Statement]] = []
    for other in sorted(related, key=lambda s: not _has_same_value(s, new)):
        earlier, later = sorted((other, new), key=lambda s: (s.said_at, s.id))
        relation = await _judge_pair(judge, earlier, later)
        if relation == "same" and not _changes_dates(account, earlier, later):
            repeated, endings = other, []
            break
        if relation != "both":
            endings.append((earlier, later))
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        await facts.lock_facts(conn, account.user_id)
        if not await fact_timeline.mark_compared(conn, account.user_id, new.id):
            return
        if repeated:
            await fact_timeline.merge_fact(conn, account.user_id, new.fact_id or 0, repeated.id)
        for earlier, later in endings:
            await fact_timeline.end_fact(conn, account.user_id, earlier.fact_id or 0, later.id)


async def _judge_pair(judge: FactJudge, earlier: Statement, later: Statement) -> str:
    """Return "same", "changed" or "both". The model is asked only if code can't tell."""
    if normalize_text(earlier.text) == normalize_text(later.text):
        return "same"
    if earlier.denied and earlier.expires:
        return "both"
    is_same_source = _get_source(earlier) == _get_source(later)
    is_temporary = later.expires is not None and not later.denied
    may_repeat = _has_same_value(earlier, later) and earlier.denied == later.denied
    may_change = not is_same_source and not is_temporary
    if not (may_repeat or may_change):
        return "both"
    if may_change and may_repeat and {earlier.topic, later.topic} == _OPPOSITE_TOPICS:
        return "changed"
    prior = _estimate_change_prior(earlier, later)
    relation = await judge.compare_facts(earlier.text, later.text, later.quote, prior)
    is_possible = {"same": may_repeat, "changed": may_change}.get(relation)
    return relation if is_possible else "both"


def _estimate_change_prior(earlier: Statement, later: Statement) -> ChangePrior:
    if _has_same_value(earlier, later):
        return ChangePrior.USUAL if later.denied else ChangePrior.UNKNOWN
    if later.denied:
        return ChangePrior.UNKNOWN
    is_same_topic = earlier.topic == later.topic
    if is_same_topic and later.topic in _EXCLUSIVE_TOPICS:
        return ChangePrior.USUAL
    first, second = get_terms(earlier.text), get_terms(later.text)
    if 2 * len(first & second) >= len(first | second):  # The same sentence, with another value.
        return ChangePrior.UNKNOWN
    is_additive = not is_same_topic or later.topic in _ADDITIVE_TOPICS
    return ChangePrior.RARE if is_additive else ChangePrior.UNKNOWN


def _changes_dates(account: Account, earlier: Statement, later: Statement) -> bool:
    """Return whether a repetition gives the fact another end, or another future start."""
    day = later.said_at.astimezone(account.zone).date()
    has_new_end = later.expires not in (None, earlier.expires)
    return has_new_end or (earlier.since > day and earlier.since != later.since)


def _has_same_value(first: Statement, second: Statement) -> bool:
    return normalize_text(first.value) == normalize_text(second.value)


def _get_source(statement: Statement) -> object:
    return statement.message_id or statement.turn or (statement.said_at, statement.quote)
