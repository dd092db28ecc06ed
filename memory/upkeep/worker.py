"""The detached worker process that runs the upkeep still due when a process exits."""

import asyncio
import atexit
import os
import subprocess
import sys
from contextlib import suppress

import psycopg

from memorist.core.app import get_app_agents
from memorist.core.errors import StorageError
from memorist.core.settings import Settings
from memorist.memory.account import Account
from memorist.memory.upkeep.scheduler import Scheduler, ensure_scheduler
from memorist.store import upkeep
from memorist.store.database import open_database

_settings_by_url: dict[str, Settings] = {}


async def ensure_upkeep(account: Account) -> None:
    """Run due upkeep in this process while it lives, and in a detached worker after it exits."""
    if not _settings_by_url:
        atexit.register(_start_workers_at_exit)
    get_app_agents()  # It records the app's directory for the worker.
    _settings_by_url[account.db.url] = account.settings
    await ensure_scheduler(account.settings)


def stop_worker(settings: Settings) -> None:
    """Stop an external database's worker. An embedded database's worker exits with the server."""
    if settings.database_url:
        upkeep.notify_worker_stop(settings.database_url)


def _start_workers_at_exit() -> None:
    for url, settings in _settings_by_url.items():
        if upkeep.has_automatic_jobs(url):
            # Given the URL, the worker never starts a server that someone has stopped.
            _start_worker(settings.model_copy(update={"database_url": url}))


def _start_worker(settings: Settings) -> None:
    # Through a pipe, because the URL may hold a password.
    reader, writer = os.pipe()
    with os.fdopen(writer, "w", encoding="utf-8") as pipe:
        pipe.write(settings.model_dump_json())
    subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=reader,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    os.close(reader)


async def _run_worker(settings: Settings) -> None:
    get_app_agents()  # It registers the model objects that the app's conversations name.
    db = await open_database(settings)
    async with await db.open_connection() as listener:
        if await upkeep.try_lock_worker(listener):
            await Scheduler(settings, db, is_worker=True).run_jobs(listener)


if __name__ == "__main__":
    with suppress(psycopg.Error, StorageError):
        asyncio.run(_run_worker(Settings.model_validate_json(sys.stdin.read())))
