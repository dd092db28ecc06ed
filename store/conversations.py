"""Queries on the `conversations` table."""

from dataclasses import fields
from typing import Any
from uuid import UUID, uuid4

from memorist.core.errors import NotFound
from memorist.core.types import Conversation, ConversationListItem
from memorist.store.database import Connection, fetch_all, fetch_one, fetch_value
from memorist.store.messages import IS_IN_HISTORY

_FIELD_NAMES = [field.name for field in fields(Conversation)]
COLUMNS = ", ".join(_FIELD_NAMES)

_VISIBLE_MESSAGES = f"FROM messages WHERE conversation_id = c.id AND {IS_IN_HISTORY}"
_OPENING = f"(SELECT left(content, 120) {_VISIBLE_MESSAGES} ORDER BY position LIMIT 1)"
_SELECT_LATEST = f"""
    SELECT {COLUMNS} FROM conversations c
    WHERE user_id = %(user)s AND agent = coalesce(%(agent)s, agent)
      AND EXISTS (SELECT {_VISIBLE_MESSAGES})
      AND (%(text)s = '' OR strpos(lower(title || ' ' || {_OPENING}), lower(%(text)s)) > 0)
    ORDER BY updated_at DESC, head DESC LIMIT %(limit)s OFFSET %(offset)s"""


async def fetch_conversation(
    conn: Connection, user_id: str, conversation_id: UUID, *, lock: bool = False
) -> Conversation | None:
    query = f"SELECT {COLUMNS} FROM conversations WHERE id = %s AND user_id = %s"
    return await fetch_one(
        conn, Conversation, query + " FOR NO KEY UPDATE" * lock, [conversation_id, user_id]
    )


async def fetch_with_forget_version(
    conn: Connection, user_id: str, conversation_id: UUID, *, lock: bool = False
) -> tuple[int | None, Conversation | None]:
    """Return the user's forget version and the conversation. `lock` locks both, the user first."""
    cursor = await conn.cursor(binary=True).execute(
        f"""SELECT forgets, c.*
            FROM (SELECT id, forgets FROM users WHERE id = %s {"FOR SHARE" * lock}) u
            LEFT JOIN LATERAL (SELECT {COLUMNS} FROM conversations WHERE id = %s AND user_id = u.id
                               {"FOR NO KEY UPDATE" * lock}) c ON true""",
        [user_id, conversation_id],
    )
    forget_version, *row = await cursor.fetchone() or (None, None)
    if not row[0]:
        return forget_version, None
    values: dict[str, Any] = dict(zip(_FIELD_NAMES, row, strict=True))
    return forget_version, Conversation(**values)


async def require_conversation(
    conn: Connection, user_id: str, conversation_id: UUID, *, lock: bool = False
) -> Conversation:
    """Return the user's conversation, or raise NotFound."""
    conversation = await fetch_conversation(conn, user_id, conversation_id, lock=lock)
    if conversation is None:
        raise _build_not_found_error(conversation_id)
    return conversation


async def fetch_by_session_id(
    conn: Connection, user_id: str, session_id: str
) -> Conversation | None:
    query = f"SELECT {COLUMNS} FROM conversations WHERE user_id = %s AND session_id = %s"
    return await fetch_one(conn, Conversation, query, [user_id, session_id])


async def require_by_session_id(conn: Connection, user_id: str, session_id: str) -> Conversation:
    """Return the user's conversation named `session_id`, or raise NotFound."""
    conversation = await fetch_by_session_id(conn, user_id, session_id)
    if conversation is None:
        raise NotFound(
            f"There is no conversation {session_id}. `memorist conversations` lists them."
        )
    return conversation


async def ensure_conversation(
    conn: Connection,
    user_id: str,
    session_id: str,
    agent: str,
    *,
    conversation_id: UUID | None = None,
    imported: bool = False,
) -> Conversation:
    """Return the conversation `session_id`, creating it if missing. Requires `users.lock_user`."""
    await conn.execute(
        """INSERT INTO conversations (id, user_id, session_id, agent, imported)
           VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING""",
        [conversation_id or uuid4(), user_id, session_id, agent, imported],
    )
    conversation = await fetch_by_session_id(conn, user_id, session_id)
    if conversation is None:
        raise _build_not_found_error(conversation_id)
    return conversation


async def fetch_latest_conversations(
    conn: Connection,
    user_id: str,
    *,
    agent: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Conversation]:
    """Return the user's non-empty conversations, the most recently updated first."""
    params = {"user": user_id, "agent": agent, "text": "", "limit": limit, "offset": offset}
    return await fetch_all(conn, Conversation, _SELECT_LATEST, params)


async def list_conversations(
    conn: Connection,
    user_id: str,
    *,
    agent: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    text: str = "",
) -> list[ConversationListItem]:
    """Return the list's rows, latest first, whose title or opening contains `text`."""
    return await fetch_all(
        conn,
        ConversationListItem,
        f"""SELECT id, session_id, agent, updated_at, summary, title,
                   (SELECT count(*) {_VISIBLE_MESSAGES}) AS messages, {_OPENING} AS opening
            FROM ({_SELECT_LATEST}) c ORDER BY updated_at DESC, head DESC""",
        {"user": user_id, "agent": agent, "text": text, "limit": limit, "offset": offset},
    )


async def fetch_opening(conn: Connection, conversation: Conversation) -> str:
    """Return a prefix of the conversation's first message, or "" if it has none."""
    query = f"SELECT {_OPENING} FROM conversations c WHERE id = %s AND user_id = %s"
    return await fetch_value(conn, query, [conversation.id, conversation.user_id]) or ""


async def set_custom_title(conn: Connection, conversation: Conversation, title: str) -> None:
    """Store the user's `title`. After an empty one, upkeep may write the title again."""
    await conn.execute(
        "UPDATE conversations SET title = %s, has_custom_title = %s WHERE id = %s AND user_id = %s",
        [title, bool(title), conversation.id, conversation.user_id],
    )


async def set_agent(conn: Connection, conversation: Conversation, agent: str) -> None:
    await conn.execute(
        "UPDATE conversations SET agent = %s WHERE id = %s AND user_id = %s",
        [agent, conversation.id, conversation.user_id],
    )


async def fetch_latest_options(conn: Connection, user_id: str) -> dict[str, Any]:
    """Return the options of the user's most recent conversation that was not imported."""
    options: dict[str, Any] | None = await fetch_value(
        conn,
        """SELECT options FROM conversations WHERE user_id = %s AND NOT imported
           ORDER BY updated_at DESC, head DESC NULLS LAST LIMIT 1""",
        [user_id],
    )
    return options or {}


def _build_not_found_error(conversation_id: UUID | None) -> NotFound:
    return NotFound(f"There is no conversation {conversation_id}. Start a new one.")
