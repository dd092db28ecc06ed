"""Keeps incognito chats between turns, only in this process's memory."""

from dataclasses import dataclass
from uuid import UUID

from cachetools import TTLCache

from memorist.chat.chat import Chat
from memorist.core.errors import TooLarge

IDLE_SECONDS = 3600
MAX_CHATS = 10
MAX_TURNS = 500
MAX_CHARS = 2_000_000


@dataclass(slots=True)
class ChatSession:
    chat: Chat
    agent: str
    turn_count: int = 0
    char_count: int = 0


class IncognitoChats:
    """One cache for each user, so that no user can evict another's chat."""

    def __init__(self) -> None:
        self._users: dict[str, TTLCache[UUID, ChatSession]] = {}

    def get_session(self, user_id: str, conversation_id: UUID) -> ChatSession | None:
        sessions = self._users.get(user_id)
        return sessions.get(conversation_id) if sessions else None

    def record_turn(self, conversation_id: UUID, session: ChatSession, message: str) -> None:
        """Count a turn, and reset the session's idle timeout."""
        sessions = self._users.setdefault(session.chat.user_id, TTLCache(MAX_CHATS, IDLE_SECONDS))
        if session.turn_count >= MAX_TURNS or session.char_count + len(message) > MAX_CHARS:
            raise TooLarge(
                f"An incognito chat holds up to {MAX_TURNS} turns and {MAX_CHARS:,} characters. "
                "Start another."
            )
        session.turn_count += 1
        session.char_count += len(message)
        sessions[conversation_id] = session

    def delete_session(self, user_id: str, conversation_id: UUID) -> bool:
        sessions = self._users.get(user_id)
        return bool(sessions and sessions.pop(conversation_id, None))

    def delete_user_sessions(self, user_id: str) -> None:
        self._users.pop(user_id, None)

    def delete_expired_sessions(self) -> None:
        for user_id, sessions in list(self._users.items()):
            sessions.expire()
            if not sessions:
                del self._users[user_id]
