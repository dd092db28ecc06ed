"""Parses one conversation of a Claude export."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from memorist.memory.dates.timestamps import parse_datetime
from memorist.memory.importers.entries import ParsedMessage, SkippedItem
from memorist.memory.importers.message_tree import (
    ATTACHMENTS,
    OTHER_BRANCHES,
    MessageBuilder,
    get_branch_ids,
)
from memorist.memory.importers.native import join_text_parts

TOOL_CALLS = "tool calls and edits of artifacts"


class _Block(BaseModel):
    type: str = "text"
    text: Any = None
    name: Any = None
    input: Any = None

    @property
    def visible_text(self) -> Any:
        """The block's text, or the whole content of an artifact that it creates or rewrites."""
        if self.type == "tool_use" and self.name == "artifacts" and isinstance(self.input, dict):
            return self.input.get("content")
        return None if self.type == "thinking" else self.text


class _Message(BaseModel):
    sender: str
    uuid: str | None = None
    parent_message_uuid: str | None = None
    created_at: Any = None
    text: str | None = None
    content: list[_Block] | None = None
    attachments: list[Any] | None = None
    files: list[Any] | None = None


class _Conversation(BaseModel):
    chat_messages: list[_Message] | None
    uuid: str | None = None
    current_leaf_message_uuid: str | None = None
    created_at: Any = None


def parse_record(record: Any) -> Iterator[ParsedMessage | SkippedItem]:
    """Yield the messages on the current branch of `record`, and the skipped items."""
    conversation = _Conversation.model_validate(record)
    if not conversation.chat_messages:
        yield SkippedItem("empty conversations")
        return
    live_messages = _get_live_branch(
        conversation.chat_messages, conversation.current_leaf_message_uuid
    )
    yield SkippedItem(OTHER_BRANCHES, len(conversation.chat_messages) - len(live_messages))
    created_at = parse_datetime(conversation.created_at)
    builder = MessageBuilder.from_conversation(
        "claude", conversation.uuid or (None if created_at else live_messages[0].uuid), created_at
    )
    for message in live_messages:
        # `text` mixes reasoning and tool notices into the answer; `content` separates them.
        blocks = message.content or []
        visible_texts = [block.visible_text for block in blocks]
        has_reasoning = any(block.type == "thinking" for block in blocks)
        text = join_text_parts(visible_texts) or ("" if has_reasoning else message.text or "")
        yield builder.build_message(
            message.sender, text, parse_datetime(message.created_at), message.uuid
        )
        yield SkippedItem(
            ATTACHMENTS, max(len(message.attachments or []), len(message.files or []))
        )
        yield SkippedItem(
            TOOL_CALLS, sum(block.type == "tool_use" and not block.visible_text for block in blocks)
        )


def _get_live_branch(messages: list[_Message], leaf_id: str | None) -> list[_Message]:
    """Return the branch that ends in `leaf_id`, or else in the last leaf."""
    by_id = {message.uuid: message for message in messages if message.uuid}
    parents = {key: message.parent_message_uuid for key, message in by_id.items()}
    if len(by_id) < len(messages) or by_id.keys().isdisjoint(parents.values()):
        return messages  # Older exports have no parent links.
    parent_ids = set(parents.values())
    last_leaf_id = next(
        (key for key in reversed(by_id) if key not in parent_ids), messages[-1].uuid
    )
    return [
        by_id[key] for key in get_branch_ids(parents, leaf_id if leaf_id in by_id else last_leaf_id)
    ]
