"""Queries on users who have a row in `users` but no access to the server."""

from dataclasses import dataclass
from datetime import datetime

from memorist.store.database import Connection, fetch_all


@dataclass(frozen=True, slots=True)
class RemovedUser:
    """`removed_at` is None for a user who never had a key, or whom release 0.1.0 removed."""

    name: str
    removed_at: datetime | None
    conversations: int
    has_memory: bool
    """Also true for a gateway with end users, which erasing it would detach."""


async def mark_removed(conn: Connection, name: str) -> None:
    await conn.execute("UPDATE users SET removed_at = now() WHERE id = %s", [name])


async def fetch_removed_users(conn: Connection, name: str | None = None) -> list[RemovedUser]:
    """Return the users without access, or only `name`. A gateway's end users are excluded."""
    return await fetch_all(
        conn,
        RemovedUser,
        """SELECT id AS name, removed_at, conversations,
                  conversations > 0 OR EXISTS (SELECT FROM statements WHERE user_id = u.id)
                  OR EXISTS (SELECT FROM measurements WHERE user_id = u.id)
                  OR EXISTS (SELECT FROM end_users WHERE gateway = u.id) AS has_memory
           FROM users u,
                LATERAL (SELECT count(*) AS conversations FROM conversations
                         WHERE user_id = u.id) c
           WHERE id = coalesce(%s, id)
             AND NOT EXISTS (SELECT FROM members WHERE user_id = u.id)
             AND NOT EXISTS (SELECT FROM end_users WHERE user_id = u.id)
           ORDER BY id""",
        [name],
    )
