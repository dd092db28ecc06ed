"""Queries for upkeep jobs. Jobs are derived from `conversations`, so a crash loses no queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

from memorist.core.options import Options
from memorist.core.types import StoredAgent
from memorist.store.database import Connection, fetch_all, fetch_one, fetch_value
from memorist.store.locks import CHANNEL, LockType
from memorist.store.migrate import SCHEMA

MAX_FAILURES = 5
"""After this many failures, a job waits for the next turn or for `memorist summarize`."""

_AUTOMATIC = f"due_since IS NOT NULL AND NOT imported AND upkeep_failures < {MAX_FAILURES}"
_JOB_COLUMNS = f"""id, user_id, session_id, options, model, context_tokens, upkeep_error AS error,
                   {_AUTOMATIC} AS is_automatic"""

_SELECT_NEXT_JOB = f"""
    WITH turns AS (
        SELECT FROM pg_locks
        WHERE locktype = 'advisory' AND classid = {LockType.TURN}
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ), idle AS (
        SELECT make_interval(secs => %(idle_delay)s) + CASE
            WHEN EXISTS (SELECT FROM turns) THEN now()
            ELSE greatest(max(last_turn_at), now() - make_interval(secs => %(idle_seconds)s))
        END AS at
        FROM conversations WHERE {_AUTOMATIC}
    ), due AS (
        SELECT *, CASE WHEN upkeep_asked THEN due_since
                       ELSE due_since + make_interval(secs => %(max_delay)s) END AS deadline
        FROM conversations WHERE {_AUTOMATIC}
    )
    SELECT {_JOB_COLUMNS}, deadline <= now() AS urgent,
           extract(epoch FROM greatest(retry_at, least(deadline, idle.at)) - now())::float AS wait
    FROM due, idle ORDER BY wait, due_since LIMIT 1"""


@dataclass(frozen=True, slots=True)
class UpkeepJob:
    """A conversation with messages after its watermark. No turn preempts an `urgent` job."""

    id: UUID
    user_id: str
    session_id: str
    options: dict[str, Any]
    model: str | None
    context_tokens: int | None
    error: str | None
    is_automatic: bool
    """False for an imported conversation, and after `MAX_FAILURES` failures."""
    urgent: bool = True
    wait: float = 0


async def record_turn(
    conn: Connection,
    conversation_id: UUID,
    options: Options,
    model: str | None,
    context_tokens: int,
) -> None:
    """Store the turn's time and the options, model and context size that upkeep will use."""
    await conn.execute(
        """UPDATE conversations
           SET options = %s, model = %s, context_tokens = %s, last_turn_at = now(),
               imported = false, upkeep_failures = least(upkeep_failures, %s)
           WHERE id = %s""",
        [
            Jsonb(options.model_dump(exclude_defaults=True)),
            model,
            context_tokens,
            MAX_FAILURES - 1,
            conversation_id,
        ],
    )


async def replace_agent_model(
    conn: Connection, old: StoredAgent, model: str | None, context_tokens: int | None
) -> None:
    """Make upkeep use `model` where the agent `old` last replied, and retry it after failures."""
    if (model, context_tokens) != (old.model, old.max_context_tokens):
        await conn.execute(
            """UPDATE conversations
               SET model = %s, context_tokens = %s, upkeep_failures = 0, retry_at = NULL
               WHERE model IS NOT DISTINCT FROM %s AND %s = coalesce(
                   (SELECT details ->> 'agent' FROM messages WHERE id = head), agent)""",
            [model, context_tokens, old.model, old.name],
        )


async def request_upkeep(conn: Connection, conversation_id: UUID) -> None:
    """Make the conversation's job urgent, and notify the worker."""
    await conn.execute(
        """UPDATE conversations SET upkeep_asked = true
           WHERE id = %s AND due_since IS NOT NULL AND NOT upkeep_asked
           RETURNING pg_notify(%s, 'asked')""",
        [conversation_id, CHANNEL],
    )


async def reset_summaries(conn: Connection, conversation_ids: Sequence[UUID]) -> None:
    """Clear summaries and generated titles that cover removed messages, for upkeep to redo."""
    await conn.execute(
        """UPDATE conversations
           SET summary = '', watermark = 0, due_since = coalesce(due_since, now()),
               title = CASE WHEN has_custom_title THEN title ELSE '' END,
               upkeep_error = NULL, upkeep_failures = 0, retry_at = NULL
           WHERE id = ANY(%s)""",
        [list(conversation_ids)],
    )


async def fetch_due_jobs(
    conn: Connection, user_id: str | None = None, conversation_id: UUID | None = None
) -> list[UpkeepJob]:
    """Return all due jobs, the least recently updated conversation first."""
    return await fetch_all(
        conn,
        UpkeepJob,
        f"""SELECT {_JOB_COLUMNS} FROM conversations
            WHERE due_since IS NOT NULL
              AND user_id = coalesce(%s, user_id) AND id = coalesce(%s, id)
            ORDER BY updated_at, head""",
        [user_id, conversation_id],
    )


async def fetch_next_job(
    conn: Connection, *, idle_delay: float, max_delay: float, idle_seconds: float
) -> UpkeepJob | None:
    """Return the automatic job that can start first. Its `wait` is the seconds until then.

    A job starts after `idle_delay` seconds without a turn, of which at most `idle_seconds` have
    elapsed, or `max_delay` seconds after it became due.
    """
    return await fetch_one(
        conn,
        UpkeepJob,
        _SELECT_NEXT_JOB,
        {"idle_delay": idle_delay, "max_delay": max_delay, "idle_seconds": idle_seconds},
    )


async def record_success(conn: Connection, conversation_id: UUID) -> None:
    await conn.execute(
        """UPDATE conversations
           SET due_since = CASE WHEN watermark < length THEN now() END, upkeep_asked = false,
               upkeep_error = NULL, upkeep_failures = 0, retry_at = NULL
           WHERE id = %s""",
        [conversation_id],
    )


async def record_failure(conn: Connection, conversation_id: UUID, error: str) -> None:
    """Store `error`, and schedule a retry with exponential backoff."""
    await conn.execute(
        """UPDATE conversations
           SET upkeep_error = %s, upkeep_failures = upkeep_failures + 1,
               retry_at = now() + interval '5 seconds' * 4 ^ least(upkeep_failures, %s)
           WHERE id = %s""",
        [error, MAX_FAILURES - 1, conversation_id],
    )


async def listen_for_notifications(conn: Connection) -> None:
    await conn.execute(f"LISTEN {CHANNEL}")


async def try_lock_worker(conn: Connection) -> bool:
    """Try to acquire the single worker's lock, which is held until `conn` closes."""
    return bool(await fetch_value(conn, f"SELECT pg_try_advisory_lock({LockType.WORKER}, 0)"))


def has_automatic_jobs(url: str) -> bool:
    """Return whether a worker would find a job. Synchronous, for use after the loop closes."""
    query = f"SELECT FROM {SCHEMA}.conversations WHERE {_AUTOMATIC} LIMIT 1"
    return _execute_blocking(url, query) > 0


def notify_worker_stop(url: str) -> None:
    _execute_blocking(url, f"NOTIFY {CHANNEL}, 'stop'")


def _execute_blocking(url: str, query: str) -> int:
    """Execute `query` and return its row count, or 0 if the server is unreachable."""
    try:
        with psycopg.connect(url, autocommit=True, connect_timeout=2) as conn:
            return conn.execute(query).rowcount
    except psycopg.Error:
        return 0
