"""Queries on the `origins` table, by which a repeated import detects duplicates."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from memorist.core.types import Conversation, Role
from memorist.store.conversations import COLUMNS
from memorist.store.database import Connection, fetch_all
from memorist.store.locks import acquire_transaction_lock


@dataclass(frozen=True, slots=True)
class ImportOrigin:
    imported_at: datetime
    key: str
    stamp: str | None


@dataclass(frozen=True, slots=True)
class ImportedMessage:
    """A stored message with one of its import origins."""

    conversation_id: UUID
    key: str
    imported_at: datetime
    stamp: str | None
    role: Role
    content: str
    forgotten: bool = False
    message_id: int = 0
    fingerprint: str | None = None


async def lock_imports(conn: Connection, user_id: str) -> None:
    """Serialize the user's imports, which could deadlock on conversation locks."""
    await acquire_transaction_lock(conn, f"memorist import {user_id}")


async def ensure_conversations(
    conn: Connection, user_id: str, agents: Mapping[str, str]
) -> dict[str, Conversation]:
    """Create and lock the conversations in `agents`, which maps session id to agent."""
    params = {"user": user_id, "names": list(agents), "agents": list(agents.values())}
    await conn.execute(
        """INSERT INTO conversations (id, user_id, session_id, agent, imported)
           SELECT gen_random_uuid(), %(user)s, *, true
           FROM unnest(%(names)s::text[], %(agents)s::text[])
           ON CONFLICT DO NOTHING""",
        params,
    )
    locked = await fetch_all(
        conn,
        Conversation,
        f"""SELECT c.* FROM unnest(%(names)s::text[]) name, LATERAL (
                SELECT {COLUMNS} FROM conversations
                WHERE user_id = %(user)s AND session_id = name FOR NO KEY UPDATE) c""",
        params,
    )
    return {conversation.session_id: conversation for conversation in locked}


async def fetch_other_agents_conversations(
    conn: Connection, user_id: str, session_ids: Collection[str], agent: str
) -> list[Conversation]:
    """Return the conversations among `session_ids` whose agent is not `agent`."""
    return await fetch_all(
        conn,
        Conversation,
        f"""SELECT {COLUMNS} FROM conversations
            WHERE user_id = %s AND session_id = ANY(%s) AND agent <> %s""",
        [user_id, list(session_ids), agent],
    )


async def fetch_imported_messages(
    conn: Connection,
    user_id: str,
    keys: Collection[tuple[UUID, str]],
    texts: Collection[str],
    fingerprints: Collection[str],
) -> list[ImportedMessage]:
    """Return the messages that match `keys`, each a conversation id and an origin key, and those
    of the same conversations that have one of `texts` or `fingerprints`.
    """
    # OFFSET 0 forces one index lookup per key: planner statistics are stale during an import.
    return await fetch_all(
        conn,
        ImportedMessage,
        """WITH found AS (
               SELECT message_id AS id
               FROM unnest(%(conversations)s::uuid[], %(keys)s::text[]) given (id, key),
               LATERAL (SELECT message_id FROM origins
                        WHERE conversation_id = given.id AND key = given.key OFFSET 0) o
               UNION
               SELECT id FROM (
                   SELECT m.* FROM unnest(%(texts)b::text[]) given, LATERAL (
                       SELECT id, conversation_id FROM messages WHERE user_id = %(user)s
                       AND text_key(content) = text_key(given) AND NOT forgotten OFFSET 0) m
                   UNION ALL
                   SELECT m.* FROM unnest(%(fingerprints)s::text[]) given, LATERAL (
                       SELECT id, conversation_id FROM messages
                       WHERE user_id = %(user)s AND fingerprint = given OFFSET 0) m) m
               WHERE conversation_id IN (SELECT unnest(%(conversations)s::uuid[])))
           SELECT o.conversation_id, o.key, o.imported_at, o.stamp, m.role, m.content, m.forgotten,
                  o.message_id, m.fingerprint
           FROM found,
           LATERAL (SELECT * FROM origins WHERE message_id = found.id OFFSET 0) o,
           LATERAL (SELECT * FROM messages WHERE id = found.id OFFSET 0) m
           WHERE m.user_id = %(user)s ORDER BY o.message_id""",
        {
            "user": user_id,
            "conversations": [conversation_id for conversation_id, _ in keys],
            "keys": [key for _, key in keys],
            "texts": list(texts),
            "fingerprints": list(fingerprints),
        },
    )


async def insert_origins(
    conn: Connection, origins: Iterable[tuple[int, UUID, ImportOrigin]]
) -> None:
    """Insert `origins`, each a message id, its conversation id and the origin."""
    statement = "COPY origins (message_id, conversation_id, imported_at, key, stamp) FROM STDIN"
    async with conn.cursor().copy(statement) as copy:
        for *message, origin in origins:
            await copy.write_row((*message, origin.imported_at, origin.key, origin.stamp))
