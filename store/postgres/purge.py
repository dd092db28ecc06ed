"""Schedules the purge of the embedded Postgres, and runs it in a detached process.

A request is a file beside the data directory, so it survives a crash and a stopped server.
"""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import psycopg
from filelock import FileLock, Timeout

from memorist.core.errors import StorageError
from memorist.core.loops import run_shielded
from memorist.core.settings import Settings
from memorist.store.postgres import embedded, rewrite

DELAY_SECONDS = 30
"""The wait before a background purge, so that one covers several forgets."""
MAX_IDLE_WAIT_SECONDS = 300
_RETRY_SECONDS = 60


@asynccontextmanager
async def request_purge(settings: Settings) -> AsyncIterator[None]:
    """Wrap a transaction that deletes data. A request precedes it too, in case of a crash."""
    if settings.database_url:
        yield
        return
    await asyncio.to_thread(_create_request, settings)
    try:
        yield
    finally:
        await run_shielded(asyncio.to_thread(_create_request, settings))
        await asyncio.to_thread(start_pending_purge, settings)


def get_pending_since(settings: Settings) -> datetime | None:
    """Return the time of the oldest request that no purge has completed, if any."""
    times = [int(path.name.partition("-")[0]) for path in _list_requests(settings)]
    return datetime.fromtimestamp(min(times), UTC) if times else None


def start_pending_purge(settings: Settings) -> None:
    """Start the detached process if a purge is pending, and no such process is running."""
    if not _list_requests(settings):
        return
    try:
        with _create_lock(settings, "purge-process", blocking=False):
            pass
    except Timeout:
        return
    subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, settings.postgres_directory.parent],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )


def run_pending_purge(settings: Settings) -> bool:
    """Purge now, starting the server if needed, and return whether a purge was pending."""
    if not _list_requests(settings):
        return False
    _purge_requests(settings, embedded.start_postgres(settings))
    return True


def _purge_requests(settings: Settings, url: str) -> None:
    with _create_lock(settings, "purge", blocking=True):
        if requests := _list_requests(settings):
            try:
                rewrite.rewrite_files(url)
            except (psycopg.Error, TimeoutError) as error:
                raise StorageError(
                    f"Forgotten text could not be purged from Postgres's files: {error}. "
                    "The purge is still pending: run `memorist db stop` again."
                ) from error
            for path in requests:
                path.unlink(missing_ok=True)


def _get_request_directory(settings: Settings) -> Path:
    return settings.postgres_directory / "purge-requests"


def _list_requests(settings: Settings) -> list[Path]:
    return list(_get_request_directory(settings).glob("[0-9]*-*"))


def _create_request(settings: Settings) -> None:
    _get_request_directory(settings).mkdir(exist_ok=True)
    (_get_request_directory(settings) / f"{int(time.time())}-{uuid4().hex}").touch()


def _create_lock(settings: Settings, name: str, *, blocking: bool) -> FileLock:
    return FileLock(settings.postgres_directory / f"{name}.lock", blocking=blocking)


def _run_until_purged(settings: Settings) -> None:
    """Purge when no turn is running. It ends with the server, which it never starts."""
    start_time = time.monotonic() + DELAY_SECONDS
    while _list_requests(settings) and (url := embedded.get_running_url(settings)):
        overdue_seconds = time.monotonic() - start_time
        if overdue_seconds >= 0:
            try:
                if overdue_seconds > MAX_IDLE_WAIT_SECONDS or not rewrite.has_running_turn(url):
                    _purge_requests(settings, url)
                    start_time = time.monotonic() + DELAY_SECONDS
            except (StorageError, psycopg.Error):
                start_time = time.monotonic() + _RETRY_SECONDS
        time.sleep(0.5)


def run_background_purge(settings: Settings) -> None:
    # The check repeats after the unlock, for a request that came while the lock was still held.
    while _list_requests(settings) and embedded.get_running_url(settings):
        with _create_lock(settings, "purge-process", blocking=False):
            _run_until_purged(settings)


if __name__ == "__main__":
    with suppress(Timeout):
        run_background_purge(Settings.model_validate({"database_folder": sys.argv[1]}))
