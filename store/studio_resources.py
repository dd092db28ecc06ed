"""The thread and assistant lists of each Studio server, and the marker that forgetting changes.

There is one row for each server directory and user. It holds no message text. Like Aegra's
tables, the table is created on first use and is not part of a backup.
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from psycopg.types.json import Jsonb

from memorist.store import migrate, users
from memorist.store.database import Connection, fetch_all, fetch_one
from memorist.store.locks import acquire_transaction_lock
from memorist.store.server_runs import SCHEMA, STARTUP_LOCK, STUDIO_TABLE


@dataclass(frozen=True, slots=True)
class Revision:
    """A forget increments `forget_count`. An erase deletes the row, so `row_id` changes."""

    row_id: UUID
    forget_count: int


@dataclass(frozen=True, slots=True)
class Snapshot(Revision):
    user_id: str
    threads: list[dict[str, Any]]
    assistants: list[dict[str, Any]]


async def create_table(conn: Connection) -> None:
    """Requires a transaction."""
    await acquire_transaction_lock(conn, STARTUP_LOCK)
    await conn.execute(
        f"""CREATE SCHEMA IF NOT EXISTS {SCHEMA};
            CREATE TABLE IF NOT EXISTS {STUDIO_TABLE} (
                user_id text NOT NULL,
                directory text NOT NULL,
                row_id uuid NOT NULL DEFAULT gen_random_uuid(),
                forget_count bigint NOT NULL DEFAULT 0,
                threads jsonb NOT NULL DEFAULT '[]',
                assistants jsonb NOT NULL DEFAULT '[]',
                PRIMARY KEY (user_id, directory))"""
    )
    await migrate.disable_text_statistics(conn)


async def register_user(conn: Connection, user_id: str, directory: str) -> Revision:
    """Create the row if needed, after any forget in progress. Requires a transaction."""
    await users.lock_user(conn, user_id)
    [revision] = await fetch_all(
        conn,
        Revision,
        f"""INSERT INTO {STUDIO_TABLE} (user_id, directory) VALUES (%s, %s)
            ON CONFLICT (user_id, directory) DO UPDATE SET directory = excluded.directory
            RETURNING row_id, forget_count""",
        [user_id, directory],
    )
    return revision


async def get_revision(conn: Connection, user_id: str, directory: str) -> Revision | None:
    query = f"SELECT row_id, forget_count FROM {STUDIO_TABLE} WHERE user_id = %s AND directory = %s"
    return await fetch_one(conn, Revision, query, [user_id, directory])


async def list_snapshots(conn: Connection, directory: str) -> list[Snapshot]:
    query = f"""SELECT row_id, forget_count, user_id, threads, assistants
                FROM {STUDIO_TABLE} WHERE directory = %s"""
    return await fetch_all(conn, Snapshot, query, [directory])


async def save_snapshot(conn: Connection, snapshot: Snapshot) -> None:
    """Does nothing if the lists are unchanged, or the user was erased since they were read."""
    await conn.execute(
        f"""UPDATE {STUDIO_TABLE} SET threads = %(threads)s, assistants = %(assistants)s
            WHERE user_id = %(user_id)s AND row_id = %(row_id)s
              AND (threads <> %(threads)s OR assistants <> %(assistants)s)""",
        {
            "user_id": snapshot.user_id,
            "row_id": snapshot.row_id,
            "threads": Jsonb(snapshot.threads),
            "assistants": Jsonb(snapshot.assistants),
        },
    )
