"""Lists, adds and corrects facts. Text is stored first, so a model failure loses nothing."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from memorist.core.errors import Conflict, ModelError, NotFound, SetupError, TooLarge
from memorist.core.facts import OTHER, Fact, FactChange, Origin, Statement
from memorist.core.limits import validate_text
from memorist.core.text import to_single_line
from memorist.core.types import Message
from memorist.memory.account import Account
from memorist.memory.facts.profile_schema import merge_values, replace_single_value
from memorist.memory.facts.statements import embed_facts, insert_statements
from memorist.store import fact_timeline, facts, users

MAX_FACT_CHARS = 500
MAX_EDITED_VALUE_WORDS = 3


async def list_facts(account: Account, *, history: bool = False) -> list[Fact]:
    """Return the current facts, oldest first; with `history`, those of every status."""
    async with account.db.connection() as conn:
        return await facts.fetch_facts(
            conn, account.user_id, history=history, today=account.now().date()
        )


async def list_conversation_changes(account: Account, conversation_id: UUID) -> list[FactChange]:
    """Return the facts that were learned in the conversation, each with those that it ended."""
    async with account.db.connection() as conn:
        changes = await fact_timeline.fetch_conversation_changes(
            conn, account.user_id, conversation_id
        )
        ids = [*changes, *(key for ended_ids in changes.values() for key in ended_ids)]
        found = await facts.fetch_facts(
            conn, account.user_id, history=True, ids=ids, today=account.now().date()
        )
    by_id = {fact.id: fact for fact in found}
    return [
        FactChange(by_id[fact_id], [by_id[key] for key in ended_ids if key in by_id])
        for fact_id, ended_ids in changes.items()
        if fact_id in by_id
    ]


async def add_fact(account: Account, text: str) -> Fact:
    """Store a fact that the user entered. It ends any fact that it contradicts.

    A text with several facts is stored as several, and the first is returned. If the model is
    unavailable, the text is stored whole, and the next upkeep classifies it.
    """
    statement = build_pending_statement(text, account.now())
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        [statement_id] = await insert_statements(conn, account.user_id, [statement])
    return await _review_entry(account, statement_id)


async def correct_fact(account: Account, fact_id: int, text: str) -> Fact:
    """End the fact `fact_id`, and return its replacement. An unchanged `text` changes nothing."""
    user_id, now = account.user_id, account.now()
    new = build_pending_statement(text, now)
    async with account.db.transaction() as conn:
        await users.lock_user(conn, user_id)
        await facts.lock_facts(conn, user_id)
        found = await facts.fetch_facts(
            conn, user_id, history=True, ids=[fact_id], today=now.date()
        )
        if not found or found[0].status == "ended":
            raise NotFound(f"There is no current fact {fact_id}. `memorist facts` lists them.")
        if new.text == found[0].text and found[0].status != "unverified":
            return found[0]
        statements = await facts.fetch_statements_by(conn, user_id, "fact_id", [fact_id])
        correction = _build_correction(statements, new)
        [statement_id] = await insert_statements(conn, user_id, [correction])
        await fact_timeline.end_fact(conn, user_id, fact_id, statement_id)
    return await _review_entry(account, statement_id)


async def remember_fact(
    account: Account,
    text: str,
    *,
    message: Message | None = None,
    turn: UUID | None = None,
    forget_version: int | None = None,
) -> None:
    """Store the user's words from `message` or the running `turn`, for upkeep to classify.

    Raise Conflict if `forget_version` is given and the user has forgotten something since.
    """
    said_at = message.at.astimezone(account.zone) if message else account.now()
    statement = build_pending_statement(text, said_at, "remembered")
    statement = (
        replace(statement, message_id=message.id) if message else replace(statement, turn=turn)
    )
    async with account.db.transaction() as conn:
        if forget_version not in (await users.lock_user(conn, account.user_id), None):
            raise Conflict("Nothing was saved: something was forgotten meanwhile. Try again.")
        await facts.lock_facts(conn, account.user_id)
        # A tool runs again after a crash, and a user may repeat the request.
        pending = await fact_timeline.fetch_uncompared_statements(conn, account.user_id)
        if not any(s.text == statement.text and s.until is None for s in pending):
            await insert_statements(conn, account.user_id, [statement])
    await embed_facts(account)


def build_pending_statement(text: str, said_at: datetime, origin: Origin = "entered") -> Statement:
    """Return `text` as an unclassified statement. `said_at` is in the user's time zone."""
    text = to_single_line(validate_text(text, "fact"))
    if len(text) > MAX_FACT_CHARS:
        raise TooLarge(
            f"The fact has {len(text):,} characters; the limit is {MAX_FACT_CHARS}. Split it up."
        )
    return Statement(
        origin,
        said_at,
        said_at.date(),
        text,
        text,
        OTHER,
        text,
        review="pending",
        is_compared=False,
    )


def _build_correction(statements: list[Statement], new: Statement) -> Statement:
    """Return `new` with the topic, dates and profile fields of the fact that it replaces."""
    old = next(s for s in statements if s.id == s.fact_id)
    prefix, old_value, suffix = old.text.partition(old.value or old.text)
    value = new.text.removeprefix(prefix).removesuffix(suffix)
    is_value_edit = (
        bool(old_value and prefix and new.text == prefix + value + suffix)
        and 0 < len(value.split()) <= MAX_EDITED_VALUE_WORDS
    )
    if is_value_edit and old.review != "unverified":
        new = replace(new, value=value, denied=old.denied, review=old.review)
    return replace(
        new,
        topic=old.topic,
        replaces=old.id,
        # An imported message may be dated in the future, and a correction must come after it.
        said_at=max(new.said_at, statements[-1].said_at),
        since=max(new.since, old.since),
        expires=old.expires,
        until=old.expires,
        fields=replace_single_value(merge_values([s.fields for s in statements]), new.value),
        traits=replace_single_value(merge_values([s.traits for s in statements]), new.value),
    )


async def _review_entry(account: Account, statement_id: int) -> Fact:
    """Review the statement if a chat model is available, and return its fact."""
    # Imported lazily: LangChain takes a second to load, and reading facts doesn't need it.
    from memorist.memory.facts.review import review_statements
    from memorist.models.loading import load_model
    from memorist.models.presets import find_installed_chat_model

    user_id, settings = account.user_id, account.settings
    with suppress(ModelError, SetupError, TooLarge):
        if name := settings.summary_model or await find_installed_chat_model(settings):
            await review_statements(account, await load_model(settings, name), only_id=statement_id)
    await embed_facts(account)
    async with account.db.connection() as conn:
        stored = await facts.fetch_statements_by(conn, user_id, "id", [statement_id])
        found = await facts.fetch_facts(
            conn,
            user_id,
            history=True,
            ids=[s.fact_id or 0 for s in stored],
            today=account.now().date(),
        )
    if not found:
        raise Conflict("The fact was forgotten while it was being saved. Add it again.")
    return found[0]
