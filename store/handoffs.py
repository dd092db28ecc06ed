"""Queries on the agents that a conversation was handed to."""

from memorist.core.types import Conversation
from memorist.store.database import Connection, fetch_value


async def fetch_last_agent(conn: Connection, conversation: Conversation) -> str | None:
    """Return the agent of the live branch's last reply that records one."""
    name: str | None = await fetch_value(
        conn,
        """SELECT details ->> 'agent' FROM messages
           WHERE conversation_id = %s AND user_id = %s AND live AND details ? 'agent'
           ORDER BY position DESC LIMIT 1""",
        [conversation.id, conversation.user_id],
    )
    return name


async def is_receiving_agent(conn: Connection, conversation: Conversation, name: str) -> bool:
    query = "SELECT %s = ANY(receiving_agents) FROM conversations WHERE id = %s AND user_id = %s"
    return bool(await fetch_value(conn, query, [name, conversation.id, conversation.user_id]))
