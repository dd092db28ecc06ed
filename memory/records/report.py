"""Formats a measurement history, conclusion first so that a small model repeats it."""

from memorist.core.text import format_count
from memorist.memory.records.measurements import History
from memorist.memory.records.tracker import Tracker
from memorist.store.measurements import Measurement

_MIN_TREND_DAYS = 7


def format_change(tracker: Tracker, old: Measurement, new: Measurement) -> str:
    """Return text such as "down 0.25 kg", since small models misread signed numbers."""
    return _format_difference(tracker, new.value - old.value, new.unit)


def format_history_summary(tracker: Tracker, history: History) -> str:
    """Return the change, trend and statistics of a non-empty `history`."""
    first, last = history.measurements[0], history.measurements[-1]

    def format_row(row: Measurement) -> str:
        return f"{tracker.format_value(row.value, last.unit)} on {row.day}"

    if history.weekly_trend is None or history.mean is None:
        return f"Your {tracker.label} was {format_row(last)}. One entry shows no trend."
    day_count = (last.day - first.day).days
    caveat = " (too few days to rely on)" if day_count < _MIN_TREND_DAYS else ""
    trend = _format_difference(tracker, history.weekly_trend, last.unit)
    lowest = min(history.measurements, key=lambda row: row.value)
    highest = max(history.measurements, key=lambda row: row.value)
    extremes = (
        f" Lowest: {format_row(lowest)}. Highest: {format_row(highest)}."
        if history.count > 2
        else ""
    )
    return (
        f"Your {tracker.label} is {format_change(tracker, first, last)} in "
        f"{format_count(day_count, 'day')}, from {format_row(first)} to {format_row(last)}.\n"
        f"Weekly trend: {trend} a week{caveat}. "
        f"Count: {history.count}. Mean: {tracker.format_value(history.mean, last.unit)}.{extremes}"
    )


def _format_difference(tracker: Tracker, change: float, unit: str) -> str:
    if round(change, 2) == 0:
        return "unchanged"
    return f"{'up' if change > 0 else 'down'} {tracker.format_value(abs(change), unit)}"
