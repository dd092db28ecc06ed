"""Separates `<think>` blocks from a streamed reply."""

import re

from memorist.core.events import Reasoning, Retraction, StreamDelta, Text

_OPEN_TAG, _CLOSE_TAG = "<think>", "</think>"
_DELIMITER = re.compile(f"{_OPEN_TAG}|{_CLOSE_TAG}|`+")
_PARTIAL_DELIMITER = re.compile(r"`+\Z|</?(?:t(?:h(?:i(?:nk?)?)?)?)?\Z")


class ReasoningSplitter:
    """Converts raw chunks to text and reasoning deltas. Tags in Markdown code are text.

    Some templates open the block in the prompt, so the stream has only a closing tag. With
    `buffer_text`, text is withheld until it is known not to end in one.
    """

    def __init__(self, *, buffer_text: bool = False) -> None:
        self.saw_unmatched_close = False
        self._buffer_text = buffer_text
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._pending = ""
        self._in_reasoning = False
        self._code_fence = ""

    @property
    def text(self) -> str:
        return "".join(self._text).strip()

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning).strip()

    def feed_text(self, chunk: str) -> list[StreamDelta]:
        """Return the deltas of `chunk`, buffering a delimiter that may be incomplete."""
        data = self._pending + chunk
        split_index = match.start() if (match := _PARTIAL_DELIMITER.search(data)) else len(data)
        self._pending = data[split_index:]
        return self._split_text(data[:split_index])

    def feed_reasoning(self, reasoning: str) -> list[StreamDelta]:
        """Return the deltas for `reasoning` that the server sent in a separate field."""
        self._reasoning.append(reasoning)
        return [Reasoning(reasoning), *self._release_text()] if reasoning else []

    def flush_buffer(self) -> list[StreamDelta]:
        """Return the remaining deltas at the end of the stream."""
        return [*self._split_text(self._pending), *self._release_text()]

    def _split_text(self, data: str) -> list[StreamDelta]:
        deltas: list[StreamDelta] = []
        offset = 0
        for delimiter in _DELIMITER.finditer(data):
            if delimiter[0].startswith("`"):
                if not self._in_reasoning and self._code_fence in ("", delimiter[0]):
                    self._code_fence = "" if self._code_fence else delimiter[0]
            elif not self._code_fence:
                deltas += self._append_text(data[offset : delimiter.start()])
                deltas += self._set_mode(in_reasoning=delimiter[0] == _OPEN_TAG)
                offset = delimiter.end()
        return deltas + self._append_text(data[offset:])

    def _append_text(self, text: str) -> list[StreamDelta]:
        if self._in_reasoning:
            return self.feed_reasoning(text)
        if not (text := text if self._text else text.lstrip()):
            return []
        self._text.append(text)
        return [] if self._buffer_text else [Text(text)]

    def _set_mode(self, *, in_reasoning: bool) -> list[StreamDelta]:
        is_unmatched_close = not in_reasoning and not self._in_reasoning
        self._in_reasoning = in_reasoning
        if not is_unmatched_close:
            return self._release_text()
        self.saw_unmatched_close = True
        reasoning, self._text = "".join(self._text), []
        was_emitted, self._buffer_text = bool(reasoning) and not self._buffer_text, False
        return [*[Retraction()] * was_emitted, *self.feed_reasoning(reasoning)]

    def _release_text(self) -> list[StreamDelta]:
        has_buffered_text, self._buffer_text = self._buffer_text and self._text, False
        return [Text("".join(self._text))] if has_buffered_text else []
