"""Detects a small model that echoes its prompt instead of replying.

It may write a recall block, real or invented, a tool call's raw markup, or a copy of an earlier
"Recorded ..." without the tool call. Stored as a reply, each would later be recalled as true.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from memorist.core.errors import ModelError
from memorist.core.events import StreamDelta, Text
from memorist.models.chat import DeltaCallback


class PromptEcho(ModelError):
    """A reply starts with `prefix`. None of its text was forwarded."""

    def __init__(self, prefix: str) -> None:
        super().__init__("The model echoed its prompt instead of replying.")
        self.prefix = prefix


@contextmanager
def filter_prefixes(prefixes: Sequence[str], on_delta: DeltaCallback) -> Iterator[DeltaCallback]:
    """Yield a callback for `on_delta` that raises if the reply starts with any of `prefixes`."""
    buffer: str | None = ""

    def feed_delta(delta: StreamDelta) -> None:
        nonlocal buffer
        if buffer is None or not isinstance(delta, Text):
            on_delta(delta)
            return
        buffer += delta.text
        if echoed_prefix := next(filter(buffer.startswith, prefixes), None):
            raise PromptEcho(echoed_prefix)
        if not any(prefix.startswith(buffer) for prefix in prefixes):
            text, buffer = buffer, None
            on_delta(Text(text))

    yield feed_delta
    if buffer:
        on_delta(Text(buffer))
