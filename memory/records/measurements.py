"""Records, reads and deletes a user's measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from statistics import fmean, linear_regression
from uuid import UUID

from memorist.core.errors import InvalidInput
from memorist.memory.account import Account
from memorist.memory.records.tracker import WEIGHT, Tracker
from memorist.store import measurements, users
from memorist.store.measurements import Measurement

MIN_DATE = date(1900, 1, 1)


@dataclass(frozen=True, slots=True)
class RecordResult:
    measurement: Measurement
    previous: Measurement | None
    """The measurement previously stored for the day, which may have the same value."""

    @property
    def replaced(self) -> Measurement | None:
        is_unchanged = self.previous and self.previous.value == self.measurement.value
        return None if is_unchanged else self.previous

    def format_confirmation(self, tracker: Tracker) -> str:
        new, old = self.measurement, self.replaced
        suffix = f", replacing {tracker.format_value(old.value, old.unit)}" if old else ""
        return f"Recorded {tracker.format_value(new.value, new.unit)} for {new.day}{suffix}."


@dataclass(frozen=True, slots=True)
class History:
    """Measurements, oldest first. A statistic is None if there are too few for it."""

    measurements: list[Measurement]
    count: int
    mean: float | None = None
    change: float | None = None
    """The last value minus the first."""
    weekly_trend: float | None = None
    """The slope of the least-squares line, per week."""


def apply_display_unit(account: Account, tracker: Tracker) -> Tracker:
    """Return `tracker`, or for weight a copy that formats values in the user's chosen unit."""
    unit = account.preferences.weight_unit
    return replace(tracker, display_unit=unit) if unit and tracker is WEIGHT else tracker


async def record(
    account: Account,
    tracker: Tracker,
    value: float,
    day: date | None = None,
    *,
    unit: str | None = None,
) -> RecordResult:
    """Store `value` of `unit` (by default the tracker's) as the day's one value."""
    unit_name = tracker.parse_unit(unit or tracker.unit)
    day = day or account.now().date()
    measurement = Measurement(tracker.name, day, value * tracker.unit_sizes[unit_name], unit_name)
    [result] = await record_measurements(account, tracker, [measurement])
    return result


async def record_measurements(
    account: Account, tracker: Tracker, new_measurements: Sequence[Measurement]
) -> list[RecordResult]:
    """Store `new_measurements` in one transaction, keeping the last of each day."""
    today, tracker = account.now().date(), apply_display_unit(account, tracker)
    by_day = {
        validate_day(m.day, today): replace(m, value=tracker.validate_value(m.value))
        for m in new_measurements
    }
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        previous_rows = await measurements.upsert_measurements(
            conn, account.user_id, list(by_day.values())
        )
    previous = {m.day: m for m in previous_rows}
    return [RecordResult(m, previous.get(day)) for day, m in by_day.items()]


def count_outcomes(results: Sequence[RecordResult]) -> tuple[int, int, int]:
    """Return the counts of new, replaced and unchanged days."""
    new_count = sum(result.previous is None for result in results)
    replaced_count = sum(result.replaced is not None for result in results)
    return new_count, replaced_count, len(results) - new_count - replaced_count


async def history(
    account: Account,
    tracker: Tracker,
    since: date | None = None,
    until: date | None = None,
    last_n: int | None = None,
) -> History:
    """Return the measurements from `since` to `until` inclusive, or their latest `last_n`."""
    first, last = since or date.min, until or date.max
    if first > last:
        raise InvalidInput(f"The range starts on {first}, after its end on {last}. Swap them.")
    if last_n is not None and last_n < 1:
        raise InvalidInput(f"The number of measurements must be 1 or more, not {last_n}.")
    limit = last_n and min(last_n, date.max.toordinal())
    async with account.db.connection() as conn:
        rows = await measurements.fetch_range(
            conn, account.user_id, tracker.name, first, last, limit
        )
    values = [row.value for row in rows]
    if len(rows) < 2:
        return History(rows, len(rows), values[0] if rows else None)
    slope = linear_regression([row.day.toordinal() for row in rows], values).slope
    return History(rows, len(rows), fmean(values), values[-1] - values[0], 7 * slope)


async def get_latest_measurement(
    account: Account, tracker: Tracker, until: date | None = None
) -> Measurement | None:
    return next(iter((await history(account, tracker, until=until, last_n=1)).measurements), None)


async def delete_measurement(
    account: Account, tracker: Tracker, day: date, *, turn: UUID | None = None
) -> Measurement | None:
    """Delete the day's measurement and return it, or None if there was none."""
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        return await measurements.delete_measurement(conn, account.user_id, tracker.name, day, turn)


async def get_days_deleted_by_turn(account: Account, tracker: Tracker, turn: UUID) -> list[date]:
    async with account.db.connection() as conn:
        return await measurements.fetch_deleted_days(conn, account.user_id, tracker.name, turn)


def validate_day(day: date, today: date) -> date:
    if not MIN_DATE <= day <= today:
        problem = f"in the future (today is {today})" if day > today else f"before {MIN_DATE.year}"
        raise InvalidInput(f"{day} is {problem}. Give the day on which it was measured.")
    return day
