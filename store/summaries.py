"""Queries on conversation summaries, their watermarks and their vectors."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from pgvector import HalfVector

from memorist.core.types import Conversation
from memorist.models.embeddings import EmbeddingBatch, Vectors
from memorist.store import vectors
from memorist.store.database import Connection, fetch_all, fetch_value


@dataclass(frozen=True, slots=True)
class Summary:
    conversation_id: UUID
    text: str
    at: datetime
    cosine: float | None = None


_COLUMNS = "id AS conversation_id, summary AS text, updated_at AS at"

_OTHER_CONVERSATIONS = """user_id = %(user)s AND id IS DISTINCT FROM %(current)s
    AND (agent = coalesce(%(agent)s, agent) OR %(agent)s = ANY(receiving_agents))"""


async def advance_watermark(
    conn: Connection,
    conversation: Conversation,
    summary: str,
    watermark: int,
    last_id: int | None,
    *,
    title: str = "",
) -> bool:
    """Set the summary and watermark, and return False if a concurrent change prevents it.

    The stored values must still equal `conversation`'s, and message `last_id` must still be live.
    A non-empty `title` replaces the stored one, unless the user set that.
    """
    # Locking first lets the update see a branch that was changed while it waited for the row.
    await conn.execute(
        "SELECT FROM conversations WHERE id = %s AND user_id = %s FOR NO KEY UPDATE",
        [conversation.id, conversation.user_id],
    )
    is_updated = await fetch_value(
        conn,
        """UPDATE conversations SET summary = %(summary)s, watermark = %(watermark)s,
               title = CASE WHEN has_custom_title OR %(title)s = '' THEN title ELSE %(title)s END
           WHERE id = %(id)s AND user_id = %(user)s AND length >= %(watermark)s
             AND watermark = %(old_watermark)s AND summary = %(old_summary)s
             AND (%(last)s::bigint IS NULL
                  OR EXISTS (SELECT FROM messages WHERE id = %(last)s AND live AND NOT forgotten))
           RETURNING true""",
        {
            "id": conversation.id,
            "user": conversation.user_id,
            "summary": summary,
            "title": title,
            "watermark": watermark,
            "old_summary": conversation.summary,
            "old_watermark": conversation.watermark,
            "last": last_id,
        },
    )
    return bool(is_updated)


async def fetch_nearest_summaries(
    conn: Connection,
    user_id: str,
    query: EmbeddingBatch | None,
    *,
    agent: str | None,
    current: UUID | None,
    limit: int,
) -> list[Summary]:
    """Return other conversations' summaries by cosine to `query`, or else newest first."""
    cursor = await conn.cursor(binary=True).execute(
        f"""SELECT {_COLUMNS}, -(vector <#> (SELECT %(vector)b::halfvec)) AS cosine
            FROM conversations
            LEFT JOIN summary_vectors ON conversation_id = id AND embedder = %(embedder)s
            WHERE {_OTHER_CONVERSATIONS} AND summary <> ''
            ORDER BY cosine DESC NULLS LAST, updated_at DESC LIMIT %(limit)s""",
        {
            "user": user_id,
            "agent": agent,
            "current": current,
            "vector": query and HalfVector(query.vectors[0]),
            "embedder": query and vectors.get_embedder_key(query.identity),
            "limit": limit,
        },
    )
    return [Summary(*row) for row in await cursor.fetchall()]


async def fetch_unconsolidated_previous(
    conn: Connection, user_id: str, *, agent: str | None, current: UUID
) -> UUID | None:
    """Return the id of the user's previous conversation, if it has unconsolidated messages."""
    previous: UUID | None = await fetch_value(
        conn,
        f"""SELECT CASE WHEN watermark < length THEN id END FROM conversations
            WHERE {_OTHER_CONVERSATIONS} AND length > 0 AND NOT imported
            ORDER BY head DESC LIMIT 1""",
        {"user": user_id, "agent": agent, "current": current},
    )
    return previous


async def fetch_unembedded_summaries(
    conn: Connection, user_id: str, identity: str, limit: int
) -> list[Summary]:
    return await fetch_all(
        conn,
        Summary,
        f"""SELECT {_COLUMNS} FROM conversations
            WHERE user_id = %s AND summary <> '' AND NOT EXISTS (
                SELECT FROM summary_vectors WHERE conversation_id = id AND embedder = %s)
            ORDER BY updated_at DESC LIMIT %s""",
        [user_id, vectors.get_embedder_key(identity), limit],
    )


async def set_vector(
    conn: Connection, user_id: str, identity: str, summary: Summary, vector: Vectors
) -> None:
    """Store `vector`, unless the summary has changed since it was read."""
    await conn.execute(
        """INSERT INTO summary_vectors
           SELECT id, %s, %b::halfvec FROM conversations
           WHERE id = %s AND user_id = %s AND summary = %s FOR SHARE
           ON CONFLICT (conversation_id)
           DO UPDATE SET embedder = excluded.embedder, vector = excluded.vector""",
        [
            vectors.get_embedder_key(identity),
            HalfVector(vector),
            summary.conversation_id,
            user_id,
            summary.text,
        ],
    )
