"""Rewrites the embedded server's files, so that they hold no byte of a deleted row."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from memorist.core.daemons import poll_until
from memorist.store import migrate, server_runs
from memorist.store.locks import LockType

_Connection = psycopg.Connection[Any]

_WAIT_SECONDS = 60
_TABLES = """SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n
             ON n.oid = relnamespace WHERE relkind = 'r' AND nspname = ANY(%s)"""
# VACUUM FULL copies the dead rows that any snapshot can still see.
_HAS_NO_OLDER_SNAPSHOT = """
    SELECT NOT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'
          AND greatest(age(backend_xmin), age(backend_xid)) >= age(%s::text::xid8::xid))"""


def rewrite_files(url: str) -> None:
    """Rewrite each table with its indexes and TOAST, then the statistics, then the WAL."""
    with psycopg.connect(url, autocommit=True) as conn:
        # A waiting lock request blocks every later query on its table, so it gives up early.
        conn.execute("SET lock_timeout = '200ms'; SET maintenance_work_mem = '256MB'")
        # Otherwise an old segment is renamed for reuse, with its content.
        conn.execute("ALTER SYSTEM SET wal_recycle = off")
        conn.execute("SELECT pg_reload_conf()")
        schemas = [migrate.SCHEMA, server_runs.SCHEMA]
        tables = [Identifier(*name) for name in conn.execute(_TABLES, [schemas]).fetchall()]
        _wait_for_snapshots(conn)
        for table in tables:
            _run_with_lock_retry(conn, SQL("VACUUM (FULL) {}").format(table))
            # This restores the visibility map, and replaces samples such as an erased user's id.
            _run_with_lock_retry(conn, SQL("VACUUM (ANALYZE) {}").format(table))
        # ANALYZE leaves the statistics of a table that has become empty.
        conn.execute(
            """DELETE FROM pg_statistic USING pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE c.oid = starelid AND nspname = ANY(%s) AND reltuples <= 0""",
            [schemas],
        )
        _wait_for_snapshots(conn)
        _run_with_lock_retry(conn, SQL("VACUUM (FULL) pg_catalog.pg_statistic").format())
        _discard_wal(conn)
        conn.execute("ALTER SYSTEM RESET wal_recycle")
        conn.execute("SELECT pg_reload_conf()")


def has_running_turn(url: str) -> bool:
    query = f"SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = {LockType.TURN}"
    with psycopg.connect(url, autocommit=True) as conn:
        return conn.execute(query).rowcount > 0


def _discard_wal(conn: _Connection) -> None:
    """Advance past every existing segment, including recycled ones, and remove them all."""
    last_segment = _fetch_scalar(conn, "SELECT max(name) FROM pg_ls_waldir()")
    while (
        _fetch_scalar(conn, "SELECT pg_walfile_name(pg_current_wal_insert_lsn())") <= last_segment
    ):
        conn.execute("SELECT pg_current_xact_id()")  # An empty segment can't be switched.
        conn.execute("SELECT pg_switch_wal()")

    def remove_old_segments() -> bool:
        conn.execute("CHECKPOINT")  # It also unlinks the replaced table files.
        return bool(_fetch_scalar(conn, "SELECT min(name) FROM pg_ls_waldir()") > last_segment)

    _wait_until(remove_old_segments, "the write-ahead log was not removed")


def _wait_for_snapshots(conn: _Connection) -> None:
    transaction_id = _fetch_scalar(conn, "SELECT pg_current_xact_id()::text")
    is_ready = partial(_fetch_scalar, conn, _HAS_NO_OLDER_SNAPSHOT, transaction_id)
    _wait_until(is_ready, "another connection's transaction is still open")


def _run_with_lock_retry(conn: _Connection, statement: psycopg.sql.Composed) -> None:
    def try_statement() -> bool:
        with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            conn.execute(statement)
            return True
        return False

    _wait_until(try_statement, "another connection holds a table lock")


def _wait_until(condition: Callable[[], bool], failure: str) -> None:
    if not poll_until(condition, _WAIT_SECONDS):
        raise TimeoutError(f"{failure} after {_WAIT_SECONDS} s")


def _fetch_scalar(conn: _Connection, query: str, *params: object) -> Any:
    [(value,)] = conn.execute(query, params or None).fetchall()
    return value
