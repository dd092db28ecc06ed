"""Reads a turn's events from a graph's stream."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, cast

from langgraph.graph import MessagesState, StateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langsmith import tracing_context

from memorist.core.events import Event, Reply
from memorist.nodes.events import EventPayload, emit_event

_END = object()


async def stream_events(
    graph: Pregel[Any, Any, Any, Any], graph_input: Any, *, allow_tracing: bool, **run_options: Any
) -> AsyncGenerator[Event]:
    """Run `graph`, and yield its nodes' events. Closing the generator cancels the run.

    `run_options` go to `graph.astream`.
    """
    stream = graph.astream(graph_input, stream_mode="custom", **run_options)
    async with aclosing(cast(AsyncGenerator[object], stream)) as parts:
        while True:
            # Set for each step: the consumer runs between steps, and can move to another task.
            with nullcontext() if allow_tracing else tracing_context(enabled=False, parent=False):
                part = await anext(parts, _END)
            if part is _END:
                return
            if isinstance(part, EventPayload):  # A tool can write any value to the stream.
                yield part.event


def stream_function_events(
    generate_reply: Callable[[Callable[[Event], None]], Awaitable[Reply]],
) -> AsyncGenerator[Event]:
    """Run `generate_reply(emit)` as an untraced one-node graph. Yield its events and its reply."""

    async def run_function(state: MessagesState, runtime: Runtime[None]) -> None:
        emit_event(runtime, await generate_reply(partial(emit_event, runtime)))

    graph = StateGraph(MessagesState).add_node(run_function).set_entry_point("run_function")
    return stream_events(graph.compile(), {"messages": []}, allow_tracing=False)
