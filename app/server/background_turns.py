"""Streamed turns that outlive their connection, so that a client can reconnect to them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import UUID

from cachetools import TTLCache
from fastapi import HTTPException

from memorist.core.errors import NotFound
from memorist.server.streams import format_event

MAX_RUNNING_TURNS = 20
_MAX_ENDED_TURNS = 10_000
_ENDED_TURN_SECONDS = 86_400

_REPLIED_EVENT = format_event(
    "error", {"status": 410, "detail": "The turn has already replied. Read its conversation."}
)
_STOPPED_EVENT = format_event("error", {"status": 499, "detail": "The turn was stopped."})


class BackgroundTurn:
    """Buffers formatted `events`: first `start`, and last `reply` or `error`."""

    def __init__(self, events: AsyncGenerator[bytes], start_event: bytes) -> None:
        self.has_replied = self._has_ended = False
        self._buffer = [start_event]
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(self._buffer_events(events))
        self.task.add_done_callback(self._release_buffer)

    async def follow_events(self) -> AsyncGenerator[bytes]:
        """Yield the buffered events, and then new ones until the turn ends."""
        buffer, index = self._buffer, 0
        while index < len(buffer) or not self._has_ended:
            if index == len(buffer):
                self._changed.clear()
                await self._changed.wait()
            else:
                index += 1
                if event := buffer[index - 1]:
                    yield event

    async def _buffer_events(self, events: AsyncGenerator[bytes]) -> None:
        html_index = None
        async with aclosing(events):
            async for event in events:
                if _has_name(event, "html"):
                    # Each one holds the whole reply, so keeping all would take quadratic memory.
                    if html_index is not None:
                        self._buffer[html_index] = b""
                    html_index = len(self._buffer)
                self._buffer.append(event)
                self._changed.set()

    def _release_buffer(self, task: asyncio.Task[None]) -> None:
        """Keep only the outcome, since forgetting can't reach the text of the other events."""
        self.has_replied, self._has_ended = _has_name(self._buffer[-1], "reply"), True
        if not self.has_replied and not _has_name(self._buffer[-1], "error"):
            self._buffer.append(_STOPPED_EVENT)
        self._buffer = [self._buffer[0], _REPLIED_EVENT if self.has_replied else self._buffer[-1]]
        self._changed.set()


class BackgroundTurns:
    """This process's turns, by user and by the id that the client chose."""

    def __init__(self) -> None:
        self._running: dict[tuple[str, UUID], BackgroundTurn] = {}
        self._ended: TTLCache[tuple[str, UUID], BackgroundTurn] = TTLCache(
            _MAX_ENDED_TURNS, _ENDED_TURN_SECONDS
        )

    def start_turn(
        self, user_id: str, turn_id: UUID, events: AsyncGenerator[bytes], start_event: bytes
    ) -> BackgroundTurn:
        """Run `events`. If `turn_id` is running or has replied, return that turn instead."""
        key = user_id, turn_id
        turn = self._running.get(key) or self._ended.get(key)
        if turn and (key in self._running or turn.has_replied):
            return turn
        if sum(owner == user_id for owner, _ in self._running) >= MAX_RUNNING_TURNS:
            raise HTTPException(429, f"{MAX_RUNNING_TURNS} turns are running. Wait, or stop one.")
        turn = self._running[key] = BackgroundTurn(events, start_event)
        turn.task.add_done_callback(lambda _: self._ended.update({key: self._running.pop(key)}))
        return turn

    def get_turn(self, user_id: str, turn_id: UUID) -> BackgroundTurn:
        turn = self._running.get((user_id, turn_id)) or self._ended.get((user_id, turn_id))
        if turn is None:
            raise NotFound(f"There is no turn {turn_id}. The server may have restarted.")
        return turn

    async def cancel_turns(self) -> None:
        tasks = [turn.task for turn in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _has_name(event: bytes, name: str) -> bool:
    return event.startswith(f"event: {name}\n".encode())
