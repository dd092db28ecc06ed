"""Runs upkeep when chat is idle, when it is requested, or when it is overdue."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import Context

import psycopg

from memorist.core.errors import StorageError
from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.memory.account import open_account
from memorist.memory.upkeep.jobs import run_conversation_upkeep
from memorist.store import upkeep
from memorist.store.database import Connection, Database, open_database
from memorist.store.upkeep import UpkeepJob

_MIN_SLEEP_SECONDS = 0.1
_RECONNECT_SECONDS = 5
_YEAR_SECONDS = 365 * 86400

logger = logging.getLogger(__name__)


class Scheduler:
    """Runs one job at a time. With `is_worker`, it exits when no job is due or on a stop signal."""

    def __init__(self, settings: Settings, db: Database, *, is_worker: bool = False) -> None:
        self._settings = settings
        self._db = db
        self._is_worker = is_worker
        self._last_turn = time.monotonic() - _YEAR_SECONDS
        self._upkeep_requested = asyncio.Event()
        self._preemptible_task: asyncio.Task[None] | None = None

    async def run_jobs(self, listener: Connection) -> None:
        """Process jobs. Raise `psycopg.Error` or `StorageError` if the database is unavailable."""
        await upkeep.listen_for_notifications(listener)
        tasks = [
            asyncio.create_task(self._handle_notifications(listener)),
            asyncio.create_task(self._process_jobs()),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _handle_notifications(self, listener: Connection) -> None:
        async for notification in listener.notifies():
            if notification.payload == "turn":
                self._last_turn = time.monotonic()
                if self._preemptible_task:
                    self._preemptible_task.cancel()
            elif notification.payload == "asked":
                self._upkeep_requested.set()
            elif self._is_worker:
                return

    async def _process_jobs(self) -> None:
        idle_delay, max_delay = self._settings.upkeep_idle, self._settings.upkeep_longest_delay
        while True:
            self._upkeep_requested.clear()
            async with self._db.connection() as conn:
                idle_seconds = time.monotonic() - self._last_turn
                job = await upkeep.fetch_next_job(
                    conn, idle_delay=idle_delay, max_delay=max_delay, idle_seconds=idle_seconds
                )
            if job is None and self._is_worker:
                return
            if job and job.wait <= 0:
                task = asyncio.create_task(self._run_job(job))
                self._preemptible_task = None if job.urgent else task
                # A turn cancels only the job. Cancelling this task reaches the job as well.
                await asyncio.gather(task, return_exceptions=True)
                if not task.cancelled():
                    task.result()
            # No job that becomes due from now on can be ready before this timeout.
            timeout = min(job.wait if job else idle_delay, idle_delay, max_delay)
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._upkeep_requested.wait(), max(timeout, _MIN_SLEEP_SECONDS)
                )

    async def _run_job(self, job: UpkeepJob) -> None:
        try:
            await run_conversation_upkeep(await open_account(job.user_id, self._settings), job.id)
        except StorageError:
            raise
        except Exception as error:  # noqa: BLE001 - one conversation must not end all upkeep
            # Only the type is kept, since the text of an unforeseen error may quote a message.
            cause = f"Upkeep failed with {type(error).__name__}. Run `memorist summarize`."
            async with self._db.connection() as conn:
                await upkeep.record_failure(conn, job.id, cause)


async def ensure_scheduler(settings: Settings) -> None:
    """Start the event loop's scheduler for this database, unless it is already running."""
    db = await open_database(settings)
    await get_loop_resource(("scheduler", db.url), lambda: _open_scheduler(settings, db))


@asynccontextmanager
async def _open_scheduler(settings: Settings, db: Database) -> AsyncIterator[None]:
    async def run_with_reconnect() -> None:
        while True:
            try:
                async with await db.open_connection(restart=False) as listener:
                    await Scheduler(settings, db).run_jobs(listener)
            except (psycopg.Error, StorageError) as error:
                logger.info("Upkeep is waiting for the database (%s).", type(error).__name__)
            await asyncio.sleep(_RECONNECT_SECONDS)

    # A fresh context, or its model calls would be traced as part of the turn that started it.
    task = asyncio.create_task(run_with_reconnect(), context=Context())
    yield
    task.cancel()
    await asyncio.wait([task])
