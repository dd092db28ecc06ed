"""Converts the message trees of ChatGPT and Claude exports to messages."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from memorist.core.errors import InvalidInput
from memorist.core.limits import MAX_MESSAGE_CHARS, validate_name
from memorist.core.text import sanitize_text
from memorist.memory.importers.entries import ParsedMessage, SkippedItem
from memorist.memory.importers.native import NO_TEXT, parse_role

OTHER_BRANCHES = "messages on branches left by an edit or a retry"
ATTACHMENTS = "images and attached files"

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(slots=True)
class MessageBuilder:
    """Builds one conversation's messages. One without a time inherits the previous time."""

    session_id: str
    at: datetime | None

    @classmethod
    def from_conversation(
        cls, product: str, identifier: str | None, created_at: datetime | None
    ) -> "MessageBuilder":
        """Derive the session id from `product`, the creation date and `identifier`.

        The title is not used: it can change, repeat, or contain text that must be forgotten.
        """
        if not identifier and not created_at:
            raise InvalidInput('The conversation has no id and no time. Give it an "id".')
        parts = [product, created_at and created_at.date(), identifier or f"{created_at:%H%M%S%f}"]
        return cls(
            validate_name("-".join(map(str, filter(None, parts))), "conversation"), created_at
        )

    def build_message(
        self, sender: str, text: str, at: datetime | None, source_id: str | None
    ) -> ParsedMessage | SkippedItem:
        self.at = at or self.at
        role = parse_role(sender) or SkippedItem(
            f"messages from the unknown sender {sender[:40]!r}"
        )
        if isinstance(role, SkippedItem):
            return role
        if not text.strip():
            return NO_TEXT
        if len(text) > MAX_MESSAGE_CHARS:
            return SkippedItem(f"messages of more than {MAX_MESSAGE_CHARS:,} characters")
        return ParsedMessage(
            self.session_id,
            role,
            sanitize_text(text),
            self.at,
            source_id=validate_name(source_id, "message id") if source_id else None,
            has_global_id=bool(_UUID.fullmatch(source_id or "")),
        )


def get_branch_ids(parents: Mapping[str, str | None], leaf_id: str | None) -> list[str]:
    """Return the message ids from the root to `leaf_id`."""
    branch_ids: dict[str, None] = {}
    while leaf_id is not None and leaf_id in parents:
        if leaf_id in branch_ids:
            raise InvalidInput(f"The message {leaf_id!r} is its own ancestor. Correct its parent.")
        branch_ids[leaf_id] = None
        leaf_id = parents[leaf_id]
    return list(reversed(branch_ids))
