"""Defines a kind of daily measurement, and the built-in weight tracker."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from memorist.core.errors import InvalidInput


@dataclass(frozen=True, eq=False)
class Tracker:
    """A kind of measurement. Pass one to `Agent(tools=[...])` to get its tools."""

    name: str
    unit: str
    """Values are stored in this unit."""
    plausible: tuple[float, float]
    """A value outside this range is refused."""
    other_units: Mapping[str, float] = field(default_factory=dict)
    """Each unit's size in `unit`. Names with the same size are aliases of the first."""
    words: tuple[str, ...] = ()
    """Words besides `name` that refer to it, such as "slept". The model reads them."""
    subunits: Mapping[str, str] = field(default_factory=dict)
    """The smaller unit that may follow a larger, as in "7 h 30 min"."""
    usual: tuple[float, float] | None = None
    """The typical range, used to infer the unit of a number without one."""
    unlike: tuple[str, ...] = ()
    """Other things that are measured in the same units. The model reads them."""
    columns: tuple[str, ...] = ()
    """Column headers besides `name` that identify it in files."""
    apple_health: str | None = None
    """Its record type in Apple Health's export."""
    display_unit: str | None = None
    """If set, every value and error is shown in this unit alone."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]{0,39}", self.name):
            raise InvalidInput(
                f"A tracker can't be named {self.name!r}. Use up to 40 lowercase letters, digits "
                "and underscores, as in blood_glucose."
            )
        if not self.plausible[0] < self.plausible[1]:
            raise InvalidInput(f"Give {self.name}'s plausible range as (lowest, highest).")
        if not all(name.strip() and size > 0 for name, size in self.unit_sizes.items()):
            raise InvalidInput(f"Each unit of {self.name} needs a name and a size above zero.")
        if unknown_units := {*self.subunits, *self.subunits.values()} - set(self.units):
            raise InvalidInput(f"Add {min(unknown_units)!r} to {self.name}'s other_units.")

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")

    @property
    def description(self) -> str:
        """How a prompt names it: the first of `words` that contains `label`, or else `label`."""
        return next((word for word in self.words if self.label in word), self.label)

    @cached_property
    def unit_sizes(self) -> dict[str, float]:
        return {self.unit: 1.0, **self.other_units}

    @cached_property
    def units(self) -> list[str]:
        """The canonical name of each distinct unit."""
        name_by_size: dict[float, str] = {}
        for name, size in self.unit_sizes.items():
            name_by_size.setdefault(size, name)
        return list(name_by_size.values())

    def find_unit(self, word: str) -> str | None:
        """Return the canonical unit for `word`, ignoring case and plural, or None."""
        stem = word.strip().lower().removesuffix(".").removesuffix("s")
        sizes = self.unit_sizes
        size = next((sizes[name] for name in sizes if name.lower().removesuffix("s") == stem), 0)
        return next((name for name in sizes if sizes[name] == size), None)

    def parse_unit(self, word: str) -> str:
        if unit := self.find_unit(word):
            return unit
        raise InvalidInput(f"{word!r} is not a unit of {self.label}. Use {', '.join(self.units)}.")

    def is_plausible(self, value: float) -> bool:
        return self.plausible[0] <= value <= self.plausible[1]

    def validate_value(self, value: float) -> float:
        if not self.is_plausible(value):
            amount, low, high = map(self.convert_for_display, (value, *self.plausible))
            unit = self.display_unit or self.unit
            raise InvalidInput(
                f"{amount:g} {unit} is not a plausible {self.label} ({low:g} to {high:g} {unit}). "
                "Check the number and its unit."
            )
        return round(value, 6)

    def convert_for_display(self, value: float) -> float:
        """Convert `value` to `display_unit`, rounded to one decimal place, if that differs."""
        if self.display_unit is None or self.display_unit == self.unit:
            return value
        return round(value / self.unit_sizes[self.display_unit], 1)

    def format_value(self, value: float, unit: str | None = None) -> str:
        """Format `value` for display, such as "75.75 kg" or "167 lb (75.75 kg)"."""
        if self.display_unit:
            return f"{round(self.convert_for_display(value), 2):.10g} {self.display_unit}"
        base_text = f"{round(value, 2):.10g} {self.unit}"
        if unit is None or unit == self.unit or unit not in self.unit_sizes:
            return base_text
        if subunit := self.subunits.get(unit):
            ratio = round(self.unit_sizes[unit] / self.unit_sizes[subunit])
            major_amount, subunit_amount = divmod(round(value / self.unit_sizes[subunit], 1), ratio)
            compound_text = (
                f"{major_amount:g} {unit} {subunit_amount:g} {subunit}"
                if major_amount
                else f"{subunit_amount:g} {subunit}"
            )
            return f"{compound_text} ({base_text})"
        amount = round(value / self.unit_sizes[unit], 1)
        return f"{amount:g} {unit} ({base_text})" if amount < 1000 else base_text


_KG_PER_POUND = 0.45359237

WEIGHT = Tracker(
    "weight",
    "kg",
    plausible=(20, 450),
    usual=(40, 200),
    other_units={
        **dict.fromkeys(["kilo", "kilogram", "kilogramme"], 1),
        **dict.fromkeys(["lb", "pound"], _KG_PER_POUND),
        **dict.fromkeys(["st", "stone"], 14 * _KG_PER_POUND),
        **dict.fromkeys(["g", "gram"], 0.001),
    },
    subunits={"st": "lb"},
    words=("body weight",),
    unlike=("lifts", "luggage"),
    columns=(
        *("bodyweight", "body mass", "mass", "wt", "gewicht", "körpergewicht", "poids", "peso"),
        *("vikt", "vægt", "vekt", "paino", "waga", "hmotnost", "вес", "体重", "體重", "체중"),
    ),
    apple_health="HKQuantityTypeIdentifierBodyMass",
)
