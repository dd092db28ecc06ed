"""Grounds a tracker call's arguments in the user's words: its number, its unit and its day."""

import asyncio
import unicodedata
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from math import isclose

from memorist.core.errors import InvalidInput
from memorist.memory.dates.periods import Period, find_periods, parse_period
from memorist.memory.records import Tracker
from memorist.memory.records.numerals import contains_number, find_spelled_integer
from memorist.memory.records.quantities import Quantity, find_quantities, find_units

_MAX_MESSAGE_CHARS = 2000
_MAX_VALUES_PER_MESSAGE = 7
_CONVERSION_TOLERANCE = 0.002
_MAX_UNNAMED_AGE = timedelta(days=7)


def validate_translation(translation: str, text: str, value: float) -> str:
    """Return `translation`, or "" if it lost the `value` that `text` has in digits.

    A small model may stop before the number, or translate the prompt's date line instead.
    """
    digits = f"{value:g}".partition(".")[0]
    is_lost = digits in text and digits not in translation and translation.strip() not in text
    return "" if is_lost else translation


async def find_stated_quantity(
    tracker: Tracker, value: float, unit: str, text: str, translation: str
) -> Quantity | None:
    """Return the quantity in `text` that the model's `value` and `unit` refer to, or None.

    `translation` is the model's English for `text`. The result has no unit if neither names it.
    """
    text, known_unit = unicodedata.normalize("NFKC", text), tracker.find_unit(unit)
    if written := _match_quantity(tracker, value, known_unit, text):
        return written if written.fraction or not value % 1 else _add_half(written, value)
    translated = _match_quantity(tracker, value, known_unit, translation)
    if translated and translated.fraction:  # The translation has a compound, such as "11 st 4".
        return translated if await is_number_stated(tracker, translated, text) else None
    if not await asyncio.to_thread(_contains_value, tracker, text, value, known_unit):
        return None
    is_unit_named = not translation or known_unit in find_units(tracker, f"{text}\n{translation}")
    return Quantity(
        f"{value:.4f}".rstrip("0").rstrip("."), known_unit if is_unit_named else None, 0, 0
    )


async def is_number_stated(tracker: Tracker, quantity: Quantity, text: str) -> bool:
    """Return whether `text` has the leading number of `quantity`, which is from its translation."""
    return await asyncio.to_thread(contains_number, text, _get_number(tracker, quantity))


async def find_misread_quantity(tracker: Tracker, text: str, translation: str) -> Quantity | None:
    """Return the number that `text` spells out beside a unit, if it has no digits.

    A small model misreads number words, above all those that name the ones before the tens.
    """
    units = find_units(tracker, f"{text}\n{translation}")
    if len(units) != 1 or len(text) > _MAX_MESSAGE_CHARS or any(map(str.isdecimal, text)):
        return None
    low, high = (bound / tracker.unit_sizes[units[0]] for bound in tracker.plausible)
    number = await asyncio.to_thread(find_spelled_integer, text, low, high)
    return None if number is None else Quantity(str(number), units[0], 0, 0)


def pair_quantities_with_days(tracker: Tracker, text: str, today: date) -> dict[date, Quantity]:
    """Return the quantities of `text` by day, if it names as many past days, in the same order."""
    quantities = [quantity for quantity in find_quantities(tracker, text) if quantity.unit]
    if not 1 < len(quantities) <= _MAX_VALUES_PER_MESSAGE:
        return {}
    periods = find_named_periods([text], today)
    days = [each.first for each in periods if each.first == each.last <= today]
    is_paired = len(periods) == len(set(days)) == len(quantities)
    return dict(zip(days, quantities, strict=True)) if is_paired else {}


def _add_half(quantity: Quantity, value: float) -> Quantity:
    """Apply a half that follows the unit in words, as in "75 kilos y medio"."""
    is_half_more = quantity.number.isdecimal() and value == int(quantity.number) + 0.5
    return replace(quantity, fraction=0.5) if is_half_more else quantity


def _match_quantity(tracker: Tracker, value: float, unit: str | None, text: str) -> Quantity | None:
    """Return the number with a unit in `text` that `value` copies, converts or starts with."""
    quantities = [quantity for quantity in find_quantities(tracker, text) if quantity.unit]
    base_value = value * tracker.unit_sizes[unit or tracker.unit]
    copied = (each for each in quantities if isclose(_get_number(tracker, each), value))
    converted = (
        each
        for each in quantities
        if (each.fraction or each.unit != unit)
        and isclose(
            each.to_base_unit(tracker, each.unit or ""), base_value, rel_tol=_CONVERSION_TOLERANCE
        )
    )
    extended = (
        each
        for each in quantities
        if (each.fraction or value % 1 == 0.5) and _get_number(tracker, each) == int(value)
    )
    return next(copied, None) or next(converted, None) or next(extended, None)


def _get_number(tracker: Tracker, quantity: Quantity) -> float:
    unit = quantity.unit or tracker.unit
    base_value = replace(quantity, fraction=0).to_base_unit(tracker, unit)
    return round(base_value / tracker.unit_sizes[unit], 6)


def _contains_value(tracker: Tracker, text: str, value: float, unit: str | None) -> bool:
    """Return whether `text` states `value`, whole or as in "75 and a half" or "81 point 2"."""
    if contains_number(text, value):
        return True
    decimals = f"{value:.2f}".partition(".")[2].rstrip("0")
    if not decimals or not contains_number(text, int(value)):
        return False
    # After a unit with a subunit, a second number is not a decimal fraction.
    return decimals == "5" or (
        unit not in tracker.subunits and contains_number(text, int(decimals))
    )


def find_named_periods(texts: list[str], today: date) -> list[Period]:
    """Return the periods of the first of `texts` that names a past one, or else any future ones."""
    future_periods: list[Period] = []
    for text in texts:
        periods = find_periods(text[:_MAX_MESSAGE_CHARS], today)
        # A future date is about something else, or a homonym: "mañana" also means "morning".
        if past_periods := [period for period in periods if period.first <= today]:
            return past_periods
        future_periods += periods
    return future_periods


def resolve_day(
    argument: str, named_periods: list[Period], today: date, *, has_several_values: bool = False
) -> date | None:
    """Return the day on which the model's `argument` and the user's words agree, or else None."""
    day = None
    with suppress(InvalidInput):
        period = parse_period(argument.strip() or "today", today)
        day = period.first if period.first == period.last else None
    if not named_periods:
        return day if day and today - day <= _MAX_UNNAMED_AGE else None
    named_days = {each.first if each.first == each.last else None for each in named_periods}
    if day and day in named_days:
        return day
    if day == today and argument:
        if all(each.first > today for each in named_periods):
            return today
        # A date may belong to another value, as in "75 kg, down from 80 kg in May".
        return today if has_several_values else None
    return named_days.pop() if len(named_days) == 1 else None
