"""Queries that turn messages into tombstones, and look up their fingerprints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.measurements import Measurement


@dataclass(frozen=True, slots=True)
class ConversationTexts:
    """The columns of a conversation that can hold a user's text."""

    id: UUID
    session_id: str
    title: str
    summary: str
    watermark: int


async def fetch_conversations(conn: Connection, user_id: str) -> list[ConversationTexts]:
    """Return all of the user's conversations, including empty ones."""
    query = "SELECT id, session_id, title, summary, watermark FROM conversations WHERE user_id = %s"
    return await fetch_all(conn, ConversationTexts, query, [user_id])


async def redact_messages(
    conn: Connection, user_id: str, fingerprints: Mapping[int, str | None]
) -> None:
    """Replace the messages in `fingerprints`, which is keyed by message id, with tombstones."""
    await conn.execute(
        """UPDATE messages m
           SET forgotten = true, content = '', name = NULL, details = NULL,
               fingerprint = given.fingerprint
           FROM unnest(%s::bigint[], %s::text[]) given (id, fingerprint)
           WHERE m.id = given.id AND user_id = %s""",
        [list(fingerprints), list(fingerprints.values()), user_id],
    )


async def detach_statements(
    conn: Connection, user_id: str, fact_ids: Sequence[int], message_ids: Sequence[int]
) -> None:
    """Make the facts `fact_ids` independent of `message_ids`, so that they outlive them."""
    await conn.execute(
        """UPDATE statements SET message_id = NULL, quote = text, origin = 'entered'
           WHERE user_id = %s AND fact_id = ANY(%s) AND message_id = ANY(%s)""",
        [user_id, list(fact_ids), list(message_ids)],
    )


async def delete_measurements(
    conn: Connection, user_id: str, measurements: Sequence[Measurement]
) -> None:
    await conn.cursor().executemany(
        "DELETE FROM measurements WHERE user_id = %s AND tracker = %s AND day = %s",
        [(user_id, measurement.tracker, measurement.day) for measurement in measurements],
    )


async def rename_conversation(
    conn: Connection, user_id: str, conversation_id: UUID, session_id: str
) -> None:
    """Set `session_id` and clear the title. A conversation that has the name gets its id as one."""
    params = {"user": user_id, "id": conversation_id, "name": session_id}
    await conn.execute(
        """UPDATE conversations SET session_id = id
           WHERE user_id = %(user)s AND session_id = %(name)s AND id <> %(id)s""",
        params,
    )
    await conn.execute(
        """UPDATE conversations SET session_id = %(name)s, title = '', has_custom_title = false
           WHERE id = %(id)s AND user_id = %(user)s""",
        params,
    )


async def has_fingerprints(conn: Connection, user_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM messages WHERE user_id = %s AND fingerprint IS NOT NULL)"
    return bool(await fetch_value(conn, query, [user_id]))


async def filter_stored_fingerprints(
    conn: Connection, user_id: str, fingerprints: Sequence[str]
) -> set[str]:
    cursor = await conn.execute(
        "SELECT DISTINCT fingerprint FROM messages WHERE user_id = %s AND fingerprint = ANY(%s)",
        [user_id, list(fingerprints)],
    )
    return {fingerprint for (fingerprint,) in await cursor.fetchall()}


async def filter_stored_session_ids(
    conn: Connection, user_id: str, session_ids: Sequence[str]
) -> set[str]:
    cursor = await conn.execute(
        """SELECT name FROM unnest(%s::text[]) name, LATERAL (
               SELECT FROM conversations WHERE user_id = %s AND session_id = name OFFSET 0) c""",
        [list(session_ids), user_id],
    )
    return {name for (name,) in await cursor.fetchall()}


async def count_fingerprints_by_key(conn: Connection) -> list[tuple[str, str, int]]:
    """Return each user id and key id with its number of fingerprints."""
    cursor = await conn.execute(
        """SELECT user_id, split_part(fingerprint, '.', 1), count(*) FROM messages
           WHERE fingerprint IS NOT NULL GROUP BY 1, 2"""
    )
    return await cursor.fetchall()
