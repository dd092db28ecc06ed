"""The connection pool and the query helpers."""

import asyncio
import logging
import selectors
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import psycopg
from pgvector.psycopg import register_vector_async
from psycopg import AsyncConnection
from psycopg.rows import class_row
from psycopg.types.json import Json, set_json_loads
from psycopg_pool import AsyncConnectionPool, PoolTimeout
from pydantic_core import from_json, to_json

from memorist.core.errors import StorageError
from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.store.migrate import migrate_schema, set_search_path
from memorist.store.postgres import embedded

T = TypeVar("T")
Connection = AsyncConnection[Any]
Params = Sequence[Any] | Mapping[str, Any]

POOL_SIZE = 10
_ACQUIRE_TIMEOUTS: tuple[float, ...] = (1, 4, 25)
"""Successive timeouts for a pooled connection, in seconds. The server is probed after each."""
_PROBE_INTERVAL = 1
_PING_INTERVAL = 1
_RECOVERY_TIMEOUT = 10
# The default selector opens a file descriptor for each instance.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_CONNECTION_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": 10,
    "client_encoding": "utf8",
}

# psycopg logs a warning for each broken or replaced connection. Real failures are raised.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Database:
    """A migrated database. Hold a connection only while querying, never across a model call."""

    def __init__(self, settings: Settings, url: str) -> None:
        self.url = url
        self._settings = settings
        self._returned_at: WeakKeyDictionary[Connection, float] = WeakKeyDictionary()
        self._probe_lock = asyncio.Lock()
        self._last_probe: tuple[float, StorageError | None] = (-_PROBE_INTERVAL, None)
        self.pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            url,
            min_size=1,
            max_size=POOL_SIZE,
            kwargs=_CONNECTION_OPTIONS,
            configure=_configure_pooled_session,
            check=self._check_connection,
            # Otherwise the backoff outlasts an outage by minutes. The next request retries.
            reconnect_timeout=2,
            open=False,
        )

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Yield a pooled connection in autocommit mode."""
        conn = await self._acquire_connection()
        try:
            yield conn
        except psycopg.Error as error:
            if conn.broken or isinstance(error, psycopg.OperationalError):
                raise to_storage_error(error) from error
            raise
        finally:
            self._returned_at[conn] = time.monotonic()
            await self.pool.putconn(conn)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as conn, conn.transaction():
            yield conn

    async def open_connection(self, *, restart: bool = True) -> Connection:
        """Open an unpooled connection, for session locks and LISTEN. The caller closes it.

        With `restart`, a stopped embedded server is started.
        """
        conn = await _connect_with_retry(
            await resolve_database_url(self._settings) if restart else self.url
        )
        try:
            await _configure_session(conn)
        except psycopg.Error as error:
            await conn.close()
            raise to_storage_error(error) from error
        return conn

    async def _acquire_connection(self) -> Connection:
        for timeout in _ACQUIRE_TIMEOUTS:
            with suppress(PoolTimeout):
                return await self.pool.getconn(timeout)
            await self._probe_server()
        raise StorageError(
            f"No Postgres connection became available in {sum(_ACQUIRE_TIMEOUTS):g} s. "
            "Try again, or run more server processes."
        )

    async def _probe_server(self) -> None:
        """Distinguish an exhausted pool from a stopped server, with one probe for all waiters.

        This restarts an embedded server, or raises the connection error, which the pool suppresses.
        """
        requested_at = time.monotonic()
        async with self._probe_lock:
            probed_at, failure = self._last_probe
            if probed_at < requested_at - (0 if failure else _PROBE_INTERVAL):
                try:
                    await (await self.open_connection()).close()
                    failure = None
                except StorageError as error:
                    failure = error
                self._last_probe = time.monotonic(), failure
        if failure:
            raise StorageError(*failure.args)

    async def _check_connection(self, conn: Connection) -> None:
        """Ping `conn`, unless it was used recently and the server has not closed its socket."""
        is_recent = time.monotonic() - self._returned_at.get(conn, 0) < _PING_INTERVAL
        if is_recent and not conn.closed and not _is_readable(conn):
            return
        try:
            await self.pool.check_connection(conn)
        except psycopg.Error:
            # A restart breaks every connection, and the pool would back off after each.
            await self.pool.drain()
            raise


async def open_database(settings: Settings) -> Database:
    """Return the running loop's `Database` for `settings`, started and migrated on first use."""
    key = ("database", settings.database_url or settings.postgres_directory)
    return await get_loop_resource(key, lambda: _create_database(settings))


async def resolve_database_url(settings: Settings) -> str:
    """Return the configured URL, or start the embedded server and return its URL."""
    return settings.database_url or await asyncio.to_thread(embedded.start_postgres, settings)


async def fetch_all(
    conn: Connection, record_type: type[T], query: str, params: Params = ()
) -> list[T]:
    """Return the rows as instances of `record_type`, matched by column name."""
    cursor = conn.cursor(row_factory=class_row(record_type), binary=True)
    await cursor.execute(query, params)
    return await cursor.fetchall()


async def fetch_one(
    conn: Connection, record_type: type[T], query: str, params: Params = ()
) -> T | None:
    return next(iter(await fetch_all(conn, record_type, query, params)), None)


async def fetch_value(conn: Connection, query: str, params: Params = ()) -> Any:
    """Return the first column of the first row, or None."""
    row = await (await conn.execute(query, params)).fetchone()
    return row[0] if row else None


def to_json_rows(rows: Sequence[Mapping[str, Any]]) -> Json:
    """Encode `rows` for `json_to_recordset`, which unlike COPY takes one round trip."""
    return Json(rows, to_json)


def to_storage_error(error: Exception) -> StorageError:
    return StorageError(
        f"Postgres failed: {to_single_line(str(error), 240)}. "
        "Check that it is running and that MEMORIST_DATABASE_URL is right."
    )


@asynccontextmanager
async def _create_database(settings: Settings) -> AsyncIterator[Database]:
    url = await resolve_database_url(settings)
    async with await _connect_with_retry(url) as conn:
        try:
            await migrate_schema(conn)
        except psycopg.Error as error:
            raise to_storage_error(error) from error
    database = Database(settings, url)
    async with database.pool:
        yield database


def _is_readable(conn: Connection) -> bool:
    with _Selector() as selector:
        selector.register(conn.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


async def _connect_with_retry(url: str) -> Connection:
    deadline = time.monotonic() + _RECOVERY_TIMEOUT
    while True:
        try:
            return await AsyncConnection.connect(url, **_CONNECTION_OPTIONS)
        except psycopg.ProgrammingError:
            # psycopg's message would include the URL and its password.
            raise StorageError(
                "The database URL is malformed. "
                "Write it as postgresql://USER:PASSWORD@HOST/DATABASE."
            ) from None
        except psycopg.OperationalError as error:
            # Retry "is starting up" and "is in recovery mode". A failed connection has no SQLSTATE.
            if "the database system is" not in str(error) or time.monotonic() > deadline:
                raise to_storage_error(error) from error
        await asyncio.sleep(0.1)


async def _configure_pooled_session(conn: Connection) -> None:
    await _configure_session(conn)
    # The types are looked up on the search_path, in the extension that `migrate` has created.
    await register_vector_async(conn)


async def _configure_session(conn: Connection) -> None:
    await set_search_path(conn)
    set_json_loads(from_json, conn)
    # JIT compilation costs more than any of these queries. Sequential scans are off because a
    # prepared plan outlives the small table that it was made for. A cursor planned for a fast first
    # row would scan every user's messages.
    await conn.execute(
        """SET TIME ZONE 'UTC'; SET jit = off; SET enable_seqscan = off;
           SET cursor_tuple_fraction = 1"""
    )
