"""Finds the dates that a text names, such as "last Friday" or "le 3 mai", with dateparser.

dateparser's own search is slow, and reads ordinary words as dates. So only runs of one language's
date words are parsed, around a month, weekday, calendar unit or relative day of that language.
"""

import functools
import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice

from memorist.core.errors import InvalidInput
from memorist.memory.dates.vocabulary import (
    ANCHORS,
    DATEPARSER_LOCK,
    ROLLING_MARKERS,
    TOKEN,
    WEEKEND_PHRASE,
    Vocabulary,
    load_vocabularies,
)

_MAX_TOKENS = 8
_MAX_PARSES = 60
_MAX_GAP_CHARS = 2
_MIN_UNAMBIGUOUS_CHARS = 7
_DIGIT = re.compile("[0-9]")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}")
_NUMERIC_DATE = re.compile(
    r"(?<![\d.,/-])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d)(?!\d)",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Period:
    """The days from `first` to `last`, named by `text[start:end]`. Weeks start on Monday."""

    first: date
    last: date
    start: int
    end: int
    is_floating: bool = False
    """The text omits the year or week ("in May", "on Friday"), so the latest was selected."""
    day: date | None = None
    """The single day meant, even approximately ("two weeks ago"); None for "in May"."""
    is_relative: bool = False
    """It counts from today, and has only that meaning in the supported languages."""
    is_annual: bool = False
    """It names a month, but no year."""


def may_name_date(text: str) -> bool:
    """Return False if `text` has no period. It is quick, and does not load dateparser."""
    has_digits = bool(_DIGIT.search(text) and (_YEAR.search(text) or _NUMERIC_DATE.search(text)))
    return has_digits or not ANCHORS.isdisjoint(TOKEN.findall(text.lower()))


def find_periods(text: str, today: date) -> list[Period]:
    """Return the periods in `text`, resolved against `today`, in text order.

    An ambiguous date such as 03/04/2026 yields both interpretations, with the same offsets.
    """
    if not may_name_date(text):
        return []
    candidates = [*_find_numeric_dates(text, today), *_find_worded_dates(text, today)]
    periods: list[Period] = []
    for period in sorted(candidates, key=lambda period: (period.start, -period.end)):
        is_alternative = _NUMERIC_DATE.fullmatch(text, period.start, period.end)
        if not periods or period.start >= periods[-1].end or is_alternative:
            periods.append(period)
    return periods


def parse_period(text: str, today: date) -> Period:
    """Parse `text` as exactly one period, or raise `InvalidInput`."""
    # With nothing else in the text, "May" and "2023" are dates.
    for phrase in (text.strip(), f"in {text.strip()}"):
        periods = find_periods(phrase, today)
        if len(periods) == 1 and periods[0].end == len(phrase):
            prefix = TOKEN.findall(phrase[: periods[0].start].lower())
            vocabularies = load_vocabularies() if prefix else []
            if not prefix or any({*v.prepositions, *v.fillers} >= {*prefix} for v in vocabularies):
                return periods[0]
    raise InvalidInput(f"{text[:40]!r} is not one clear date. Write it as YYYY-MM-DD.")


def _find_numeric_dates(text: str, today: date) -> Iterator[Period]:
    for match in islice(_NUMERIC_DATE.finditer(text), _MAX_PARSES):
        orders = ["YMD"] if match[1] else ["DMY"] if match[2] == "." else ["DMY", "MDY"]
        readings = (_parse_expression(match[0], "en", today, order) for order in orders)
        for day in dict.fromkeys(reading[0] for reading in readings if reading):
            # dateparser swaps the fields of an impossible date.
            if not match[1] or day.month == int(match[0].split(match[1])[1]):
                yield Period(day, day, *match.span(), day=day)


def _find_worded_dates(text: str, today: date) -> Iterator[Period]:
    tokens = list(TOKEN.finditer(text))
    words = [token[0].lower() for token in tokens]
    has_year, remaining_parses = any(map(_YEAR.fullmatch, words)), _MAX_PARSES
    for vocabulary in load_vocabularies():
        if vocabulary.anchors.isdisjoint(words) and not has_year:
            continue
        next_index = 0
        for index, word in enumerate(words):
            if index < next_index or not (word in vocabulary.anchors or _YEAR.fullmatch(word)):
                continue
            for low, high in _list_windows(tokens, index, next_index, vocabulary):
                if not _is_date_shaped(tokens, low, high, vocabulary):
                    continue
                if (remaining_parses := remaining_parses - 1) < 0:
                    return
                if period := _build_period(text, tokens[low:high], vocabulary, today):
                    yield period
                    next_index = high
                    break


def _list_windows(
    tokens: Sequence[re.Match[str]], anchor: int, min_index: int, vocabulary: Vocabulary
) -> list[tuple[int, int]]:
    """Return the index ranges of adjacent date words that contain `anchor`, longest first."""

    def is_joined(index: int, neighbour: int) -> bool:
        word = tokens[index][0].lower()
        gap = tokens[max(index, neighbour)].start() - tokens[min(index, neighbour)].end()
        return gap <= _MAX_GAP_CHARS and (word in vocabulary.words or word.isdecimal())

    low, high = anchor, anchor + 1
    while low > max(min_index, anchor - _MAX_TOKENS) and is_joined(low - 1, low):
        low -= 1
    while high < min(len(tokens), anchor + _MAX_TOKENS) and is_joined(high, high - 1):
        high += 1
    windows = [(a, b) for a in range(low, anchor + 1) for b in range(anchor + 1, high + 1)]
    return sorted(windows, key=lambda window: window[0] - window[1])


def _is_date_shaped(
    tokens: Sequence[re.Match[str]], low: int, high: int, vocabulary: Vocabulary
) -> bool:
    """Return whether `tokens[low:high]` can be a date, and not a duration or an ordinary word."""
    words = [token[0].lower() for token in tokens[low:high]]
    if vocabulary.is_relative(words):  # But "the last week of May" doesn't count from today.
        is_qualified = high < len(tokens) and tokens[high][0].lower() in vocabulary.genitives
        return not (is_qualified and len(words) > 1 and words[-1].isascii())
    if not vocabulary.is_calendar_date(words):
        return False
    previous = tokens[low - 1][0].lower() if low else ""
    if words[0].isdecimal() and len(words) == 1:
        return previous in vocabulary.prepositions and bool(_YEAR.fullmatch(words[0]))
    # A short month name is an ordinary word in some language: "may", "mars", "ago".
    name = max((token[0] for token in tokens[low:high]), key=lambda w: (w.isalpha(), len(w)))
    if len(name) >= _MIN_UNAMBIGUOUS_CHARS or not vocabulary.weekdays.isdisjoint(words):
        return True
    if len(words) == 1:
        is_name = name.istitle() and bool(previous) and words[0] in vocabulary.full_months
        return is_name or (previous in vocabulary.prepositions and words[0] in vocabulary.months)
    return (
        not (name.isascii() and name.islower())
        or previous in vocabulary.prepositions | vocabulary.fillers
        or len(words) > 2
        or high - low == len(tokens)
        or any(map(_YEAR.fullmatch, words))
    )


def _build_period(
    text: str, tokens: Sequence[re.Match[str]], vocabulary: Vocabulary, today: date
) -> Period | None:
    start, end = tokens[0].start(), tokens[-1].end()
    words = [token[0].lower() for token in tokens]
    is_rolling = words[0] in ROLLING_MARKERS and not vocabulary.is_fixed_phrase(words)
    expression = text[tokens[is_rolling].start() : end].lower()
    is_weekend = tuple(words) == WEEKEND_PHRASE
    reading = _parse_expression(
        "last sunday" if is_weekend else expression, vocabulary.language, today
    )
    if reading is None:
        return None
    day, unit = reading[0], "weekend" if is_weekend else reading[1]
    if is_rolling:
        return Period(day, today, start, end)
    is_relative = vocabulary.is_relative(words)
    is_floating = not is_relative and not any(map(_YEAR.fullmatch, words))
    if is_floating and len(words) == 1 and unit == "day" and today - day == timedelta(7):
        day = today  # Today's own weekday.
    with suppress(ValueError, OverflowError):
        first, last = _get_calendar_range(day, unit)
        has_day = first == last or (is_relative and not vocabulary.is_fixed_phrase(words))
        is_relative &= not vocabulary.is_homograph(words)
        is_annual = is_floating and not vocabulary.months.isdisjoint(words)
        single_day = day if has_day else None
        return Period(first, last, start, end, is_floating, single_day, is_relative, is_annual)
    return None


@functools.lru_cache(maxsize=4096)
def _parse_expression(
    expression: str, language: str, today: date, date_order: str | None = None
) -> tuple[date, str] | None:
    """Return the day that `expression` names, and its unit: day, week, month or year."""
    settings = {
        "RELATIVE_BASE": datetime.combine(today, time(12)),
        "PREFER_DATES_FROM": "current_period" if date_order else "past",
        "TIMEZONE": "UTC",
        "PARSERS": ["relative-time", "absolute-time"],
        **({"DATE_ORDER": date_order} if date_order else {}),
    }
    with DATEPARSER_LOCK, suppress(ValueError, OverflowError):
        from dateparser.date import DateDataParser

        parsed = DateDataParser(languages=[language], settings=settings).get_date_data(expression)
        if parsed.date_obj:
            return parsed.date_obj.date(), parsed.period
    return None


def _get_calendar_range(day: date, unit: str) -> tuple[date, date]:
    if unit == "year":
        return date(day.year, 1, 1), date(day.year, 12, 31)
    if unit == "month":
        return day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1])
    if unit == "week":
        return day - timedelta(day.weekday()), day + timedelta(6 - day.weekday())
    return day - timedelta(unit == "weekend"), day
