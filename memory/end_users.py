"""Selects the account for the end user that a client names, so that no two share a memory."""

import hashlib
import json
from collections.abc import Iterable
from uuid import uuid4

from memorist.core.errors import Forbidden, InvalidInput, NotFound
from memorist.core.limits import validate_name
from memorist.memory.account import get_system_time
from memorist.store import end_users, keys
from memorist.store.database import Database
from memorist.store.end_users import EndUser
from memorist.store.keys import KeyOwner


async def resolve_user_id(db: Database, owner: KeyOwner, identifiers: Iterable[str | None]) -> str:
    """Return the id of the account for a request that names its end user by `identifiers`."""
    if owner.key_kind == "one_person":
        return owner.name
    name = _combine_identifiers(identifiers)
    if owner.key_kind == "gateway":
        return await _ensure_account(db, owner.name, name)
    if name:
        await _bind_key(db, owner, name)
    return owner.name


async def list_end_users(db: Database) -> list[EndUser]:
    async with db.connection() as conn:
        return await end_users.fetch_end_users(conn)


async def require_end_user(db: Database, user_id: str) -> None:
    async with db.connection() as conn:
        if not await end_users.fetch_end_users(conn, validate_name(user_id, "user id")):
            raise NotFound(
                f"There is no end user {user_id}. `memorist users end-users` lists them."
            )


def _combine_identifiers(identifiers: Iterable[str | None]) -> str:
    """Return one name for the distinct `identifiers`, or "". Any one of them may be shared."""
    values = list(dict.fromkeys(value for value in identifiers if value and value.strip()))
    for value in values:
        validate_name(value, "end user's name")
    if len(values) == 1 and not values[0].startswith("["):
        return values[0]
    return json.dumps(values, ensure_ascii=False) if values else ""


async def _ensure_account(db: Database, gateway: str, name: str) -> str:
    if not name:
        raise InvalidInput(
            "A gateway key needs the end user's name. Send `user`, `safety_identifier` or the "
            "header X-OpenWebUI-User-Id; in Open WebUI, set ENABLE_FORWARD_USER_INFO_HEADERS=true."
        )
    async with db.connection() as conn:
        while not (user_id := await end_users.fetch_account_id(conn, gateway, name)):
            end_user = EndUser(f"end-user-{uuid4().hex}", gateway, name, get_system_time())
            await end_users.insert_end_user(conn, end_user)
    return user_id


async def _bind_key(db: Database, owner: KeyOwner, name: str) -> None:
    """Record `name` as the ordinary key's end user. Raise `Forbidden` if it has another."""
    digest = hashlib.sha256(owner.key_id.bytes + name.encode()).digest()
    if (bound_digest := owner.end_user_digest) is None:
        async with db.connection() as conn:
            bound_digest = await keys.bind_end_user(conn, owner.key_id, digest)
    if bound_digest != digest:
        raise Forbidden(
            "This key has one memory, and has already been used for another end user. For a "
            "separate memory for each, use a key from `memorist users key NAME --gateway`. If "
            "they are one person, use one from `memorist users key NAME --one-person`."
        )
