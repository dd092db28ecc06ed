"""Parses the timestamps in imported files: table cells and message times.

dateutil parses the time and UTC offset. It is not given the date, because it silently swaps day
and month when the requested order is invalid, which would hide an ambiguous or mixed file.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, Self

from memorist.core.errors import InvalidInput
from memorist.core.text import to_single_line
from memorist.memory.dates.fields import (
    DATE_ORDERS,
    MONTH_PATTERN,
    WEEKDAYS,
    DateOrder,
    assign_date_fields,
    get_month_number,
)

_MAX_CHARS = 80
_UNIX_SECONDS = range(10**8, 10**10)  # 1973 to 2286; a smaller number is more likely a count.
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
_TIME = re.compile(
    r"(?:(?<=\d)t|\bat\s|\b)(?P<hour>\d\d?)"
    r"(?:[:h](?P<minutes>\d\d(?::\d\d(?:[.,]\d+)?)?)|(?=\s*[ap]\.?m))"
    r"\s*(?:(?P<meridiem>[ap])\.?m\b\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<offset>[+-][\d:]+)(?:\s\(\w+\))?)?"
)
_IGNORED_WORDS = {"st", "nd", "rd", "th", "of", "the", "at", "on", "年", "月", "日"}
_IGNORED_WORDS |= {*WEEKDAYS, *(day[:3] for day in WEEKDAYS), "tues", "thur", "thurs"}


@dataclass(frozen=True, slots=True)
class ParsedTimestamp:
    dates: dict[DateOrder, date]
    """The date under each order that yields a valid one. Empty for a time without a date."""
    time_of_day: time = time.min
    """Timezone-aware if the text has a UTC offset."""

    @classmethod
    def from_datetime(cls, value: datetime) -> Self:
        return cls(dict.fromkeys(DATE_ORDERS, value.date()), value.timetz())

    def to_local_datetime(self, order: DateOrder, zone: tzinfo | None) -> datetime:
        """Convert a UTC time to `zone`. Any other time is taken as already local."""
        value = datetime.combine(self.dates[order], self.time_of_day)
        if value.utcoffset() != timedelta(0):
            return value.replace(tzinfo=zone)
        return value.astimezone(zone) if _is_convertible(value) else value


def parse_timestamp(cell: str) -> ParsedTimestamp | None:
    """Parse a `cell` that is entirely a date with a year, a time, or both; else return None."""
    with suppress(ArithmeticError, ValueError):
        if re.fullmatch(r"\d{5}(?:\.\d+)?", cell):
            return ParsedTimestamp.from_datetime(_SPREADSHEET_EPOCH + timedelta(float(cell)))
        if re.fullmatch(r"\d{10}(?:\.\d+)?|\d{13}", cell):
            return _parse_unix_time(float(cell))
        return _parse_text(cell)
    return None


class AmbiguousDate(InvalidInput):
    """A date has several interpretations. That is a fault of the file's format, not of one line."""


def parse_datetime(value: Any) -> datetime | None:
    """Parse a message time: in UTC if it has an offset, naive if not, None if `value` is blank.

    Raises `InvalidInput` unless `value` has a four-digit year and exactly one interpretation.
    """
    text = value.isoformat() if isinstance(value, date) else value
    text = text.strip() if isinstance(text, str) else text
    if not text:
        return None
    error_type = InvalidInput
    with suppress(ArithmeticError, TypeError, ValueError):
        is_number = not isinstance(text, str) or re.fullmatch(r"\d{9,}(\.\d+)?", text)
        timestamp = _parse_unix_time(float(text)) if is_number else _parse_text(text)
        dates = set(timestamp.dates.values())
        if len(dates) == 1 and (is_number or re.search(r"(?<![\d.])\d{4}|\.\d{4}\b", text)):
            result = datetime.combine(dates.pop(), timestamp.time_of_day)
            if _is_convertible(result):
                return result.astimezone(UTC) if result.tzinfo else result
        elif dates:
            error_type = AmbiguousDate
    raise error_type(
        f"The time {to_single_line(repr(value), 60)} can't be read, or can be read in two ways. "
        "Write it year first, as in 2026-05-08T13:56:00+02:00."
    )


def infer_date_orders(timestamps: Sequence[ParsedTimestamp]) -> list[DateOrder]:
    """Return the orders valid for the most `timestamps`. Orders with equal dates count as one."""
    dates_by_order = {
        order: tuple(timestamp.dates[order] for timestamp in timestamps if order in timestamp.dates)
        for order in DATE_ORDERS
    }
    max_count = max(map(len, dates_by_order.values()))
    distinct_orders: dict[tuple[date, ...], DateOrder] = {}
    for order, dates in dates_by_order.items():
        if len(dates) == max_count:
            distinct_orders.setdefault(dates, order)
    spans = {order: max(dates) - min(dates) for dates, order in distinct_orders.items() if dates}
    # 13/04/26 is almost never year first, unless that order gives the file the shortest span.
    if len(spans) > 1 and "ymd" in spans and spans["ymd"] > min(spans.values()):
        del spans["ymd"]
    return list(spans)


def _is_convertible(value: datetime) -> bool:
    """Return whether `value` can be converted to any time zone without overflow."""
    return date.min.year < value.year < date.max.year


def _parse_unix_time(number: float) -> ParsedTimestamp:
    """Parse Unix time in seconds or milliseconds, or raise `ValueError`."""
    for seconds in number, number / 1000:
        if int(seconds) in _UNIX_SECONDS:
            return ParsedTimestamp.from_datetime(datetime.fromtimestamp(seconds, UTC))
    raise ValueError(number)


def _parse_text(text: str) -> ParsedTimestamp:
    """Parse a written date, time or both, or raise `ValueError`."""
    if len(text) > _MAX_CHARS:
        raise ValueError(text)
    # fromisoformat accepts any separator, so it would take the unsplit row "2026-02-01,12".
    if not re.search(r"[,;|\t]", text[:11]):
        with suppress(ValueError):
            return ParsedTimestamp.from_datetime(datetime.fromisoformat(text.upper()))
    text = text.lower()
    match = _TIME.search(text)
    date_text = text.replace(match[0], " ").strip() if match else text
    dates = _parse_dates(date_text)
    if not dates and (date_text or ":" not in text):
        raise ValueError(text)
    if not match:
        return ParsedTimestamp(dates)
    meridiem = f"{match['meridiem']}m" if match["meridiem"] and int(match["hour"]) <= 12 else ""
    # The zone name is dropped: dateutil would read GMT+2 as POSIX does, two hours behind UTC.
    offset = match["offset"] or ("+00:00" if match["utc"] else "")
    time_text = f"{match['hour']}:{match['minutes'] or '00'} {meridiem} {offset}"
    return ParsedTimestamp(dates, _parse_time(time_text))


@lru_cache(maxsize=4096)
def _parse_time(text: str) -> time:
    from dateutil.parser import parse  # Deferred to keep it out of every command's start-up.

    value: datetime = parse(text)
    offset = value.utcoffset()
    return value.time().replace(tzinfo=None if offset is None else timezone(offset))


def _parse_dates(text: str) -> dict[DateOrder, date]:
    """Return the date in lowercase `text` under each order that yields a valid one."""
    numbers = re.findall(r"\d+", re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", text))
    words = [word for word in re.findall(r"[^\W\d]+", text) if word not in _IGNORED_WORDS]
    has_month_name = len(words) == 1 and re.fullmatch(MONTH_PATTERN, words[0])
    if has_month_name:
        numbers.insert(1, str(get_month_number(words[0])))
    if len(numbers) != 3 or (words and not has_month_name):
        return {}
    dates = {}
    for order in DATE_ORDERS:
        fields = assign_date_fields(numbers, "dmy" if has_month_name else order)
        year, month, day = fields["y"], fields["m"], fields["d"]
        with suppress(ValueError):
            if len(year) in (2, 4) and len(day) <= 2:
                century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
                dates[order] = date(century + int(year), int(month), int(day))
    return dates
