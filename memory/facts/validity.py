"""Computes a fact's start and end from the model's date terms, such as "ends in 2 weeks"."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

# The model's vocabulary. `calendar` would give these in the process's locale.
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_OFFSETS = {"yesterday": -1, "today": 0, "now": 0, "tonight": 0, "tomorrow": 1}
_COUNT_WORDS = "this one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905

_TERM = re.compile(r"\b(started|since|starts|from|ended|ends|until|for|duration)\b")
_ISO_DATE = re.compile(r"\b(\d{4})(?:-(\d\d)(?:-(\d\d))?)?\b")
_DURATION = re.compile(r"(?:(\w+) )?\b(day|week|month|year)s?\b")
_MONTH = re.compile(rf"\b({'|'.join(_MONTHS)})")
_DAY_OF_MONTH = re.compile(r"\b(\d\d?)(?:st|nd|rd|th)?\b")


@dataclass(frozen=True, slots=True)
class Validity:
    """`expires` is the first day on which the fact no longer holds."""

    since: date
    expires: date | None = None


def resolve_validity(terms: str, source_text: str, message_date: date) -> Validity | None:
    """Return the dates that `terms` name, or None for a future start that has no readable date."""
    since, expires = message_date, None
    _, *parts = _TERM.split(terms.lower())
    for keyword, phrase in zip(parts[::2], parts[1::2], strict=True):
        is_past = keyword in ("started", "since", "ended") or "ago" in phrase or "last" in phrase
        origin = since if keyword in ("for", "duration") else message_date
        day = _resolve_day(phrase, source_text, origin, -1 if is_past else 1)
        if keyword == "starts" and day is None:
            return None
        if day and keyword in ("ended", "ends", "until", "for", "duration"):
            expires = day if is_past or day == date.max else day + timedelta(days=1)
        elif day:
            since = day
    return Validity(min(since, expires or since), expires)


def _resolve_day(phrase: str, source_text: str, origin: date, direction: int) -> date | None:
    """Return the day that `phrase` names, counting forward (`direction` 1) or back (-1)."""
    words = re.findall(r"\w+", phrase)
    with suppress(ValueError, OverflowError):
        if duration := _DURATION.search(phrase):
            count_word = duration[1] or ""
            count = _COUNT_WORDS.index(count_word) if count_word in _COUNT_WORDS else 1
            count = int(count_word) if count_word.isdecimal() else count
            return _shift_date(origin, duration[2], direction * count)
        if day := _resolve_calendar_day(phrase, source_text, origin, direction):
            return day
    for word in words:
        if word in _DAY_OFFSETS:
            return origin + timedelta(days=_DAY_OFFSETS[word])
        if word in _WEEKDAYS:
            distance = direction * (_WEEKDAYS.index(word) - origin.weekday()) % 7
            return origin + timedelta(days=direction * distance)
    return None


def _resolve_calendar_day(
    phrase: str, source_text: str, origin: date, direction: int
) -> date | None:
    year, month, day = match.groups() if (match := _ISO_DATE.search(phrase)) else (None,) * 3
    if month_name := _MONTH.search(phrase):
        month = str(_MONTHS.index(month_name[1]) + 1)
        day = day_match[1] if (day_match := _DAY_OF_MONTH.search(phrase)) else None
    # The model doesn't know the current year, so a year counts only if the user wrote it.
    if year and year in source_text:
        return date(int(year), int(month or 1), int(day or 1))
    if not month:
        return None
    result = date(origin.year, int(month), int(day or 1))
    is_wrong_direction = direction * (result - origin).days < 0
    is_current_month = not day and result.month == origin.month
    if is_wrong_direction and not is_current_month:
        return _shift_date(result, "year", direction)
    return result


def _shift_date(origin: date, unit: str, count: int) -> date:
    shifted: date = origin + relativedelta(**{f"{unit}s": count})
    return shifted
