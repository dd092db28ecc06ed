"""Parses numbers with units, such as "75,5", "167lbs" and "11 st 4"."""

import functools
import re
from dataclasses import dataclass

from memorist.core.errors import InvalidInput
from memorist.memory.records.tracker import Tracker

_NUMBER = r"\d{1,3}(?:[,'’\u00a0\u202f]\d{3})+(?:\.\d+)?(?!\d)|\d{1,9}(?:[.,]\d{1,20})?"
_HALF = r"\s?(?:and\sa\shalf|½|1/2)"
MAX_RELATIVE_CHANGE = 0.25


@dataclass(frozen=True, slots=True)
class Quantity:
    number: str
    unit: str | None
    start: int
    end: int
    fraction: float = 0
    """The "and a half" or the "4 lb" after the number, in the number's unit."""

    def to_base_unit(self, tracker: Tracker, unit: str) -> float:
        """Convert from `unit` to `tracker.unit`. "68,200" takes its plausible interpretation."""
        digits = re.sub(r"[^\d.,]", "", self.number)
        is_grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?|[1-9]\d{0,2}\.\d{3}", digits)
        separator_count = len(re.findall("[.,]", digits))
        interpretations = [digits.replace(",", "" if is_grouped or separator_count > 1 else ".")]
        if is_grouped and separator_count == 1:
            interpretations.append(digits.replace(".", "").replace(",", "."))
        values = [
            (float(number) + self.fraction) * tracker.unit_sizes[unit] for number in interpretations
        ]
        return next(filter(tracker.is_plausible, values), values[0])

    def get_plausible_units(self, tracker: Tracker) -> list[str]:
        return [
            unit for unit in tracker.units if tracker.is_plausible(self.to_base_unit(tracker, unit))
        ]

    def infer_unit(self, tracker: Tracker, last_value: float | None) -> str:
        """Return the explicit unit, or the only one that fits `last_value` or the usual range."""
        if self.unit:
            return self.unit
        values = {
            unit: self.to_base_unit(tracker, unit) for unit in self.get_plausible_units(tracker)
        }
        low, high = tracker.usual or tracker.plausible
        near_units = [
            u
            for u, value in values.items()
            if last_value and abs(value / last_value - 1) < MAX_RELATIVE_CHANGE
        ]
        usual_units = (
            [] if last_value else [u for u, value in values.items() if low <= value <= high]
        )
        for units in (near_units, usual_units, list(values) or [tracker.unit]):
            if len(units) == 1:
                return units[0]
        raise InvalidInput(f"{self.number} could be {' or '.join(values)}. Which unit is it?")


def find_quantities(tracker: Tracker, text: str) -> list[Quantity]:
    return [
        _build_quantity(tracker, match)
        for match in _compile_quantity_pattern(tracker).finditer(text)
    ]


def parse_quantity(tracker: Tracker, text: str) -> Quantity | None:
    """Parse the whole of `text` as a quantity, or return None."""
    match = _compile_quantity_pattern(tracker).fullmatch(text.strip().removesuffix("."))
    return match and _build_quantity(tracker, match)


def find_units(tracker: Tracker, text: str) -> list[str]:
    """Return the units named in `text`, with or without a number."""
    words = re.findall(
        rf"(?<![^\W\d_])({_build_units_pattern(tracker)})(?![^\W_])", text, re.IGNORECASE
    )
    return list(dict.fromkeys(filter(None, map(tracker.find_unit, words))))


def _build_units_pattern(tracker: Tracker) -> str:
    names = sorted(tracker.unit_sizes, key=len, reverse=True)
    return "(?:{})s?".format("|".join(re.escape(name.removesuffix("s")) for name in names))


@functools.lru_cache(maxsize=64)
def _compile_quantity_pattern(tracker: Tracker) -> re.Pattern[str]:
    def build_unit_pattern(unit: str) -> str:
        names = [re.escape(n.removesuffix("s")) for n in tracker.unit_sizes]
        return "(?:{})s?".format("|".join(n for n in names if tracker.find_unit(n) == unit))

    any_unit = _build_units_pattern(tracker)
    # Each larger unit may be followed by a number of its own smaller one, named or not.
    compound_pattern = "|".join(
        rf"(?={build_unit_pattern(major_unit)}(?![a-z]))[a-z]+\.?\s*(?:and\s)?(\d\d?(?:[.,]\d+)?)"
        rf"(?:\s*{build_unit_pattern(subunit)}\b|(?![\w/:]|[.,]\d|\s*{any_unit}\b))"
        for major_unit, subunit in tracker.subunits.items()
    )
    unit = rf"(?=\s*(?P<unit>{any_unit})(?![a-z]))\s*(?:{compound_pattern or '(?!)'}|(?P=unit))"
    return re.compile(
        rf"(?<![\w.])(?P<number>{_NUMBER})(?!\d|[.,]\d)(?P<half>{_HALF})?(?:{unit}|(?!\w))",
        re.IGNORECASE,
    )


def _build_quantity(tracker: Tracker, match: re.Match[str]) -> Quantity:
    unit = tracker.find_unit(match["unit"]) if match["unit"] else None
    fraction = 0.5 if match["half"] else 0
    if unit and (subunit_number := next(filter(None, match.groups()[3:]), None)):
        sizes = tracker.unit_sizes
        fraction += (
            float(subunit_number.replace(",", ".")) * sizes[tracker.subunits[unit]] / sizes[unit]
        )
    return Quantity(match["number"], unit, *match.span(), fraction)
