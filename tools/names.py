"""Derives tool names that every provider accepts."""

import re
import zlib

_MAX_LENGTH = 64
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")


def to_tool_name(text: str, *, is_ambiguous: bool = False) -> str:
    """Replace forbidden characters. A checksum keeps shortened or non-ASCII names distinct."""
    name = _FORBIDDEN.sub("_", text)
    if len(name) <= _MAX_LENGTH and (name == text or (text.isascii() and not is_ambiguous)):
        return name
    checksum = f"_{zlib.crc32(text.encode()):08x}"
    return name[: _MAX_LENGTH - len(checksum)] + checksum
