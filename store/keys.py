"""Queries on API users (`members`) and their keys (`api_keys`)."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from memorist.store.database import Connection, fetch_all, fetch_one, fetch_value

_KEY_COLUMNS = "id, user_id, label, created_at, kind"

KeyKind = Literal["ordinary", "one_person", "gateway"]
"""How a key treats a second end user: refused, the same person, or a separate account."""


@dataclass(frozen=True, slots=True)
class ApiUser:
    """A user who is authorized to use the server."""

    name: str
    admin: bool


@dataclass(frozen=True, slots=True)
class ApiKey:
    """A key's metadata, without its digest."""

    id: UUID
    user_id: str
    label: str
    created_at: datetime
    kind: KeyKind = "ordinary"


@dataclass(frozen=True, slots=True)
class KeyOwner(ApiUser):
    """An API user, as authenticated by the key `key_id`."""

    key_id: UUID
    key_kind: KeyKind
    end_user_digest: bytes | None


async def lock_api_users(conn: Connection) -> None:
    """Serialize access changes, so that two admins can't remove each other concurrently."""
    await conn.execute("LOCK members IN SHARE ROW EXCLUSIVE MODE")


async def fetch_api_users(conn: Connection, name: str | None = None) -> list[ApiUser]:
    query = """SELECT user_id AS name, admin FROM members
               WHERE user_id = coalesce(%s, user_id) ORDER BY user_id"""
    return await fetch_all(conn, ApiUser, query, [name])


async def upsert_api_user(conn: Connection, member: ApiUser) -> None:
    await conn.execute(
        """INSERT INTO members (user_id, admin) VALUES (%s, %s)
           ON CONFLICT (user_id) DO UPDATE SET admin = excluded.admin""",
        [member.name, member.admin],
    )


async def delete_api_user(conn: Connection, name: str) -> None:
    await conn.execute("DELETE FROM members WHERE user_id = %s", [name])


async def has_admin_key(conn: Connection) -> bool:
    """Return whether any admin has a key that can sign in."""
    query = """SELECT EXISTS (SELECT FROM members JOIN api_keys USING (user_id)
                              WHERE admin AND kind <> 'gateway')"""
    return bool(await fetch_value(conn, query))


async def fetch_key_owner(conn: Connection, digest: bytes) -> KeyOwner | None:
    query = """SELECT user_id AS name, admin, id AS key_id, kind AS key_kind, end_user_digest
               FROM api_keys JOIN members USING (user_id) WHERE digest = %s"""
    return await fetch_one(conn, KeyOwner, query, [digest])


async def bind_end_user(conn: Connection, key_id: UUID, digest: bytes) -> bytes | None:
    """Set the key's `end_user_digest` unless it has one, and return the stored value."""
    query = """UPDATE api_keys SET end_user_digest = coalesce(end_user_digest, %s) WHERE id = %s
               RETURNING end_user_digest"""
    bound_digest: bytes | None = await fetch_value(conn, query, [digest, key_id])
    return bound_digest


async def fetch_keys(conn: Connection, user_id: str | None = None) -> list[ApiKey]:
    query = f"""SELECT {_KEY_COLUMNS} FROM api_keys
                WHERE user_id = coalesce(%s, user_id) ORDER BY created_at"""
    return await fetch_all(conn, ApiKey, query, [user_id])


async def insert_key(conn: Connection, key: ApiKey, digest: bytes) -> None:
    await conn.execute(
        f"INSERT INTO api_keys ({_KEY_COLUMNS}, digest) VALUES (%s, %s, %s, %s, %s, %s)",
        [key.id, key.user_id, key.label, key.created_at, key.kind, digest],
    )


async def delete_key(conn: Connection, key_id: UUID) -> bool:
    """Delete a key, and return whether it existed."""
    return (await conn.execute("DELETE FROM api_keys WHERE id = %s", [key_id])).rowcount == 1
