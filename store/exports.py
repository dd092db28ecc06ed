"""Reads all of a user's data as export records."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any, TypeVar
from uuid import UUID

from psycopg.rows import kwargs_row

from memorist.core.facts import Statement
from memorist.core.types import StoredRole
from memorist.store.database import Connection, fetch_all
from memorist.store.imports import ImportOrigin

T = TypeVar("T")

_BATCH_SIZE = 50


@dataclass(frozen=True, slots=True)
class ExportedConversation:
    session_id: str
    agent: str
    updated_at: datetime
    summary: str = ""
    watermark: int = 0
    imported: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    context_tokens: int | None = None
    title: str = ""
    has_custom_title: bool = False


@dataclass(frozen=True, slots=True)
class ExportedStatement(Statement):
    mark: UUID = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class ExportedMessage:
    """`examined` means that fact extraction has run. Only imported messages have `origins`."""

    id: int
    conversation: str
    position: int
    role: StoredRole
    content: str
    at: datetime
    parent: int | None = None
    name: str | None = None
    source_id: str | None = None
    turn: UUID | None = None
    details: dict[str, Any] | None = None
    live: bool = True
    forgotten: bool = False
    fingerprint: str | None = None
    examined: bool = False
    origins: list[ImportOrigin] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ExportedMeasurement:
    tracker: str
    day: date
    value: float
    unit: str
    mark: UUID
    turn: UUID | None = None


@dataclass(frozen=True, slots=True)
class Tombstone:
    mark: UUID


def get_column_names(record_type: type[Any]) -> list[str]:
    return [record_field.name for record_field in fields(record_type)]


async def begin_snapshot(conn: Connection) -> None:
    """Make a new transaction read-only, on one snapshot."""
    await conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


async def fetch_session_ids(conn: Connection, user_id: str) -> dict[str, str]:
    """Return session ids by conversation id, as the string that a `RecallReference` has."""
    query = "SELECT id::text, session_id FROM conversations WHERE user_id = %s"
    return dict(await (await conn.execute(query, [user_id])).fetchall())


async def fetch_conversations(conn: Connection, user_id: str) -> list[ExportedConversation]:
    return await _fetch_user_rows(
        conn, user_id, ExportedConversation, "conversations", 'session_id COLLATE "C"'
    )


async def fetch_statements(conn: Connection, user_id: str) -> list[ExportedStatement]:
    return await _fetch_user_rows(conn, user_id, ExportedStatement, "statements", "id")


async def fetch_measurements(conn: Connection, user_id: str) -> list[ExportedMeasurement]:
    table = "(SELECT * FROM measurements WHERE value IS NOT NULL) kept"
    return await _fetch_user_rows(
        conn, user_id, ExportedMeasurement, table, 'tracker COLLATE "C", day'
    )


async def fetch_tombstones(conn: Connection, user_id: str) -> list[Tombstone]:
    return await _fetch_user_rows(conn, user_id, Tombstone, "deleted_marks", "mark")


async def fetch_message_ids(conn: Connection, user_id: str) -> list[int]:
    cursor = await conn.execute(
        """SELECT m.id FROM conversations c JOIN messages m ON m.conversation_id = c.id
           WHERE c.user_id = %s ORDER BY m.id""",
        [user_id],
    )
    return [message_id async for (message_id,) in cursor]


async def stream_messages(conn: Connection, user_id: str) -> AsyncIterator[list[ExportedMessage]]:
    """Yield batches in id order, so each message follows its parent and what it recalled."""
    async with conn.cursor("export", row_factory=kwargs_row(_build_message), binary=True) as cursor:
        await cursor.execute(
            """SELECT m.id, c.session_id AS conversation, position, role, content, at, parent, name,
                      source_id, turn, details, live, forgotten, fingerprint,
                      (SELECT json_agg(json_build_array(imported_at, key, stamp)
                                       ORDER BY imported_at, key)
                       FROM origins WHERE message_id = m.id) AS origins,
                      e.message_id IS NOT NULL AS examined
               FROM conversations c JOIN messages m ON m.conversation_id = c.id
               LEFT JOIN examined_messages e ON e.message_id = m.id
               WHERE c.user_id = %s ORDER BY m.id""",
            [user_id],
        )
        while batch := await cursor.fetchmany(_BATCH_SIZE):
            yield batch


def _build_message(origins: list[list[Any]] | None, **row: Any) -> ExportedMessage:
    import_origins = [
        ImportOrigin(datetime.fromisoformat(at), key, stamp) for at, key, stamp in origins or []
    ]
    return ExportedMessage(**row, origins=import_origins)


async def _fetch_user_rows(
    conn: Connection, user_id: str, record_type: type[T], table: str, order: str
) -> list[T]:
    columns = ", ".join(get_column_names(record_type))
    query = f"SELECT {columns} FROM {table} WHERE user_id = %s ORDER BY {order}"
    return await fetch_all(conn, record_type, query, [user_id])
