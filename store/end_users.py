"""Queries on `end_users`, which maps a gateway's names for its users to accounts."""

from dataclasses import dataclass
from datetime import datetime

from memorist.store.database import Connection, fetch_all, fetch_value


@dataclass(frozen=True, slots=True)
class EndUser:
    """The account `user_id`, which keys of the user `gateway` reach under `name`."""

    user_id: str
    gateway: str | None
    name: str
    created_at: datetime


async def fetch_account_id(conn: Connection, gateway: str, name: str) -> str | None:
    query = "SELECT user_id FROM end_users WHERE gateway = %s AND name = %s"
    user_id: str | None = await fetch_value(conn, query, [gateway, name])
    return user_id


async def fetch_end_users(conn: Connection, user_id: str | None = None) -> list[EndUser]:
    query = """SELECT user_id, gateway, name, created_at FROM end_users
               WHERE user_id = coalesce(%s, user_id) ORDER BY gateway, name"""
    return await fetch_all(conn, EndUser, query, [user_id])


async def insert_end_user(conn: Connection, end_user: EndUser) -> None:
    """Create the account of `end_user`, unless its gateway already has one with that name."""
    await conn.execute(
        """WITH inserted AS (
               INSERT INTO end_users (user_id, gateway, name, created_at) VALUES (%s, %s, %s, %s)
               ON CONFLICT (gateway, name) DO NOTHING RETURNING user_id)
           INSERT INTO users (id) SELECT user_id FROM inserted""",
        [end_user.user_id, end_user.gateway, end_user.name, end_user.created_at],
    )
