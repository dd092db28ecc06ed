"""Keeps a removed user's memory from passing to a new user with the same name."""

from typing import Literal

from memorist.core.errors import NotFound
from memorist.core.limits import validate_name
from memorist.core.settings import Settings
from memorist.memory.account import open_account
from memorist.memory.forgetting import erase_user
from memorist.store.database import Database, open_database
from memorist.store.removed_users import RemovedUser, fetch_removed_users

ExistingMemory = Literal["restore", "erase"]


async def list_removed_users(db: Database) -> list[RemovedUser]:
    """Return the users who have a memory but no access."""
    async with db.connection() as conn:
        return [user for user in await fetch_removed_users(conn) if user.has_memory]


async def find_removed_user(db: Database, name: str) -> RemovedUser | None:
    async with db.connection() as conn:
        return next(iter(await fetch_removed_users(conn, validate_name(name, "user name"))), None)


async def erase_removed_user(settings: Settings, name: str) -> None:
    if await find_removed_user(await open_database(settings), name) is None:
        raise NotFound(f"There is no removed user {name}. Only a removed user can be erased here.")
    await erase_user(await open_account(name, settings))


async def release_name(
    settings: Settings, name: str, choice: ExistingMemory | None, *, keep_unmarked: bool = False
) -> bool:
    """Apply `choice` to any memory under `name`. Return False if one needs a `choice`.

    `keep_unmarked` passes on a memory that has no `removed_at`, such as a terminal user's.
    """
    user = await find_removed_user(await open_database(settings), name)
    if user is None or choice == "restore":
        return True
    if choice == "erase" or (user.removed_at and not user.has_memory):
        await erase_user(await open_account(name, settings))
        return True
    return not user.has_memory or (keep_unmarked and user.removed_at is None)
