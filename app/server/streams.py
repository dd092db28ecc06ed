"""Server-sent events, and cancellation when the client disconnects."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from memorist.core.events import Event, Reply
from memorist.server.problems import to_problem

T = TypeVar("T")

_PING_INTERVAL_SECONDS = 15


async def run_while_connected(receive: Receive, awaitable: Awaitable[T]) -> T:
    """Await `awaitable`, and cancel it on a disconnect. The body must have been read."""

    async def cancel_on_disconnect() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    task, watcher = asyncio.ensure_future(awaitable), asyncio.create_task(cancel_on_disconnect())
    try:
        return await task
    except asyncio.CancelledError:
        if watcher.done():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


async def collect_reply(events: AsyncGenerator[Event]) -> Reply:
    async with aclosing(events):
        *_, last_event = [event async for event in events]
    assert isinstance(last_event, Reply)
    return last_event


def format_event(name: str, data: Any) -> bytes:
    return format_sse_event(event=name, data_str=to_json(data).decode())


def format_error_event(error: Exception) -> bytes:
    """Format an `error` event, for a failure after the status has been sent."""
    problem = to_problem(error)
    return format_event("error", {"status": problem.status, "detail": problem.detail})


class EventStream(StreamingResponse):
    """Sends formatted events. A disconnect cancels their generator.

    Starlette's own streams cancel at every await, which would interrupt a turn's cleanup.
    """

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[bytes], status_code: int = 200) -> None:
        super().__init__(events, status_code, {"X-Accel-Buffering": "no"})
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_pings() -> None:
            # A model can be silent for longer than a proxy's timeout.
            while True:
                await asyncio.sleep(_PING_INTERVAL_SECONDS)
                await send(
                    {"type": "http.response.body", "body": KEEPALIVE_COMMENT, "more_body": True}
                )

        ping_task = asyncio.create_task(send_pings())
        try:
            with suppress(ClientDisconnect, OSError):
                async with aclosing(self._events):
                    await run_while_connected(receive, self.stream_response(send))
        finally:
            ping_task.cancel()
