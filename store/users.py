"""Queries on the `users` table, whose forget version invalidates work in progress."""

from uuid import UUID

from memorist.store import server_runs
from memorist.store.database import Connection, fetch_value

_CHECKPOINT_TABLES = ("checkpoint_writes", "checkpoint_blobs", "checkpoints")


async def lock_user(conn: Connection, user_id: str) -> int:
    """Create the user if missing, block forgetting until commit, and return the forget version.

    Every transaction that writes a user's memory calls this first. Work that read memory at another
    forget version must not commit.
    """
    while True:
        if (version := await fetch_forget_version(conn, user_id, wait=True)) is not None:
            return version
        await ensure_user(conn, user_id)


async def fetch_generation(conn: Connection, user_id: str) -> UUID | None:
    """Return the id that changes when the user is erased and returns. It blocks an erase."""
    query = "SELECT generation FROM users WHERE id = %s FOR SHARE"
    generation: UUID | None = await fetch_value(conn, query, [user_id])
    return generation


async def ensure_user(conn: Connection, user_id: str) -> None:
    await conn.execute("INSERT INTO users (id) VALUES (%s) ON CONFLICT DO NOTHING", [user_id])


async def fetch_forget_version(conn: Connection, user_id: str, *, wait: bool = False) -> int | None:
    """Return the forget version, or None for no user. `wait` waits for a forget in progress."""
    query = "SELECT forgets FROM users WHERE id = %s" + " FOR SHARE" * wait
    version: int | None = await fetch_value(conn, query, [user_id])
    return version


async def advance_forget_version(conn: Connection, user_id: str) -> None:
    """Wait for the user's writers, block new ones, and invalidate their work in progress."""
    await conn.execute("UPDATE users SET forgets = DEFAULT WHERE id = %s", [user_id])


async def delete_checkpoints_and_runs(conn: Connection, user_id: str) -> None:
    """Delete the user's checkpoints, runs and upkeep errors, all of which can quote messages."""
    await server_runs.delete_finished_runs(conn, user_id)
    await conn.execute(
        "UPDATE conversations SET upkeep_error = NULL WHERE user_id = %s AND upkeep_error > ''",
        [user_id],
    )
    for table in _CHECKPOINT_TABLES:
        # The checkpointer creates its tables on the first chat.
        if await fetch_value(conn, "SELECT to_regclass(%s)", [f"memorist.{table}"]):
            await conn.execute(
                f"""DELETE FROM memorist.{table}
                    WHERE thread_id IN (SELECT id::text FROM conversations WHERE user_id = %s)""",
                [user_id],
            )


async def delete_user(conn: Connection, user_id: str) -> None:
    """Delete the user and, by cascade, all of the user's data."""
    await server_runs.delete_user_data(conn, user_id)
    await conn.execute("DELETE FROM users WHERE id = %s", [user_id])
