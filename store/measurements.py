"""Queries on the `measurements` table: one value per user, tracker and day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.locks import acquire_transaction_lock


@dataclass(frozen=True, slots=True)
class Measurement:
    """`value` is in the tracker's unit, and `unit` is the unit that the user entered."""

    tracker: str
    day: date
    value: float
    unit: str
    turn: UUID | None = None


_SELECT = """SELECT tracker, day, value, unit, turn FROM measurements
             WHERE user_id = %s AND value IS NOT NULL"""


async def upsert_measurements(
    conn: Connection, user_id: str, measurements: Sequence[Measurement]
) -> list[Measurement]:
    """Store measurements of distinct days, and return those replaced. Requires a transaction."""
    await _lock_measurements(conn, user_id)
    trackers, days = [m.tracker for m in measurements], [m.day for m in measurements]
    replaced = await fetch_all(
        conn,
        Measurement,
        f"{_SELECT} AND (tracker, day) IN (SELECT * FROM unnest(%s::text[], %s::date[]))",
        [user_id, trackers, days],
    )
    await conn.execute(
        """INSERT INTO measurements (user_id, tracker, day, value, unit, turn)
           SELECT %s, * FROM unnest(%s::text[], %s::date[], %s::float8[], %s::text[], %s::uuid[])
           ON CONFLICT (user_id, tracker, day) DO UPDATE
           SET value = excluded.value, unit = excluded.unit, turn = excluded.turn
           WHERE measurements.value IS DISTINCT FROM excluded.value""",
        [
            user_id,
            trackers,
            days,
            [float(m.value) for m in measurements],
            [m.unit for m in measurements],
            [m.turn for m in measurements],
        ],
    )
    return replaced


async def fetch_range(
    conn: Connection,
    user_id: str,
    tracker: str,
    first_day: date,
    last_day: date,
    limit: int | None = None,
) -> list[Measurement]:
    """Return the latest `limit` measurements from `first_day` to `last_day`, oldest first."""
    newest_first = await fetch_all(
        conn,
        Measurement,
        f"{_SELECT} AND tracker = %s AND day BETWEEN %s AND %s ORDER BY day DESC LIMIT %s",
        [user_id, tracker, first_day, last_day, limit],
    )
    return newest_first[::-1]


async def delete_measurement(
    conn: Connection, user_id: str, tracker: str, day: date, turn: UUID | None = None
) -> Measurement | None:
    """Delete and return a day's measurement. Requires a transaction."""
    await _lock_measurements(conn, user_id)
    existing = await fetch_range(conn, user_id, tracker, day, day)
    key = [user_id, tracker, day]
    if existing:
        await conn.execute(
            "DELETE FROM measurements WHERE user_id = %s AND tracker = %s AND day = %s", key
        )
    if existing and turn:
        await conn.execute(
            "INSERT INTO measurements (user_id, tracker, day, turn) VALUES (%s, %s, %s, %s)",
            [*key, turn],
        )
    return existing[0] if existing else None


async def fetch_deleted_days(
    conn: Connection, user_id: str, tracker: str, turn: UUID
) -> list[date]:
    """Return the days whose measurements `turn` has deleted."""
    days: list[date] | None = await fetch_value(
        conn,
        """SELECT array_agg(day ORDER BY day) FROM measurements
           WHERE user_id = %s AND tracker = %s AND turn = %s AND value IS NULL""",
        [user_id, tracker, turn],
    )
    return days or []


async def fetch_by_turns(
    conn: Connection, user_id: str, turns: Sequence[UUID]
) -> list[Measurement]:
    """Return the measurements that `turns` stored."""
    query = f"{_SELECT} AND turn = ANY(%s) ORDER BY tracker, day"
    return await fetch_all(conn, Measurement, query, [user_id, list(turns)])


async def _lock_measurements(conn: Connection, user_id: str) -> None:
    """Serialize the user's writers, so that each reads the value that it replaces."""
    await acquire_transaction_lock(conn, f"measurements {user_id}")
