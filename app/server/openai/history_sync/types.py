"""The records that history synchronization takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from uuid import UUID, uuid4

from memorist.core.attachments import Attachment
from memorist.core.types import Conversation, Role
from memorist.store.client_histories import remove_whitespace


@dataclass(frozen=True)
class ClientMessage:
    role: Role
    text: str
    attachments: Sequence[Attachment] = field(default=(), compare=False)

    @cached_property
    def normalized_text(self) -> str:
        return remove_whitespace(self.text)


@dataclass(frozen=True, slots=True)
class ConversationKey:
    """The id for a conversation that the request creates."""

    id: UUID = field(default_factory=uuid4)
    is_exclusive: bool = False
    """Whether `id` derives from the client's chat id, so no other conversation is continued."""


@dataclass(frozen=True, slots=True)
class InsertionPoint:
    """The new message follows `parent_id` and `new_messages`, in `conversation` or a new one."""

    forget_version: int | None
    conversation: Conversation | None = None
    parent_id: int | None = None
    new_messages: list[ClientMessage] = field(default_factory=list)
    withheld: frozenset[ClientMessage] = frozenset()
    """The history's messages that were forgotten, or may repeat one."""
    is_on_tombstone: bool = False
    """Whether the new message is a forgotten one."""
    original_times: dict[ClientMessage, datetime] = field(default_factory=dict)
    """The times of the `new_messages` that are copies from another conversation."""
