"""Parses the native format, which has one message per record."""

from collections.abc import Iterator, Mapping
from typing import Any

from memorist.core.errors import InvalidInput
from memorist.core.limits import validate_name, validate_text
from memorist.core.text import sanitize_text, to_single_line
from memorist.core.types import Role
from memorist.memory.dates.timestamps import parse_datetime
from memorist.memory.importers.entries import ParsedMessage, SkippedItem

FIELDS = frozenset({"conversation", "id", "role", "name", "content", "at"})
SYSTEM_OR_TOOL_MESSAGE = SkippedItem("system or tool messages")
NO_TEXT = SkippedItem("messages without text")

_REQUIRED_FIELDS = ["conversation", "role", "content"]
_ROLES: dict[str, Role | SkippedItem] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    **dict.fromkeys(["system", "developer", "tool", "function"], SYSTEM_OR_TOOL_MESSAGE),
}


def parse_record(record: Any) -> Iterator[ParsedMessage | SkippedItem]:
    """Yield the message in `record`, and a skipped item for each unknown field."""
    yield parse_message(record)
    for name in _normalize_fields(record).keys() - FIELDS:
        yield SkippedItem(
            f"values of the unknown field {sanitize_text(to_single_line(name, 40))!r}"
        )


def parse_message(record: Any) -> ParsedMessage | SkippedItem:
    """Return the message in `record` or the reason to skip it, or raise `InvalidInput`."""
    fields = _normalize_fields(record)
    if missing_fields := [name for name in _REQUIRED_FIELDS if name not in fields]:
        if missing_fields == _REQUIRED_FIELDS:
            raise InvalidInput('The record has no "mapping", "chat_messages" or "content".')
        raise InvalidInput(
            f'The message has no "{missing_fields[0]}". Give each message a conversation, a role '
            "and content."
        )
    role = parse_role(fields["role"])
    if isinstance(role, SkippedItem):
        return role
    if role is None:
        raise InvalidInput(
            f"The role {to_single_line(repr(fields['role']), 40)} is unknown. "
            'Use "user" or "assistant", and put who spoke in "name".'
        )
    content = "" if fields["content"] is None else fields["content"]
    if isinstance(content, list):
        content = join_text_parts(content)
    if isinstance(content, str) and not content.strip():
        return NO_TEXT
    name = fields.get("name")
    return ParsedMessage(
        conversation=validate_name(
            _parse_identifier(fields["conversation"], "conversation") or "", "conversation"
        ),
        role=role,
        content=validate_text(content, "content"),
        at=parse_datetime(fields.get("at")),
        name=_parse_identifier(sanitize_text(name) if isinstance(name, str) else name, "name"),
        source_id=_parse_identifier(fields.get("id"), "id"),
    )


def parse_role(value: Any) -> Role | SkippedItem | None:
    """Return the role for `value`, the reason to skip its messages, or None if it is unknown."""
    return _ROLES.get(str(value).strip().lower())


def join_text_parts(parts: list[Any]) -> str:
    """Join the `parts` that are strings or objects with a `text` field."""
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n\n".join(text for text in texts if isinstance(text, str) and text)


def _normalize_fields(record: Any) -> Mapping[str, Any]:
    if not isinstance(record, Mapping):
        raise InvalidInput(
            f"A record must be a JSON object, not {to_single_line(repr(record), 40)}. Correct it."
        )
    if record.keys() <= FIELDS:
        return record
    fields = {str(name).strip().lower(): value for name, value in record.items()}
    if len(fields) < len(record):
        raise InvalidInput("The message has one field twice, spelled in two ways. Keep one.")
    return fields


def _parse_identifier(value: Any, field_name: str) -> str | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    is_integer = type(value) is int or (type(value) is float and value.is_integer())
    return validate_name(str(int(value)) if is_integer else value, field_name)
