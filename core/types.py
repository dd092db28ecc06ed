"""The record types that packages exchange."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

DEFAULT_AGENT = "assistant"
"""Also the scope of unnamed agents, and of imports that name no agent."""

Role = Literal["user", "assistant"]
StoredRole = Literal[Role, "attachment"]
"""An attachment is stored and searched as a message, but is in no conversation's history."""

ProgressCallback = Callable[[int, int | None], None]
"""Called with the completed count and the total count, or None if that is unknown."""


@dataclass(frozen=True, slots=True)
class StoredAgent:
    name: str
    system_prompt: str
    model: str | None = None
    max_context_tokens: int | None = None
    tools: list[str] = field(default_factory=list)
    handoffs: list[str] = field(default_factory=list)
    loaded: bool = False
    """Whether the app's code defines the agent, and not a row of the database."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """`length` is the live branch's last position, and `watermark` the last consolidated one."""

    id: UUID
    user_id: str
    session_id: str
    agent: str
    head: int | None
    length: int
    summary: str
    watermark: int
    imported: bool
    updated_at: datetime
    title: str = field(default="", kw_only=True)


@dataclass(frozen=True, slots=True)
class ConversationListItem:
    """A row of the conversation list. `opening` is a prefix of the first message.

    `title` is empty until upkeep or the user sets it.
    """

    id: UUID
    session_id: str
    agent: str
    updated_at: datetime
    summary: str
    messages: int
    opening: str
    title: str


@dataclass(frozen=True, slots=True)
class NewMessage:
    """A message that has not been stored yet."""

    role: Role
    content: str
    at: datetime
    name: str | None = None
    source_id: str | None = None
    turn: UUID | None = None
    details: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """A stored message. `position` counts from 1 along its branch.

    A reply's `details` hold its `reasoning`, `tool_calls`, `usage` and what was `recalled`.
    """

    id: int
    conversation_id: UUID
    position: int
    role: StoredRole
    content: str
    at: datetime
    name: str | None = None
    source_id: str | None = None
    turn: UUID | None = None
    details: dict[str, Any] | None = None

    @property
    def usage(self) -> "Usage":
        return Usage(**(self.details or {}).get("usage", {}))

    @property
    def attachments(self) -> list[str]:
        """The names of a user message's attachments."""
        return list((self.details or {}).get("attachments", []))

    @property
    def recalled(self) -> list["RecallReference"]:
        return parse_recall_references(self.details)


@dataclass(frozen=True, slots=True)
class SearchHit:
    """A search result. `conversation` is its conversation's `session_id`.

    A fact that was entered without a message has a `fact_id`, and no `id` or conversation.
    """

    id: int | None
    text: str
    at: datetime
    role: StoredRole
    name: str | None
    conversation: str | None
    conversation_id: UUID | None
    source_id: str | None
    score: float
    fact_id: int | None = None


@dataclass(frozen=True, slots=True)
class RecallReference:
    """A reference to a recalled item. It contains no text, so forgetting need not update it.

    `id` is a message id, a fact id, or a summary's conversation id. `start` and `end` are the
    character offsets of the quoted text.
    """

    kind: Literal["message", "summary", "fact"]
    id: str
    score: float
    start: int = 0
    end: int | None = None


def parse_recall_references(container: Mapping[str, Any] | None) -> list[RecallReference]:
    """Return the references in a reply's details or in the graph's state."""
    return [RecallReference(**item) for item in (container or {}).get("recalled", [])]


@dataclass(frozen=True, slots=True)
class Quote:
    """The current text of the item that `source` refers to."""

    source: RecallReference
    text: str
    at: datetime
    speaker: str | None = None
    conversation_id: UUID | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )
