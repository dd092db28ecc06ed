"""Deletes facts. Forgetting keeps what a fact ended in the past; a rewind or undo restores it."""

from collections.abc import Sequence
from dataclasses import replace

from memorist.core.errors import NotFound
from memorist.core.facts import OTHER, Statement
from memorist.memory.account import Account
from memorist.store import fact_timeline, facts, upkeep, users
from memorist.store.database import Connection


async def delete_facts(
    conn: Connection, user_id: str, fact_ids: Sequence[int], *, restore_ended: bool = False
) -> bool:
    """Delete `fact_ids` so that no upkeep extracts them again, and return whether any existed."""
    await facts.lock_facts(conn, user_id)
    deleted = await facts.fetch_statements_by(conn, user_id, "fact_id", fact_ids)
    await _delete_statements(conn, user_id, deleted, restore_ended=restore_ended)
    sources = {s.message_id: s for s in deleted if s.message_id}
    await facts.mark_examined(conn, user_id, list(sources))
    for message_id, source in sources.items():
        marker = Statement("extracted", source.said_at, source.said_at.date(), "", "", "", "")
        await facts.insert_statement(
            conn, user_id, replace(marker, message_id=message_id, review="rejected")
        )
    return bool(deleted)


async def undo_fact(account: Account, fact_id: int) -> None:
    """Delete the fact but not its messages, and restore the facts that it ended."""
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        if not await delete_facts(conn, account.user_id, [fact_id], restore_ended=True):
            raise NotFound(f"There is no fact {fact_id}. `memorist facts --history` lists them.")


async def delete_statements_by_message(
    conn: Connection, user_id: str, message_ids: Sequence[int]
) -> None:
    """Delete the statements from `message_ids`, and restore the facts that they ended.

    A message that becomes live again is extracted again.
    """
    await facts.lock_facts(conn, user_id)
    deleted = await facts.fetch_statements_by(conn, user_id, "message_id", message_ids)
    await _delete_statements(conn, user_id, deleted, restore_ended=True)
    await facts.unmark_examined(conn, user_id, message_ids)


async def reset_extracted_facts(account: Account) -> None:
    """Delete the extracted statements that the user has not corrected, and make upkeep due."""
    user_id = account.user_id
    async with account.db.transaction() as conn:
        await users.lock_user(conn, user_id)
        await facts.lock_facts(conn, user_id)
        conversation_ids = await fact_timeline.fetch_rebuildable_messages(conn, user_id)
        sourced = await facts.fetch_statements_by(conn, user_id, "message_id", conversation_ids)
        extracted = [s for s in sourced if s.origin == "extracted"]
        await _delete_statements(conn, user_id, extracted, restore_ended=True)
        await facts.unmark_examined(conn, user_id, list(conversation_ids))
        await upkeep.reset_summaries(conn, list(set(conversation_ids.values())))
        unclassified = [
            replace(s, review="pending", is_compared=False)
            for s in await facts.fetch_statements_by(conn, user_id, "topic", [OTHER])
            if s.review == "legacy"
            and s.origin != "extracted"
            and not s.until
            and s.id == s.fact_id
        ]
        await facts.update_statements(conn, user_id, unclassified)


async def _delete_statements(
    conn: Connection, user_id: str, statements: Sequence[Statement], *, restore_ended: bool
) -> None:
    if not statements:
        return
    deleted = {s.id: s for s in statements}
    fact_ids = {s.fact_id for s in statements if s.fact_id}
    siblings = await facts.fetch_statements_by(conn, user_id, "fact_id", fact_ids)
    ended = await facts.fetch_statements_by(conn, user_id, "ended_by", deleted)
    # A fact that loses its first statement continues under its earliest remaining one.
    heirs = {s.fact_id: s.id for s in reversed(siblings) if s.id not in deleted}
    updated = []
    for statement in {s.id: s for s in [*siblings, *ended] if s.id not in deleted}.values():
        if statement.fact_id in deleted:
            statement = replace(statement, fact_id=heirs[statement.fact_id])
        updated.append(_relink_ending(statement, deleted, heirs, restore_ended))
    await facts.update_statements(conn, user_id, updated)
    await facts.delete_statements(conn, user_id, list(deleted))


def _relink_ending(
    statement: Statement,
    deleted: dict[int, Statement],
    heirs: dict[int | None, int],
    restore_ended: bool,
) -> Statement:
    """Return `statement` as ended by a repetition or a successor of its deleted `ended_by`."""
    visited_ids = set()
    while (ender := deleted.get(statement.ended_by or 0)) and ender.id not in visited_ids:
        visited_ids.add(ender.id)
        if ender.fact_id in heirs or not restore_ended:
            return replace(statement, ended_by=heirs.get(ender.fact_id))
        ends = [statement.expires, ender.until if ender.ended_by else None]
        until = min(filter(None, ends), default=None)
        statement = replace(statement, ended_by=ender.ended_by, until=until)
    return statement
