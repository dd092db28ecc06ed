"""Sanitizes and formats text for Postgres, prompts and terminals."""

import re
from typing import Any

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SPECIAL_TOKEN = re.compile(
    r"<(?=[|｜][^\s<>]{1,40}>|/?s>|[be]os>|(?:start|end)_of_turn>)|\[(?=/?INST\])"
)


def sanitize_text(text: str) -> str:
    """Replace NULs and lone surrogates, which Postgres and UTF-8 reject, with U+FFFD."""
    return _UNSTORABLE.sub("\ufffd", text)


def sanitize_json(value: Any) -> Any:
    """Apply `sanitize_text` to every string in a JSON value."""
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, dict):
        return {sanitize_json(key): sanitize_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_json(item) for item in value]
    return value


def escape_special_tokens(text: str) -> str:
    """Insert a zero-width space into special-token literals, so that text can't forge a turn."""
    return _SPECIAL_TOKEN.sub("\\g<0>\u200b", text)


def replace_control_characters(text: str) -> str:
    """Replace control characters with U+FFFD, to prevent terminal escape injection."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def to_single_line(text: str, width: int | None = None) -> str:
    """Collapse white space, and shorten to `width` characters with an ellipsis."""
    line = " ".join(text.split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with its noun, such as "1 day" or "2,000 days"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
