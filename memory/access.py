"""Manages the server's users and API keys. A key is shown once, and only its hash is stored."""

import hashlib
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from uuid import UUID, uuid4

from memorist.core.errors import Conflict, InvalidInput, NotFound
from memorist.core.limits import validate_name
from memorist.memory.account import get_system_time
from memorist.store import keys, removed_users, users
from memorist.store.database import Connection, Database
from memorist.store.keys import ApiKey, ApiUser, KeyKind, KeyOwner

_KEY_PREFIX = "mem_"
_KEY_PATTERN = re.compile(f"{_KEY_PREFIX}[0-9a-f]{{64}}")


@dataclass(frozen=True, slots=True)
class NewKey:
    id: UUID
    user: str
    key: str


@dataclass(frozen=True, slots=True)
class User:
    name: str
    admin: bool
    keys: list[ApiKey]


async def authenticate_key(db: Database, key: str) -> KeyOwner | None:
    """Return the owner of `key`, or None. Nothing is cached, so revocation is immediate."""
    if not _KEY_PATTERN.fullmatch(key):
        return None
    async with db.connection() as conn:
        return await keys.fetch_key_owner(conn, _hash_key(key))


async def list_users(db: Database) -> list[User]:
    async with db.connection() as conn:
        users_by_name = {
            user.name: User(user.name, user.admin, []) for user in await keys.fetch_api_users(conn)
        }
        for key in await keys.fetch_keys(conn):
            if key.user_id in users_by_name:
                users_by_name[key.user_id].keys.append(key)
    return list(users_by_name.values())


async def add_user(db: Database, name: str, *, admin: bool = False) -> NewKey:
    """Create the API user `name` and return their first key. Existing memory is kept."""
    if isinstance(name, str) and not name.strip("."):  # A browser resolves such a URL segment.
        raise InvalidInput("The user name must not be empty or only dots. Choose another.")
    async with _open_locked_transaction(db, name) as conn:
        if await keys.fetch_api_users(conn, name):
            raise Conflict(f"There is already a user {name}. Give them another key instead.")
        await keys.upsert_api_user(conn, ApiUser(name, admin))
        return await _issue_key(conn, name, "first key")


async def add_key(db: Database, name: str, label: str = "", kind: KeyKind = "ordinary") -> NewKey:
    async with _open_locked_transaction(db, name) as conn:
        await _require_user(conn, name)
        return await _issue_key(conn, name, label and validate_name(label, "label"), kind=kind)


async def set_admin(
    db: Database, name: str, admin: bool, *, require_remaining_admin: bool = False
) -> None:
    async with _open_locked_transaction(db, name, require_remaining_admin) as conn:
        await _require_user(conn, name)
        await keys.upsert_api_user(conn, ApiUser(name, admin))


async def remove_user(db: Database, name: str, *, require_remaining_admin: bool = False) -> None:
    """Revoke the access of the user `name`. Their memory remains until it is erased."""
    async with _open_locked_transaction(db, name, require_remaining_admin) as conn:
        await _require_user(conn, name)
        await keys.delete_api_user(conn, name)
    # Separately, since upgrading the transaction's shared lock on the row could deadlock.
    async with db.connection() as conn:
        await removed_users.mark_removed(conn, name)


async def revoke_key(db: Database, key_id: UUID, *, require_remaining_admin: bool = False) -> None:
    async with _open_locked_transaction(db, None, require_remaining_admin) as conn:
        if not await keys.delete_key(conn, key_id):
            raise NotFound(f"There is no key {key_id}. `memorist users list` shows them.")


async def ensure_admin(db: Database, name: str, key: str | None = None) -> NewKey | None:
    """If no admin has a key, make `name` an admin and return `key` or a newly generated one."""
    async with db.connection() as conn:
        if await keys.has_admin_key(conn):
            return None
    async with _open_locked_transaction(db, name) as conn:
        if await keys.has_admin_key(conn):
            return None
        if await keys.fetch_keys(conn, name):
            # Promoting the user would give admin permissions to their existing keys.
            raise Conflict(f"No user is an admin. To make one, run `memorist users admin {name}`.")
        await keys.upsert_api_user(conn, ApiUser(name, admin=True))
        return await _issue_key(conn, name, "sign-in link", key)


@asynccontextmanager
async def _open_locked_transaction(
    db: Database, name: str | None, keep_an_admin: bool = False
) -> AsyncIterator[Connection]:
    """Lock the API users, and roll back if `require_remaining_admin` and no admin key remains."""
    async with db.transaction() as conn:
        if name is not None:
            await users.lock_user(conn, validate_name(name, "user name"))
        await keys.lock_api_users(conn)
        yield conn
        if keep_an_admin and not await keys.has_admin_key(conn):
            raise Conflict("That would leave no admin with a key. Add another admin or key first.")


async def _require_user(conn: Connection, name: str) -> None:
    if not await keys.fetch_api_users(conn, name):
        raise NotFound(f"There is no user {name}. Add them with `memorist users add`.")


async def _issue_key(
    conn: Connection, name: str, label: str, key: str | None = None, kind: KeyKind = "ordinary"
) -> NewKey:
    new_key = NewKey(uuid4(), name, key or _KEY_PREFIX + secrets.token_hex(32))
    await keys.insert_key(
        conn, ApiKey(new_key.id, name, label, get_system_time(), kind), _hash_key(new_key.key)
    )
    return new_key


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
