"""Writes an export's records. All queries run in one transaction, after `users.lock_user`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Literal
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

from memorist.core.errors import InvalidInput
from memorist.core.text import to_single_line
from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.exports import (
    ExportedConversation,
    ExportedMeasurement,
    ExportedMessage,
    ExportedStatement,
    get_column_names,
)

_MESSAGE_COLUMNS = [
    *("id", "parent", "position", "role", "content", "at", "name", "source_id", "turn"),
    *("details", "live", "forgotten", "fingerprint"),
]


@dataclass(slots=True)
class RestoreTarget:
    """A conversation that receives restored messages. `was_empty` means that it had none."""

    id: UUID
    head: int | None
    length: int
    was_empty: bool


@dataclass(frozen=True, slots=True)
class DuplicateCandidate:
    """A stored message that may equal the exported message whose id is `number`."""

    number: int
    id: int
    forgotten: bool
    examined: bool


@contextmanager
def translate_data_errors(name: str) -> Iterator[None]:
    """Raise InvalidInput, naming the file `name`, for a value that Postgres rejects."""
    try:
        yield
    except (
        psycopg.DataError,
        psycopg.IntegrityError,
        psycopg.errors.ProgramLimitExceeded,
    ) as error:
        raise InvalidInput(
            f"{name} holds a value that can't be stored ({to_single_line(str(error), 200)}). "
            "Correct it, or export it again."
        ) from None


async def allocate_ids(
    conn: Connection, table: Literal["messages", "statements"], count: int
) -> Iterator[int]:
    """Reserve `count` ids from the sequence of `table`."""
    query = f"SELECT array_agg(nextval('{table}_id_seq')) FROM generate_series(1, %s)"
    return iter(await fetch_value(conn, query, [count]) or [])


async def fetch_nonempty_ids(conn: Connection, user_id: str, ids: Collection[UUID]) -> set[UUID]:
    """Return the conversation `ids` that have any message, even a forgotten or non-live one."""
    cursor = await conn.execute(
        """SELECT id FROM conversations c WHERE id = ANY(%s) AND user_id = %s
           AND EXISTS (SELECT FROM messages WHERE conversation_id = c.id)""",
        [list(ids), user_id],
    )
    return {conversation_id async for (conversation_id,) in cursor}


async def fetch_duplicate_candidates(
    conn: Connection, user_id: str, exported: Sequence[tuple[UUID, ExportedMessage]]
) -> list[DuplicateCandidate]:
    """Return the stored messages that are indistinguishable from one of `exported`, by id."""
    names = ["id", "role", "at", "turn", "source_id", "content", "forgotten"]
    params = {name: [getattr(message, name) for _, message in exported] for name in names}
    for name in "key", "stamp":
        params[name] = [getattr(m.origins[0], name) if m.origins else None for _, m in exported]
    return await fetch_all(
        conn,
        DuplicateCandidate,
        f"""WITH saved AS (
                SELECT * FROM unnest(
                    %(target)b::uuid[], %(id)b::bigint[], %(role)b::text[], %(at)b::timestamptz[],
                    %(turn)s::uuid[], %(source_id)s::text[], %(content)b::text[],
                    %(forgotten)b::boolean[], %(key)s::text[], %(stamp)s::text[]
                ) AS saved (target, {", ".join(names)}, key, stamp)
            ), found AS (
                -- An undated message has its import's time, so imported ones are matched by origin.
                SELECT s.id AS number, o.message_id FROM saved s, LATERAL (
                    SELECT * FROM origins
                    WHERE conversation_id = s.target AND key = s.key OFFSET 0) o
                WHERE o.stamp IS NOT DISTINCT FROM s.stamp
                UNION ALL
                SELECT s.id, m.id FROM saved s JOIN (
                    SELECT id, at, conversation_id AS target FROM messages WHERE conversation_id =
                        ANY(ARRAY(SELECT DISTINCT target FROM saved WHERE key IS NULL)) OFFSET 0
                ) m USING (target, at) WHERE s.key IS NULL
            )
            SELECT number, m.id, m.forgotten,
                   (SELECT count(*) > 0 FROM examined_messages WHERE message_id = m.id) AS examined
            FROM found JOIN saved s ON s.id = number, LATERAL (
                SELECT * FROM messages WHERE id = message_id AND user_id = %(user)s OFFSET 0) m
            WHERE (m.role, m.turn, m.source_id) IS NOT DISTINCT FROM (s.role, s.turn, s.source_id)
              AND (s.forgotten OR m.forgotten OR s.content = m.content)
            ORDER BY m.id""",
        params | {"target": [conversation_id for conversation_id, _ in exported], "user": user_id},
    )


async def insert_messages(
    conn: Connection, user_id: str, messages: Sequence[tuple[UUID, ExportedMessage]]
) -> None:
    """Insert `messages`, each a conversation id and a message, preserving their ids."""
    statement = (
        f"COPY messages (user_id, conversation_id, {', '.join(_MESSAGE_COLUMNS)}) FROM STDIN"
    )
    async with conn.cursor().copy(statement) as copy:
        for conversation_id, message in messages:
            await copy.write_row(
                [user_id, conversation_id, *_get_column_values(message, _MESSAGE_COLUMNS)]
            )


async def update_conversations(
    conn: Connection, user_id: str, targets: Sequence[tuple[RestoreTarget, ExportedConversation]]
) -> None:
    """Set the heads. Only an empty target gets the summary, which may predate a forget."""
    column_names = [
        name
        for name in get_column_names(ExportedConversation)
        if name not in ("session_id", "agent")
    ]
    await conn.cursor().executemany(
        f"""UPDATE conversations SET {", ".join(f"{name} = %s" for name in column_names)}
            WHERE id = %s AND user_id = %s""",
        [
            [*_get_column_values(exported, column_names), target.id, user_id]
            for target, exported in targets
            if target.was_empty
        ],
    )
    await conn.cursor().executemany(
        """UPDATE conversations
           SET head = %(head)s, length = %(length)s, watermark = least(watermark, %(length)s),
               updated_at = greatest(updated_at, %(at)s),
               due_since = CASE WHEN watermark < %(length)s THEN coalesce(due_since, now()) END
           WHERE id = %(id)s AND user_id = %(user)s""",
        [
            {**asdict(target), "at": exported.updated_at, "user": user_id}
            for target, exported in targets
        ],
    )


async def fetch_statement_ids_by_mark(conn: Connection, user_id: str) -> dict[UUID, int | None]:
    """Return the user's statement ids by mark, with None for a mark that has a tombstone."""
    cursor = await conn.execute(
        """SELECT mark, NULL FROM deleted_marks WHERE user_id = %(user)s
           UNION ALL SELECT mark, id FROM statements WHERE user_id = %(user)s""",
        {"user": user_id},
    )
    return dict(await cursor.fetchall())


async def insert_statements(
    conn: Connection, user_id: str, statements: Sequence[ExportedStatement]
) -> None:
    # `replaces` may refer to a later row, and one COPY checks foreign keys only at its end.
    names = get_column_names(ExportedStatement)
    async with conn.cursor().copy(
        f"COPY statements (user_id, {', '.join(names)}) FROM STDIN"
    ) as copy:
        for statement in statements:
            await copy.write_row([user_id, *_get_column_values(statement, names)])


async def insert_measurements(
    conn: Connection, user_id: str, measurements: Sequence[ExportedMeasurement]
) -> int:
    """Insert the measurements of days that have none, and return the inserted row count."""
    names = get_column_names(ExportedMeasurement)
    cursor = conn.cursor()
    await cursor.executemany(
        f"""INSERT INTO measurements (user_id, {", ".join(names)})
            VALUES (%s{", %s" * len(names)}) ON CONFLICT DO NOTHING""",
        [[user_id, *_get_column_values(measurement, names)] for measurement in measurements],
    )
    return max(cursor.rowcount, 0)


async def insert_tombstones(conn: Connection, user_id: str, marks: Sequence[UUID]) -> None:
    await conn.execute(
        "INSERT INTO deleted_marks SELECT %s, unnest(%s::uuid[]) ON CONFLICT DO NOTHING",
        [user_id, list(marks)],
    )


def _get_column_values(record: object, names: Sequence[str]) -> list[Any]:
    values = (getattr(record, name) for name in names)
    return [Jsonb(value) if isinstance(value, dict) else value for value in values]
