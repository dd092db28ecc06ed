"""Reads a user's passages for the in-memory search index: all of them, or what has changed."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from psycopg.rows import args_row

from memorist.store.database import Connection, fetch_all

BATCH_ROWS = 500

# Unlike a counter, a snapshot needs no lock to be right when transactions commit out of order.
# The upper bound skips the transaction ids that a backup brought from another server.
_IS_CHANGED = """written_by >= pg_snapshot_xmin(%(snapshot)s::text::pg_snapshot)
    AND written_by < pg_snapshot_xmax(pg_current_snapshot())
    AND NOT pg_visible_in_snapshot(written_by, %(snapshot)s::text::pg_snapshot)"""


@dataclass(frozen=True, slots=True)
class SearchScope:
    """The passages that a search may return. `window` is a conversation and a position in it."""

    user_id: str
    agent: str | None = None
    session_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    window: tuple[UUID, int] | None = None


@dataclass(frozen=True, slots=True)
class PassageState:
    version: str
    """Differs after a deletion, a restore or a restart of Postgres. Older copies are then void."""
    snapshot: str
    change_count: int
    """The passages that were inserted or embedded since the given snapshot, up to `BATCH_ROWS`."""
    has_facts: bool
    conversation_ids: list[bytes] | None
    """The conversations within the scope's agent and session, or None if it names neither."""


class PassageRow(NamedTuple):
    message_id: int
    part: int
    position: int
    seconds: float
    traits: int
    size: int
    start: int
    stop: int
    message_bytes: int
    embedder: int
    conversation_id: bytes
    speaker: str
    terms: bytes
    vector: bytes | None
    """In pgvector's binary format: a header of 4 bytes, and big-endian half-precision floats."""


async def fetch_passage_state(
    conn: Connection, scope: SearchScope, snapshot: str | None
) -> PassageState:
    conditions = {
        "(agent = %(agent)s OR %(agent)s = ANY(receiving_agents))": scope.agent,
        "session_id = %(session_id)s": scope.session_id,
    }
    filters = "".join(f" AND {each}" for each, value in conditions.items() if value is not None)
    conversation_ids = (
        f"ARRAY(SELECT uuid_send(id) FROM conversations WHERE user_id = %(user)s{filters})"
    )
    [state] = await fetch_all(
        conn,
        PassageState,
        f"""SELECT concat_ws(' ', (SELECT generation FROM users WHERE id = %(user)s),
                             (SELECT statement_count FROM passage_deletions
                              WHERE user_id = %(user)s),
                             pg_relation_filenode('passages'), pg_postmaster_start_time())
                   AS version,
                   pg_current_snapshot()::text AS snapshot,
                   (SELECT count(*) FROM (SELECT FROM passages WHERE user_id = %(user)s
                                          AND {_IS_CHANGED} LIMIT {BATCH_ROWS}) changed)
                   AS change_count,
                   EXISTS (SELECT FROM statements WHERE user_id = %(user)s) AS has_facts,
                   {conversation_ids if filters else "NULL"} AS conversation_ids""",
        {
            "user": scope.user_id,
            "agent": scope.agent,
            "session_id": scope.session_id,
            "snapshot": snapshot,
        },
    )
    return state


async def stream_passages(
    conn: Connection, user_id: str, snapshot: str | None, expected_count: int = BATCH_ROWS
) -> AsyncGenerator[list[PassageRow]]:
    """Yield batches of the passages that changed since `snapshot`, or of all if it is None."""
    cursor = conn.cursor(binary=True, row_factory=args_row(PassageRow))
    query = f"""
        SELECT message_id, part, position, date_part('epoch', at), traits, size, start, stop,
               (SELECT octet_length(content) FROM messages WHERE id = message_id), embedder,
               uuid_send(conversation_id), speaker, convert_to(terms, 'UTF8'), halfvec_send(vector)
        FROM passages WHERE user_id = %(user)s AND {_IS_CHANGED if snapshot else "true"}"""
    params = {"user": user_id, "snapshot": snapshot}
    if expected_count < BATCH_ROWS:  # A streamed query can't be prepared.
        if changed_rows := await (await cursor.execute(query, params)).fetchall():
            yield changed_rows
        return
    rows = cursor.stream(query, params, size=BATCH_ROWS)
    batch: list[PassageRow] = []
    async with aclosing(rows):  # type: ignore[type-var]
        async for row in rows:
            batch.append(row)
            if len(batch) == BATCH_ROWS:
                yield batch
                batch = []
    if batch:
        yield batch
