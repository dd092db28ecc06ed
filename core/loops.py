"""Resources scoped to an event loop, and a background loop for synchronous callers."""

import asyncio
import atexit
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


class _LoopResources:
    """One loop's resources. Loop shutdown cancels `cleanup_task`, which closes them."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.instances: dict[Hashable, Any] = {}
        self.open_locks: dict[Hashable, asyncio.Lock] = {}
        self.stack = AsyncExitStack()
        self.cleanup_task = loop.create_task(self._close_on_shutdown(loop), context=Context())

    async def _close_on_shutdown(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            async with self.stack:
                await loop.create_future()
        finally:
            del _resources[loop]


_resources: dict[asyncio.AbstractEventLoop, _LoopResources] = {}


async def get_loop_resource(
    key: Hashable, open_resource: Callable[[], AbstractAsyncContextManager[T]]
) -> T:
    """Return the running loop's resource for `key`, opened on first use and closed with the loop.

    This lets `Chat` and `Memory` work without `async with`, across `asyncio.run` calls.
    """
    loop = asyncio.get_running_loop()
    resources = _resources.get(loop) or _resources.setdefault(loop, _LoopResources(loop))
    if key not in resources.instances:
        async with resources.open_locks.setdefault(key, asyncio.Lock()):
            if key not in resources.instances:
                resources.instances[key] = await resources.stack.enter_async_context(
                    open_resource()
                )
    resource: T = resources.instances[key]
    return resource


async def run_shielded(awaitable: Awaitable[T]) -> T:
    """Await `awaitable` to completion even if the caller is cancelled, then re-raise."""
    task = asyncio.ensure_future(awaitable)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        # Retrieve the exception, or asyncio would log it as never retrieved.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        await asyncio.wait([task])
        raise


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the background loop and return its result, even inside a running loop."""
    with _background_loop_lock:
        loop = _get_background_loop()
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()


_background_loop_lock = threading.Lock()


@functools.cache
def _get_background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    stop = asyncio.Event()

    async def wait_until_stopped() -> None:
        await stop.wait()
        other_tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in other_tasks:
            task.cancel()
        await asyncio.gather(*other_tasks, return_exceptions=True)

    def run_loop() -> None:
        # Not asyncio.run, whose clean-up starts a thread: Python 3.12 forbids that at exit.
        with closing(loop):
            loop.run_until_complete(wait_until_stopped())

    def stop_loop() -> None:
        loop.call_soon_threadsafe(stop.set)
        thread.join(timeout=5)

    thread = threading.Thread(target=run_loop, name="memorist", daemon=True)
    thread.start()
    atexit.register(stop_loop)
    return loop
