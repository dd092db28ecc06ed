"""Receives Postgres notifications, such as those of a forget in another process."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import psycopg

from memorist.core.errors import StorageError
from memorist.store import server_runs
from memorist.store.database import Database

GRACE_SECONDS = 2
"""The time for which a run's events outlive it, so that its client can read the result."""
_RECONNECT_SECONDS = 1


@asynccontextmanager
async def subscribe_to_channel(
    db: Database, channel: str, handler: Callable[[str], Coroutine[Any, Any, None]]
) -> AsyncIterator[None]:
    """Run `handler` on each payload, and on "" after a reconnect, which may have lost some."""
    tasks: set[asyncio.Task[None]] = set()

    def start_task(coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    async def receive_notifications() -> None:
        is_reconnect = False
        while True:
            with suppress(psycopg.Error, StorageError):
                async with await db.open_connection(restart=False) as conn:
                    await server_runs.listen_to_channel(conn, channel)
                    if is_reconnect:
                        start_task(handler(""))
                    async for notification in conn.notifies():
                        start_task(handler(notification.payload))
            is_reconnect = True
            await asyncio.sleep(_RECONNECT_SECONDS)

    start_task(receive_notifications())
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
