"""Reads a JSON array, or JSON Lines, one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from memorist.core.errors import InvalidInput, TooLarge

MAX_VALUE_CHARS = 64_000_000
CHUNK_CHARS = 1 << 18

_WHITESPACE = re.compile(r"[\s\ufeff]*")  # Concatenated files keep their BOMs.
_MAX_TOKEN_CHARS = 16


class _JsonSyntaxError(InvalidInput):
    pass


def iter_json_values(text: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each value with its location: `name`, the line and, in an array, the item number.

    An invalid line of JSON Lines yields its `InvalidInput`. The last line raises it instead, since
    the file is then probably truncated.
    """
    scanner = _JsonScanner(text, name)
    while scanner.peek_char():
        if not scanner.consume_char("["):
            yield scanner.location, scanner.read_line_value()
            scanner.consume_char(",")
            continue
        item_number = 0
        while not scanner.consume_char("]"):
            item_number += 1
            scanner.peek_char()
            yield f"{scanner.location}, item {item_number}", scanner.read_value()
            if not scanner.consume_char(",") and scanner.peek_char() != "]":
                raise scanner.build_syntax_error("Expecting ',' or ']'")


class _JsonScanner:
    """Runs the standard decoder over a sliding buffer.

    ijson is unsuitable: it rejects NaN and raw control characters, reports no line numbers, and
    its C backend corrupts unpaired surrogates.
    """

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        # Data frames write NaN for a missing value.
        self._decoder = json.JSONDecoder(strict=False, parse_constant=lambda name: None)
        self._buffer, self._offset, self._line, self._column = "", 0, 1, 1

    @property
    def location(self) -> str:
        return f"{self._name}, line {self._line}"

    def peek_char(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the input."""
        while True:
            if whitespace := _WHITESPACE.match(self._buffer, self._offset):
                self._advance_to(whitespace.end())
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def consume_char(self, char: str) -> bool:
        is_match = self.peek_char() == char
        self._advance_to(self._offset + is_match)
        return is_match

    def read_line_value(self) -> Any:
        """Return the next value or, if a later line starts an object, the value's error."""
        try:
            return self.read_value()
        except _JsonSyntaxError as error:
            while (offset := self._buffer.find("\n{", self._offset)) < 0:
                if not self._fill_buffer():
                    raise
            self._advance_to(offset)
            return error

    def read_value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                error_offset = error.pos - self._offset
                is_truncated = (
                    len(self._buffer) - error.pos < _MAX_TOKEN_CHARS or "Unterminated" in error.msg
                )
                if not (is_truncated and self._fill_buffer()):
                    cause = error.msg.removesuffix(" at")
                    raise self.build_syntax_error(cause, error_offset) from None
            except (RecursionError, ValueError):
                raise TooLarge(
                    f"{self.location}: The JSON is nested hundreds of levels deep, or has a number "
                    "with thousands of digits. Correct it."
                ) from None
            else:
                self._advance_to(end)
                return value

    def build_syntax_error(self, cause: str, relative_offset: int = 0) -> InvalidInput:
        line, column = self._get_line_and_column(self._offset + relative_offset)
        return _JsonSyntaxError(
            f"{self.location}: This is not valid JSON ({cause} at line {line}, "
            f"column {column}). Correct it, or download the file again if it is truncated."
        )

    def _advance_to(self, offset: int) -> None:
        self._line, self._column = self._get_line_and_column(offset)
        self._offset = offset

    def _get_line_and_column(self, offset: int) -> tuple[int, int]:
        if line_count := self._buffer.count("\n", self._offset, offset):
            return self._line + line_count, offset - self._buffer.rindex("\n", self._offset, offset)
        return self._line, self._column + offset - self._offset

    def _fill_buffer(self) -> bool:
        """Double the unread buffer, to keep reparsing linear. Return False at the end of input."""
        unread_chars = len(self._buffer) - self._offset
        if unread_chars >= MAX_VALUE_CHARS:
            raise TooLarge(
                f"{self.location}: One line or conversation has more than {MAX_VALUE_CHARS:,} "
                "characters, which is the limit. Split or remove it."
            )
        try:
            chunk = self._text.read(
                min(max(unread_chars, CHUNK_CHARS), MAX_VALUE_CHARS - unread_chars)
            )
        except UnicodeDecodeError as error:
            nearby_bytes = error.object[max(error.start - 30, 0) : error.start + 10]
            excerpt = nearby_bytes.decode(errors="replace")
            raise InvalidInput(
                f"{self._name}: This is not UTF-8 text, near {excerpt!r}. Save it as UTF-8."
            ) from None
        self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)
