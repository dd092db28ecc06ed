"""Postgres advisory locks, which apply across tasks, processes and machines."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import IntEnum
from uuid import UUID
from weakref import WeakValueDictionary

import psycopg

from memorist.core.errors import StorageError
from memorist.core.loops import get_loop_resource, run_shielded
from memorist.store.database import Connection, Database, fetch_value, to_storage_error

CHANNEL = "memorist"
_MAX_POLL_INTERVAL = 0.1


class LockType(IntEnum):
    """The first half of an advisory lock's key."""

    TURN = 0x4D454D01
    UPKEEP = 0x4D454D02
    WORKER = 0x4D454D03


async def acquire_transaction_lock(conn: Connection, name: str) -> None:
    """Wait for the lock `name`, and hold it until the transaction ends."""
    await conn.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


async def acquire_session_lock(conn: Connection, name: str) -> None:
    """Poll for the lock `name`, and hold it until the session ends.

    A blocking wait would deadlock with the holder's concurrent index build.
    """
    lock_query = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"
    while not await fetch_value(conn, lock_query, [name]):
        await asyncio.sleep(0.02)


class _LockConnection:
    """One connection for all of a loop's advisory locks, so that a model call holds no other.

    A lock is lost if Postgres restarts. Writers use compare-and-set, so no data is lost.
    """

    def __init__(self, db: Database) -> None:
        self.local_locks: WeakValueDictionary[tuple[int, int], asyncio.Lock] = WeakValueDictionary()
        self._db = db
        self._conn: Connection | None = None
        self._query_lock = asyncio.Lock()

    async def run_query(self, query: str, *params: object) -> bool:
        async with self._query_lock:
            if self._conn is not None:
                with suppress(psycopg.OperationalError):
                    return bool(await fetch_value(self._conn, query, params))
                await self._conn.close()
            self._conn = await self._db.open_connection()
            try:
                return bool(await fetch_value(self._conn, query, params))
            except psycopg.OperationalError as error:
                raise to_storage_error(error) from error

    async def __aenter__(self) -> "_LockConnection":
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._conn is not None:
            await self._conn.close()


@asynccontextmanager
async def lock_conversation(
    db: Database, lock_type: LockType, conversation_id: UUID
) -> AsyncIterator[None]:
    """Hold a conversation's lock. Requesting a TURN lock also preempts idle upkeep."""
    locks = await get_loop_resource(("locks", db.url), lambda: _LockConnection(db))
    key = (int(lock_type), conversation_id.int % 2**31)
    lock_query = "SELECT pg_try_advisory_lock(%s, %s)"
    if lock_type is LockType.TURN:
        lock_query += f", pg_notify('{CHANNEL}', 'turn')"
    async with locks.local_locks.setdefault(key, asyncio.Lock()):
        try:
            poll_interval = 0.005
            while not await run_shielded(locks.run_query(lock_query, *key)):
                await asyncio.sleep(poll_interval)
                poll_interval = min(poll_interval * 2, _MAX_POLL_INTERVAL)
            yield
        finally:
            with suppress(StorageError):  # A stopped server holds no locks.
                await run_shielded(locks.run_query("SELECT pg_advisory_unlock(%s, %s)", *key))
