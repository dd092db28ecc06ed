"""Rewrites the stored reply of a turn that an interrupt paused."""

from psycopg.types.json import Jsonb

from memorist.core.types import Message
from memorist.store.database import Connection


async def update_reply(conn: Connection, user_id: str, reply: Message) -> bool:
    """Store the reply's content and details, and make it due. Return False if it is forgotten."""
    cursor = await conn.execute(
        """WITH reply AS (
               UPDATE messages SET content = %s, details = %s
               WHERE id = %s AND user_id = %s AND NOT forgotten
               RETURNING conversation_id, position)
           UPDATE conversations
           SET watermark = least(watermark, position - 1), due_since = coalesce(due_since, now())
           FROM reply WHERE id = conversation_id""",
        [reply.content, Jsonb(reply.details), reply.id, user_id],
    )
    return cursor.rowcount == 1
