"""Validates and stores a user's time zone and weight unit."""

from dataclasses import replace
from typing import get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from memorist.core.errors import InvalidInput
from memorist.memory.account import Account
from memorist.store import preferences, users
from memorist.store.preferences import Preferences, WeightUnit


def validate_preferences(values: Preferences) -> Preferences:
    if values.weight_unit not in (None, *get_args(WeightUnit)):
        raise InvalidInput(f"{values.weight_unit!r:.40} is not a weight unit. Use kg or lb.")
    try:
        if values.timezone is not None:
            ZoneInfo(values.timezone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InvalidInput(
            f"{values.timezone!r:.40} is not a time zone. Use an IANA name, such as Europe/Lisbon."
        ) from None
    return values


async def update_preferences(account: Account, changes: Preferences) -> Account:
    """Store the fields of `changes` that are not None, and return the updated account."""
    if validate_preferences(changes) == Preferences():
        return account
    async with account.db.transaction() as conn:
        # Not `lock_user`: two transactions that upgrade its shared lock would deadlock.
        await users.ensure_user(conn, account.user_id)
        await preferences.update_preferences(conn, account.user_id, changes)
        stored = await preferences.fetch_preferences(conn, account.user_id)
    return replace(account, preferences=stored)
