"""Queries on the graph servers' threads and runs, which forgetting must delete too.

Aegra's tables are in a second schema of the same database, so one transaction clears both. A server
deletes its copies in memory or in Redis when it receives a notification.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from psycopg.types.json import Jsonb

from memorist.core.types import Message
from memorist.store import messages, migrate
from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.locks import acquire_session_lock

SCHEMA = "memorist_server"
SEARCH_PATH = f"{SCHEMA},{migrate.SCHEMA}"
FORGET_CHANNEL = "memorist_forgetful_users"
CLEARED_RUNS_CHANNEL = "memorist_cleared_runs"
STUDIO_TABLE = f"{SCHEMA}.studio_resources"
STARTUP_LOCK = "memorist server starting"

_ACTIVE = "status IN ('pending', 'running')"
_SERVING_LOCK = "hashtextextended('memorist server serving', 0)"
_DELETE_RUNS = f"""
    WITH deleted AS (DELETE FROM {SCHEMA}.runs WHERE user_id = %s AND ({{}}) RETURNING *)
    SELECT pg_notify('{CLEARED_RUNS_CHANNEL}', run_id) FROM deleted
    WHERE {_ACTIVE} OR updated_at > now() - interval '1 hour'"""
_IDLE = f"""NOT EXISTS (
    SELECT FROM {SCHEMA}.runs r WHERE r.thread_id = thread.thread_id AND r.{_ACTIVE})"""


@dataclass(frozen=True, slots=True)
class RunAttempt:
    """One execution of a run. With Redis, Aegra retries a run whose instance exits."""

    started_at: datetime
    forget_version: int | None


async def is_owned_by_other_user(conn: Connection, user_id: str, thread_id: UUID) -> bool:
    """Check `conversations`, since a server's ownership records can be lost or incomplete."""
    query = "SELECT true FROM conversations WHERE id = %s AND user_id <> %s"
    return bool(await fetch_value(conn, query, [thread_id, user_id]))


async def delete_finished_runs(conn: Connection, user_id: str) -> None:
    """Delete the user's runs, except active ones, which call `mark_run_finished` later."""
    await invalidate_studio_runs(conn, user_id)
    if await _has_server_tables(conn):
        await conn.execute(_DELETE_RUNS.format(f"NOT {_ACTIVE} OR output = '{{}}'"), [user_id])
        # Aegra names a thread after its first message.
        await conn.execute(
            f"""UPDATE {SCHEMA}.thread
                SET metadata_json = metadata_json || '{{"thread_name": ""}}',
                    status = CASE WHEN {_IDLE} THEN 'idle' ELSE status END
                WHERE user_id = %s""",
            [user_id],
        )


async def invalidate_studio_runs(conn: Connection, user_id: str) -> None:
    """Make each Studio server delete the user's runs, which it holds in memory."""
    await conn.execute("SELECT pg_notify(%s, %s)", [FORGET_CHANNEL, user_id])
    if await _has_server_tables(conn, STUDIO_TABLE):
        await conn.execute(
            f"UPDATE {STUDIO_TABLE} SET forget_count = forget_count + 1 WHERE user_id = %s",
            [user_id],
        )


async def clear_thread_name(conn: Connection, user_id: str, thread_id: UUID) -> None:
    """Clear the name, which Aegra takes from the thread's first message."""
    if await _has_server_tables(conn):
        await conn.execute(
            f"""UPDATE {SCHEMA}.thread SET metadata_json = metadata_json || '{{"thread_name": ""}}'
                WHERE thread_id = %s AND user_id = %s""",
            [str(thread_id), user_id],
        )


async def delete_user_data(conn: Connection, user_id: str) -> None:
    """Delete the user's runs, threads and assistants."""
    if await _has_server_tables(conn, STUDIO_TABLE):
        await conn.execute(f"DELETE FROM {STUDIO_TABLE} WHERE user_id = %s", [user_id])
    if await _has_server_tables(conn):
        await conn.execute(_DELETE_RUNS.format("true"), [user_id])
        await conn.execute(f"DELETE FROM {SCHEMA}.thread WHERE user_id = %s", [user_id])
        # The built-in assistants belong to "system", which is also a valid login name.
        await conn.execute(
            f"DELETE FROM {SCHEMA}.assistant WHERE user_id = %s AND user_id <> 'system'", [user_id]
        )


async def delete_all_user_data(conn: Connection) -> None:
    """Delete every user's runs, threads and assistants, before a backup is restored."""
    for (user_id,) in await (await conn.execute("SELECT id FROM users")).fetchall():
        await delete_finished_runs(conn, user_id)
        await delete_user_data(conn, user_id)


async def record_attempt(
    conn: Connection, user_id: str, run_id: str, attempt: RunAttempt
) -> list[RunAttempt]:
    """Append `attempt` to the run, and return the run's earlier attempts."""
    if not await _has_server_tables(conn):
        return []
    attempts = await fetch_value(
        conn,
        f"""UPDATE {SCHEMA}.runs SET execution_params = jsonb_set(execution_params, '{{attempts}}',
                coalesce(execution_params->'attempts', '[]') || %s)
            WHERE run_id = %s AND user_id = %s RETURNING execution_params->'attempts'""",
        [Jsonb([[attempt.started_at.isoformat(), attempt.forget_version]]), run_id, user_id],
    )
    return [
        RunAttempt(datetime.fromisoformat(at), forget_version)
        for at, forget_version in (attempts or [])[:-1]
    ]


async def fetch_attempt_messages(
    conn: Connection, user_id: str, conversation_id: UUID, attempts: list[RunAttempt]
) -> list[Message]:
    """Return the turn that one of `attempts` stored: its request has the attempt's start time."""
    return await fetch_all(
        conn,
        Message,
        f"""WITH own AS (SELECT * FROM messages WHERE conversation_id = %s AND user_id = %s),
                 request AS (SELECT id FROM own WHERE role = 'user' AND at = ANY(%s))
            SELECT {messages.COLUMNS} FROM own
            WHERE id IN (TABLE request) OR (parent IN (TABLE request) AND role <> 'attachment')
            ORDER BY position""",
        [conversation_id, user_id, [attempt.started_at for attempt in attempts]],
    )


async def mark_run_finished(conn: Connection, user_id: str, run_id: str, *, redact: bool) -> None:
    """Mark a run's turn as finished, so that a forget deletes it before its output is written.

    `redact` erases the run's input and events.
    """
    if not await _has_server_tables(conn):
        return
    redactions = ", input = '{}', execution_params = NULL" * redact
    await conn.execute(
        f"UPDATE {SCHEMA}.runs SET output = '{{}}'{redactions} WHERE run_id = %s AND user_id = %s",
        [run_id, user_id],
    )
    if redact:
        await conn.execute("SELECT pg_notify(%s, %s)", [CLEARED_RUNS_CHANNEL, run_id])


async def listen_to_channel(conn: Connection, channel: str) -> None:
    await conn.execute(f"LISTEN {channel}")


@asynccontextmanager
async def lock_startup(conn: Connection) -> AsyncIterator[None]:
    """Serialize start-up, since Aegra migrates without a lock. Requires the checkpoint tables."""
    await acquire_session_lock(conn, STARTUP_LOCK)
    # With this view, Aegra's checkpointer creates no tables and uses Memorist's through the search
    # path. So all interfaces share one window and one pending interrupt per conversation.
    await conn.execute(
        f"""CREATE SCHEMA IF NOT EXISTS {SCHEMA};
            CREATE OR REPLACE VIEW {SCHEMA}.checkpoint_migrations
            AS SELECT * FROM {migrate.SCHEMA}.checkpoint_migrations"""
    )
    yield
    await migrate.disable_text_statistics(conn)
    await conn.execute(f"SELECT pg_advisory_lock_shared({_SERVING_LOCK})")
    await conn.execute("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", [STARTUP_LOCK])


async def fail_orphaned_runs(conn: Connection, error: str) -> None:
    """Mark a killed server's active runs as failed, unless another instance is serving."""
    async with conn.transaction():
        if await fetch_value(conn, f"SELECT pg_try_advisory_xact_lock({_SERVING_LOCK})"):
            await conn.execute(
                f"UPDATE {SCHEMA}.runs SET status = 'error', error_message = %s WHERE {_ACTIVE}",
                [error],
            )
            await conn.execute(f"UPDATE {SCHEMA}.thread SET status = 'error' WHERE status = 'busy'")


async def _has_server_tables(conn: Connection, table: str = f"{SCHEMA}.runs") -> bool:
    return bool(await fetch_value(conn, "SELECT to_regclass(%s)", [table]))
