"""Erases a user, and kills the purge of that user's text."""

import asyncio
import time
from contextlib import suppress

from memorist import Memory
from memorist.core.errors import StorageError
from memorist.store.postgres.purge import run_pending_purge
from tests.support.forking import processes

SECRET = "quillfernsecret"
_MAX_KILL_DELAY = 0.5


def erase_secret(settings):
    """Store `SECRET` and erase its user. Return False if Postgres was down."""

    async def store_and_erase():
        memory = Memory("eve", settings=settings)
        await memory.add(f"My password is {SECRET}.")
        await memory.erase()
        return True

    with suppress(StorageError):
        return asyncio.run(store_and_erase())
    return False


def kill_purge(settings, rng):
    """Return whether the purge was still running when it was killed."""
    process = processes.Process(target=run_pending_purge, args=[settings], daemon=True)
    process.start()
    time.sleep(rng.uniform(0.05, _MAX_KILL_DELAY))
    was_running = process.is_alive()
    process.kill()
    process.join()
    return was_running


def list_files_with_secret(directory):
    paths = []
    for path in directory.rglob("*"):
        with suppress(OSError):  # Postgres may delete it first.
            paths += [path] if path.is_file() and SECRET.encode() in path.read_bytes() else []
    return paths
