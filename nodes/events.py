"""Writes a turn's events to the graph's streams."""

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessageChunk
from langgraph.graph.message import push_message
from langgraph.runtime import Runtime
from pydantic_core import to_jsonable_python

from memorist.core.events import Event, StreamDelta, Text, get_event_name


class EventPayload(dict[str, Any]):
    """An item of the `custom` stream: a JSON object for servers, with its `event` for `Chat`."""

    event: Event


def emit_event(runtime: Runtime[Any], event: Event) -> None:
    """Write `event` to the `custom` stream, as `{"type": NAME, **fields}`."""
    payload = EventPayload(type=get_event_name(event), **to_jsonable_python(event))
    payload.event = event
    runtime.stream_writer(payload)


@dataclass(frozen=True, slots=True)
class ResponseWriter:
    """Streams one model response: deltas in `custom` mode, and text in `messages` mode too."""

    runtime: Runtime[Any]
    message_id: str = field(default_factory=lambda: str(uuid4()))

    def write_delta(self, delta: StreamDelta) -> None:
        emit_event(self.runtime, delta)
        if isinstance(delta, Text):
            push_message(AIMessageChunk(content=delta.text, id=self.message_id), state_key=None)
