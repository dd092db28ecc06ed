"""Finds which of a sheet's columns hold the date, the value and its unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from memorist.core.errors import InvalidInput
from memorist.memory.dates.timestamps import parse_timestamp
from memorist.memory.records.quantities import find_units, parse_quantity
from memorist.memory.records.sheets import Row
from memorist.memory.records.tracker import Tracker

_DATE_HEADER = re.compile(r"dat[aeou]|day|time|when|fecha|tag|дата|日", re.IGNORECASE)
_UNRELATED_DATE_HEADER = re.compile("birth|geburt|goal|target|export", re.IGNORECASE)
_PERSON_HEADER = re.compile(r"user(?: ?name)?|name|person|profile|member|who", re.IGNORECASE)
_QUALIFIERS = {
    "my",
    "body",
    "in",
    "en",
    "value",
    "current",
    "actual",
    "measured",
    "daily",
    "morning",
}


@dataclass(frozen=True, slots=True)
class ColumnLayout:
    header: list[str]
    """Empty if the file has none."""
    first_data_index: int
    """The index of the first row of data."""
    timestamp_indexes: list[int]
    """The index of the date column, then of the time column if it is separate."""
    value_index: int
    unit: str | None = None
    """The unit that the header names."""
    optional_indexes: dict[str, int] = field(default_factory=dict)
    """The indexes of the "unit", "subunit" and "person" columns that exist."""


def find_columns(
    tracker: Tracker, rows: Sequence[Row], column_name: str | None
) -> ColumnLayout | None:
    """Detect the layout from a sheet's first `rows`. `column_name` selects the value column."""
    for index, row in enumerate(rows):
        value_indexes = _find_value_columns(tracker, row.cells, column_name)
        if (
            value_indexes
            and sum(map(bool, row.cells)) > 1
            and not _find_timestamp_columns([row], ())
        ):
            header, data_index = row.cells, index + 1
            next_cells = rows[data_index].cells if data_index < len(rows) else []
            if any(map(parse_timestamp, next_cells)):
                next_cells = []
            if _is_units_row(tracker, next_cells, value_indexes[0]):
                header = [
                    " ".join(cells) for cells in zip_longest(header, next_cells, fillvalue="")
                ]
                data_index += 1
            elif _find_value_columns(tracker, next_cells, column_name):
                continue  # A title, above the real header.
            if timestamp_indexes := _find_timestamp_columns(rows[data_index:], header):
                return _build_layout(tracker, header, data_index, timestamp_indexes, value_indexes)
    return None if column_name else _infer_headerless_layout(tracker, rows)


def _is_units_row(tracker: Tracker, cells: Sequence[str], value_index: int) -> bool:
    return (
        value_index < len(cells) and tracker.find_unit(cells[value_index].strip("()[]")) is not None
    )


def _find_value_columns(tracker: Tracker, header: Sequence[str], name: str | None) -> list[int]:
    if name:
        return [
            index for index, cell in enumerate(header) if cell.casefold() == name.strip().casefold()
        ]
    names = {_normalize_header(tracker, name) for name in (tracker.label, *tracker.columns)}
    labels = [_normalize_header(tracker, cell) for cell in header]
    name_matches = [index for index, label in enumerate(labels) if label in names]
    unit_matches = [
        index
        for index, cell in enumerate(header)
        if not labels[index] and find_units(tracker, cell)
    ]
    return [
        index for index in name_matches or unit_matches if not re.search(r"\d|%", header[index])
    ]


def _normalize_header(tracker: Tracker, cell: str) -> str:
    """Strip units and qualifiers: "Weight (kg)" and "body_weight_kg" both give "weight"."""
    words = _separate_words(cell).lower().split()
    return " ".join(w for w in words if w not in _QUALIFIERS and not tracker.find_unit(w))


def _separate_words(cell: str) -> str:
    cell = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", cell[:200])
    return re.sub(r"[^\w/]|_|(?<=\w{4})/|\s/", " ", cell)


def _find_timestamp_columns(rows: Sequence[Row], header: Sequence[str]) -> list[int]:
    """Return the index of the date column, then of a time-only column if there is one."""
    date_indexes: set[int] = set()
    time_indexes: set[int] = set()
    for row in rows:
        for index, cell in enumerate(row.cells[:200]):
            title = header[index] if index < len(header) else ""
            # A bare number is a date only under a date header.
            is_bare_number = re.fullmatch(r"\d+(?:\.\d+)?", cell) and not _DATE_HEADER.search(title)
            if not (is_bare_number or _UNRELATED_DATE_HEADER.search(title)) and (
                timestamp := parse_timestamp(cell)
            ):
                (date_indexes if timestamp.dates else time_indexes).add(index)
    titled_indexes = [
        index
        for index in sorted(date_indexes)
        if index < len(header) and _DATE_HEADER.search(header[index])
    ]
    return (
        [*(titled_indexes or sorted(date_indexes))[:1], *sorted(time_indexes - date_indexes)[:1]]
        if date_indexes
        else []
    )


def _infer_headerless_layout(tracker: Tracker, rows: Sequence[Row]) -> ColumnLayout | None:
    """Return a layout only if the first data row has a date and exactly one number."""
    data_index = next(
        (index for index, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), None
    )
    if data_index is None or not _find_timestamp_columns([rows[data_index]], ()):
        return None
    number_indexes = [
        index for index, cell in enumerate(rows[data_index].cells) if parse_quantity(tracker, cell)
    ]
    timestamp_indexes = _find_timestamp_columns(rows[data_index:], ())
    return (
        ColumnLayout([], data_index, timestamp_indexes, number_indexes[0])
        if len(number_indexes) == 1
        else None
    )


def _build_layout(
    tracker: Tracker,
    header: list[str],
    data_index: int,
    timestamp_indexes: list[int],
    value_indexes: list[int],
) -> ColumnLayout:
    units = {
        index: next(iter(find_units(tracker, _separate_words(header[index]))), None)
        for index in value_indexes
    }
    if len(set(units.values())) < len(value_indexes):
        names = " and ".join(f"{header[index]!r} (column {index + 1})" for index in value_indexes)
        raise InvalidInput(f"{names} could each be the {tracker.label}. Name one with --column.")
    index_by_unit = {unit: index for index, unit in units.items()}
    unit = next(u for u in (tracker.unit, *tracker.subunits, *index_by_unit) if u in index_by_unit)
    optional_indexes = {}
    for index, cell in enumerate(header):
        label = _normalize_header(tracker, cell)
        is_subunit = tracker.subunits.get(unit or "") in find_units(tracker, cell)
        if label.removeprefix(tracker.label).strip() in ("unit", "units", "einheit", "unité"):
            optional_indexes["unit"] = index
        elif _PERSON_HEADER.fullmatch(label):
            optional_indexes["person"] = index
        elif (
            index == index_by_unit[unit] + 1
            and (index in value_indexes or not label)
            and is_subunit
        ):
            optional_indexes["subunit"] = index
    return ColumnLayout(
        header, data_index, timestamp_indexes, index_by_unit[unit], unit, optional_indexes
    )
