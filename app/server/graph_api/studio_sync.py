"""Keeps `langgraph dev`, whose data is only in memory, consistent with Postgres.

A forget or an erase changes the user's revision in its own transaction. The server compares
revisions before each request, so it serves nothing forgotten after that commit, even if it missed
the notification. Thread and assistant lists are saved in Postgres, and restored at start.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from memorist.core.errors import StorageError
from memorist.graph.serving import get_server_settings
from memorist.server.graph_api import studio_adapter
from memorist.server.graph_api.authentication import AuthError
from memorist.server.graph_api.notifications import subscribe_to_channel
from memorist.store import server_runs, studio_resources
from memorist.store.database import Database, open_database
from memorist.store.studio_files import delete_studio_files
from memorist.store.studio_resources import Revision, Snapshot

_SAVE_INTERVAL_SECONDS = 5
_REQUEST_TIMEOUT_SECONDS = 10
_DIRECTORY = str(Path.cwd())

_revisions: dict[str, Revision] = {}
"""For each user with data in this server, the revision that the data reflects."""
_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


@asynccontextmanager
async def keep_synchronized() -> AsyncIterator[None]:
    """Restore the lists, then follow forgetting and save the lists until the server stops."""
    await asyncio.to_thread(delete_studio_files, get_server_settings())
    db = await open_database(get_server_settings())
    async with db.transaction() as conn:
        await studio_resources.create_table(conn)
        snapshots = await studio_resources.list_snapshots(conn, _DIRECTORY)
    for snapshot in snapshots:
        _revisions[snapshot.user_id] = Revision(snapshot.row_id, snapshot.forget_count)
        await studio_adapter.create_resources(snapshot.threads, snapshot.assistants)
    save_task = asyncio.create_task(_save_periodically(db))
    try:
        async with subscribe_to_channel(db, server_runs.FORGET_CHANNEL, _handle_notification):
            yield
    finally:
        save_task.cancel()
        await _save_snapshots(db)


async def register_user(user_id: str) -> None:
    """Call it before the server stores anything for `user_id`."""
    if user_id not in _revisions:
        async with (await open_database(get_server_settings())).transaction() as conn:
            revision = await studio_resources.register_user(conn, user_id, _DIRECTORY)
        _revisions.setdefault(user_id, revision)


async def require_synchronized(user_id: str) -> None:
    """Return once the server holds nothing that `user_id` has forgotten, or refuse the request."""
    try:
        async with asyncio.timeout(_REQUEST_TIMEOUT_SECONDS):
            await _synchronize_user(user_id)
    except TimeoutError:
        raise AuthError(
            409,
            "A run that started before a forget is still in progress, and may hold forgotten text. "
            "Repeat the request when it has ended, or cancel it.",
        ) from None


async def _handle_notification(user_id: str) -> None:
    """An empty `user_id` means that notifications were missed."""
    await asyncio.gather(*map(_synchronize_user, [user_id] if user_id else list(_revisions)))


async def _synchronize_user(user_id: str) -> None:
    async with _locks[user_id]:
        while applied := _revisions.get(user_id):
            async with (await open_database(get_server_settings())).connection() as conn:
                current = await studio_resources.get_revision(conn, user_id, _DIRECTORY)
            if current == applied:
                return
            if current is None or current.row_id != applied.row_id:
                await studio_adapter.delete_resources(user_id)
                del _revisions[user_id]
            else:
                await studio_adapter.delete_runs(user_id)
                _revisions[user_id] = current


async def _save_periodically(db: Database) -> None:
    while True:
        await asyncio.sleep(_SAVE_INTERVAL_SECONDS)
        await _save_snapshots(db)


async def _save_snapshots(db: Database) -> None:
    for user_id, revision in list(_revisions.items()):
        threads = await studio_adapter.list_threads(user_id)
        assistants = await studio_adapter.list_assistants(user_id)
        snapshot = Snapshot(revision.row_id, revision.forget_count, user_id, threads, assistants)
        with suppress(StorageError):  # During a Postgres outage, the next save retries.
            async with db.connection() as conn:
                await studio_resources.save_snapshot(conn, snapshot)
