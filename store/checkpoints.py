"""LangGraph's Postgres checkpointer, on Memorist's pool and schema."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from uuid import UUID

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg import AsyncCursor, Error
from psycopg.rows import DictRow, dict_row

from memorist.core.loops import get_loop_resource
from memorist.store.database import Connection, Database, to_storage_error
from memorist.store.locks import acquire_session_lock
from memorist.store.migrate import disable_text_statistics

# FOR SHARE waits for a forget in progress. A tool's subgraph stores its checkpoints in another
# namespace, and needs them only while the run is interrupted.
_PRUNE = """
    WITH kept AS MATERIALIZED (
        SELECT checkpoint_id AS id, checkpoint -> 'channel_versions' AS versions,
               EXISTS (SELECT FROM checkpoint_writes w
                       WHERE (w.thread_id, w.checkpoint_ns, w.checkpoint_id)
                           = (c.thread_id, '', c.checkpoint_id)) AS paused
        FROM checkpoints c
        WHERE thread_id = %(thread)s AND checkpoint_ns = '' AND %(forgets)s::bigint
              IS NOT DISTINCT FROM (SELECT forgets FROM users WHERE id = %(user)s FOR SHARE)
        ORDER BY checkpoint_id DESC LIMIT 1),
    blobs AS (
        DELETE FROM checkpoint_blobs WHERE thread_id = %(thread)s AND NOT EXISTS (
            SELECT FROM kept WHERE CASE checkpoint_ns
                WHEN '' THEN versions ->> channel = version ELSE paused END)),
    writes AS (DELETE FROM checkpoint_writes WHERE {outdated}),
    earlier AS (DELETE FROM checkpoints WHERE {outdated})
    UPDATE checkpoints SET parent_checkpoint_id = NULL
    WHERE thread_id = %(thread)s AND checkpoint_ns = '' AND checkpoint_id = (SELECT id FROM kept)
""".format(
    outdated="""thread_id = %(thread)s AND NOT EXISTS (
        SELECT FROM kept WHERE CASE checkpoint_ns
            WHEN '' THEN checkpoint_id = id ELSE paused END)"""
)


class Checkpointer(AsyncPostgresSaver):
    def __init__(self, db: Database) -> None:
        super().__init__(db.pool)
        self._db = db

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[AsyncCursor[DictRow]]:
        """Use `Database.connection`, which restarts a stopped server and translates errors."""
        async with (
            self._db.connection() as conn,
            conn.pipeline() if pipeline else nullcontext(),
            conn.cursor(binary=True, row_factory=dict_row) as cursor,
        ):
            yield cursor


async def prune_checkpoints(
    conn: Connection, user_id: str, thread_id: UUID, forget_version: int | None
) -> None:
    """Keep only the latest checkpoint, or none if the user's `forget_version` has changed.

    This takes one round trip, where the saver's `aprune` takes twenty.
    """
    await conn.execute(
        _PRUNE, {"thread": str(thread_id), "user": user_id, "forgets": forget_version}
    )


async def has_interrupt(conn: Connection, thread_id: UUID) -> bool:
    """Return whether the thread is paused, at a fraction of the cost of loading its state."""
    query = "SELECT FROM checkpoint_writes WHERE thread_id = %s AND channel = '__interrupt__'"
    return (await conn.execute(query, [str(thread_id)])).rowcount > 0


async def open_checkpointer(db: Database) -> Checkpointer:
    """Return the running loop's checkpointer for `db`, creating its tables on first use."""
    return await get_loop_resource(("checkpointer", db.url), lambda: _create_checkpointer(db))


@asynccontextmanager
async def _create_checkpointer(db: Database) -> AsyncIterator[Checkpointer]:
    checkpointer = Checkpointer(db)
    try:
        async with await db.open_connection() as conn:
            await acquire_session_lock(conn, "memorist checkpoints")
            await checkpointer.setup()
            await disable_text_statistics(conn)
    except Error as error:
        raise to_storage_error(error) from error
    yield checkpointer
