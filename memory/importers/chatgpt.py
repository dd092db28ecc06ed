"""Parses one conversation of a ChatGPT export."""

import re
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
from memorist.memory.importers.native import SYSTEM_OR_TOOL_MESSAGE, join_text_parts

_HIDDEN = SkippedItem("hidden messages and reasoning")
_HIDDEN_CONTENT_TYPES = {
    "thoughts",
    "reasoning_recap",
    "user_editable_context",
    "model_editable_context",
}
# Private-use characters delimit ChatGPT's UI widgets. Only an entity's name is prose.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]")
# Older exports cite in plain text. Japanese and Chinese prose uses the same brackets, without "†".
_CITATION = re.compile(
    r" ?(?:【\d+(?::\d+)?†[^【】\n]*】|:contentReference\[oaicite:\d+\]\{index=\d+\}"
    r"|(?:&#8203;)?`{0,2}【oaicite:\d+】`{0,2}(?:&#8203;)?)"
)


class _Author(BaseModel):
    role: str


class _Content(BaseModel):
    content_type: str | None = None
    parts: list[Any] | None = None
    text: str | None = None


class _Metadata(BaseModel):
    is_visually_hidden_from_conversation: bool | None = None


class _Message(BaseModel):
    author: _Author
    content: _Content | None = None
    create_time: Any = None
    recipient: str | None = None
    metadata: _Metadata | None = None


class _Node(BaseModel):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(BaseModel):
    mapping: dict[str, _Node] | None
    current_node: str | None = None
    conversation_id: str | None = None
    id: str | None = None
    create_time: Any = None


def parse_record(record: Any) -> Iterator[ParsedMessage | SkippedItem]:
    """Yield the messages on the current branch of `record`, and the skipped items."""
    conversation = _Conversation.model_validate(record)
    nodes = conversation.mapping or {}
    leaf_id = (
        conversation.current_node
        if conversation.current_node in nodes
        else _find_newest_leaf(nodes)
    )
    branch_ids = get_branch_ids({node_id: node.parent for node_id, node in nodes.items()}, leaf_id)
    live_messages = {
        node_id: message for node_id in branch_ids if (message := nodes[node_id].message)
    }
    yield SkippedItem(
        OTHER_BRANCHES, sum(bool(node.message) for node in nodes.values()) - len(live_messages)
    )
    if not live_messages:
        yield SkippedItem("empty conversations")
        return
    created_at = parse_datetime(conversation.create_time)
    identifier = (
        conversation.conversation_id or conversation.id or (None if created_at else branch_ids[0])
    )
    builder = MessageBuilder.from_conversation("chatgpt", identifier, created_at)
    for node_id, message in live_messages.items():
        yield from _parse_message(builder, node_id, message)


def _parse_message(
    builder: MessageBuilder, node_id: str, message: _Message
) -> Iterator[ParsedMessage | SkippedItem]:
    content = message.content or _Content()
    is_hidden = message.metadata and message.metadata.is_visually_hidden_from_conversation
    if is_hidden or content.content_type in _HIDDEN_CONTENT_TYPES:
        yield _HIDDEN
    elif message.recipient not in (None, "all"):
        yield SYSTEM_OR_TOOL_MESSAGE
    else:
        parts = content.parts or [content.text]
        text = _WIDGET.sub("", _ENTITY.sub(r"\1", join_text_parts(parts)))
        text = _CITATION.sub("", text)
        yield builder.build_message(
            message.author.role, text, parse_datetime(message.create_time), node_id
        )
        yield SkippedItem(
            ATTACHMENTS, sum(isinstance(part, dict) and "text" not in part for part in parts)
        )


def _find_newest_leaf(nodes: dict[str, _Node]) -> str | None:
    """Return the id of the latest leaf, for an export without `current_node`."""

    def get_creation_time(node_id: str) -> float:
        message = nodes[node_id].message
        created_at = message and parse_datetime(message.create_time)
        return created_at.timestamp() if created_at else 0

    parents = {node.parent for node in nodes.values()}
    return max(
        (node_id for node_id in reversed(nodes) if node_id not in parents),
        key=get_creation_time,
        default=None,
    )
