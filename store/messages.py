"""Queries on the `messages` table, the verbatim transcript."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, fields
from uuid import UUID

from psycopg.rows import class_row

from memorist.core.types import Conversation, Message, NewMessage
from memorist.store.database import Connection, fetch_all, fetch_value, to_json_rows

COLUMNS = ", ".join(field.name for field in fields(Message))

MessageBatch = tuple[Conversation, Sequence[NewMessage]]
"""A conversation whose row the transaction has locked, and the messages to append to it."""

_APPEND = f"""
    WITH given AS MATERIALIZED (
        SELECT nextval('messages_id_seq') AS id, * FROM json_to_recordset(%s::json) AS given (
            conversation_id uuid, position int, role text, content text, at timestamptz, name text,
            source_id text, turn uuid, details jsonb, head bigint, user_id text)
    ), stored AS (
        INSERT INTO messages ({COLUMNS}, parent, user_id)
        SELECT {COLUMNS}, lag(id, 1, head) OVER (PARTITION BY conversation_id ORDER BY id), user_id
        FROM given
    ), moved AS (
        UPDATE conversations c
        SET head = m.id, length = m.position, updated_at = m.at,
            due_since = coalesce(due_since, now())
        FROM (SELECT DISTINCT ON (conversation_id) conversation_id, id, position, at FROM given
              ORDER BY conversation_id, id DESC) m
        WHERE c.id = m.conversation_id AND c.id = ANY(ARRAY(SELECT conversation_id FROM given)))
    SELECT array_agg(id ORDER BY id) FROM given"""


_BATCH_SIZE = 1000

IS_IN_HISTORY = "live AND NOT forgotten AND role <> 'attachment'"
"""The condition for the messages of the live branch."""

_USER_CONVERSATION_IDS = "(SELECT id FROM conversations WHERE user_id = %s)"


@dataclass(frozen=True, slots=True)
class MessageWithParent(Message):
    parent: int | None = None


async def insert_messages(conn: Connection, batches: Sequence[MessageBatch]) -> list[Message]:
    """Append each batch after its conversation's head, and advance the heads."""
    positioned_messages = [
        (conversation, position, message)
        for conversation, new_messages in batches
        for position, message in enumerate(new_messages, conversation.length + 1)
    ]
    rows = [
        {
            "conversation_id": conversation.id,
            "position": position,
            "role": message.role,
            "content": message.content,
            "at": message.at.isoformat(),
            "name": message.name,
            "source_id": message.source_id,
            "turn": message.turn,
            "details": message.details or None,
            "head": conversation.head,
            "user_id": conversation.user_id,
        }
        for conversation, position, message in positioned_messages
    ]
    ids = await fetch_value(conn, _APPEND, [to_json_rows(rows)]) or []
    return [
        Message(id_, c.id, index, m.role, m.content, m.at, m.name, m.source_id, m.turn, m.details)
        for id_, (c, index, m) in zip(ids, positioned_messages, strict=True)
    ]


async def fetch_messages(
    conn: Connection,
    user_id: str,
    conversation_id: UUID,
    *,
    after: int = 0,
    limit: int | None = None,
) -> list[Message]:
    """Return the first `limit` messages of the live branch after position `after`, in order."""
    return await fetch_all(
        conn,
        Message,
        f"""SELECT {COLUMNS} FROM messages
            WHERE conversation_id = %s AND user_id = %s AND position > %s AND {IS_IN_HISTORY}
            ORDER BY position LIMIT %s""",
        [conversation_id, user_id, after, limit],
    )


async def fetch_latest_messages(
    conn: Connection,
    user_id: str,
    conversation_id: UUID,
    limit: int | None,
    before: int = 2**31 - 1,
) -> list[Message]:
    """Return the last `limit` messages of the live branch before position `before`, in order."""
    newest_first = await fetch_all(
        conn,
        Message,
        f"""SELECT {COLUMNS} FROM messages
            WHERE conversation_id = %s AND user_id = %s AND position < %s AND {IS_IN_HISTORY}
            ORDER BY position DESC LIMIT %s""",
        [conversation_id, user_id, before, limit],
    )
    return newest_first[::-1]


async def fetch_by_ids(conn: Connection, user_id: str, ids: Sequence[int]) -> list[Message]:
    return await fetch_all(
        conn,
        Message,
        f"""SELECT {COLUMNS} FROM messages
            WHERE id = ANY(%s) AND user_id = %s AND NOT forgotten ORDER BY id""",
        [list(ids), user_id],
    )


async def fetch_input_history(conn: Connection, user_id: str, limit: int) -> list[str]:
    """Return the user's last `limit` chat messages under 2,000 bytes, newest first."""
    cursor = await conn.execute(
        """SELECT content FROM (
               SELECT id FROM conversations WHERE user_id = %(user)s
               ORDER BY last_turn_at DESC NULLS LAST LIMIT %(limit)s) c,
           LATERAL (
               SELECT id, content FROM messages
               WHERE conversation_id = c.id AND role = 'user' AND turn IS NOT NULL
                 AND NOT forgotten AND octet_length(content) < 2000
               ORDER BY position DESC LIMIT %(limit)s) m
           ORDER BY m.id DESC LIMIT %(limit)s""",
        {"user": user_id, "limit": limit},
    )
    return [content for (content,) in await cursor.fetchall()]


async def fetch_speakers(conn: Connection, user_id: str, conversation_id: UUID) -> list[str | None]:
    """Return the distinct names of a conversation's `user` messages, with None for unnamed."""
    cursor = await conn.execute(
        """SELECT DISTINCT name FROM messages
           WHERE conversation_id = %s AND user_id = %s AND role = 'user' AND NOT forgotten""",
        [conversation_id, user_id],
    )
    return [name for (name,) in await cursor.fetchall()]


async def scan_messages(conn: Connection, user_id: str) -> AsyncIterator[list[MessageWithParent]]:
    """Yield batches of the user's messages on all branches, by id. Requires a transaction."""
    async with conn.cursor("scan", row_factory=class_row(MessageWithParent), binary=True) as cursor:
        await cursor.execute(
            # Without the bytes of images, which no phrase can match.
            f"""SELECT {COLUMNS.replace("details", "details - 'base64' AS details")}, parent
                FROM messages
                WHERE conversation_id IN {_USER_CONVERSATION_IDS} AND NOT forgotten ORDER BY id""",
            [user_id],
        )
        while batch := await cursor.fetchmany(_BATCH_SIZE):
            yield batch


async def count_messages(conn: Connection, user_id: str) -> int:
    query = f"""SELECT count(*) FROM messages
                WHERE conversation_id IN {_USER_CONVERSATION_IDS} AND NOT forgotten"""
    count: int = await fetch_value(conn, query, [user_id])
    return count
