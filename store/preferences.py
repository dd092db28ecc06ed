"""Queries on a user's preferences, which are columns of `users`."""

from dataclasses import dataclass
from typing import Literal

from memorist.store.database import Connection, fetch_one

WeightUnit = Literal["kg", "lb"]


@dataclass(frozen=True, slots=True)
class Preferences:
    """None means the server's time zone, or each weight in the unit that it was entered in."""

    timezone: str | None = None
    weight_unit: WeightUnit | None = None


async def fetch_preferences(conn: Connection, user_id: str) -> Preferences:
    query = "SELECT timezone, weight_unit FROM users WHERE id = %s"
    return await fetch_one(conn, Preferences, query, [user_id]) or Preferences()


async def update_preferences(
    conn: Connection, user_id: str, changes: Preferences, *, overwrite: bool = True
) -> None:
    """Store the fields of `changes` that are not None. Without `overwrite`, only unset ones."""
    value = "coalesce(%({0})s, {0})" if overwrite else "coalesce({0}, %({0})s)"
    await conn.execute(
        f"""UPDATE users
            SET timezone = {value.format("timezone")}, weight_unit = {value.format("weight_unit")}
            WHERE id = %(user)s""",
        {"timezone": changes.timezone, "weight_unit": changes.weight_unit, "user": user_id},
    )
