"""Parses the measurements of one table with a known column layout."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from memorist.core.errors import InvalidInput
from memorist.core.text import to_single_line
from memorist.memory.dates.fields import DateOrder
from memorist.memory.dates.timestamps import (
    ParsedTimestamp,
    infer_date_orders,
    parse_timestamp,
)
from memorist.memory.records.columns import ColumnLayout
from memorist.memory.records.measurements import validate_day
from memorist.memory.records.quantities import Quantity, parse_quantity
from memorist.memory.records.sheets import Row
from memorist.memory.records.tracker import Tracker
from memorist.store.measurements import Measurement

_NO_VALUE = re.compile(r"[-–—?.x]*|#?n/?a|null|none|nan|0+(?:[.,]0+)?(?:\s?[a-z]+)?", re.IGNORECASE)
_SUMMARY = re.compile(r"(?:total|sum|average|avg|mean|min|max|durchschnitt)\D*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class FileOptions:
    """Options that resolve ambiguities in a file."""

    unit: str | None = None
    date_order: DateOrder | None = None
    column: str | None = None
    person: str | None = None
    skip_bad: bool = False


@dataclass(frozen=True, slots=True)
class FileContents:
    measurements: list[Measurement]
    """The last measurement of each day, oldest first."""
    superseded_count: int
    """The number of rows replaced by a later row of the same day."""
    skipped_lines: list[int]
    """The numbers of non-empty lines without a measurement."""


class _ParsedRow(NamedTuple):
    line_number: int
    timestamp_text: str
    timestamp: ParsedTimestamp
    quantity: Quantity


class TableReader:
    def __init__(
        self, tracker: Tracker, layout: ColumnLayout, now: datetime, options: FileOptions
    ) -> None:
        self.tracker, self.layout, self.now, self.options = tracker, layout, now, options
        self.skipped_lines: list[int] = []

    def read_measurements(self, rows: Iterator[Row]) -> FileContents:
        parsed_rows = list(self._parse_rows(self._select_user_rows(rows)))
        if not parsed_rows:
            return FileContents([], 0, self.skipped_lines)
        order, unit = self._resolve_date_order(parsed_rows), self._resolve_unit(parsed_rows)
        timed_measurements = []
        for parsed in parsed_rows:
            try:
                timed_measurements.append(self._build_measurement(parsed, order, unit))
            except InvalidInput as error:
                self._reject_line(parsed.line_number, str(error))
        if timed_measurements and timed_measurements[0][0] > timed_measurements[-1][0]:
            timed_measurements.reverse()  # Newest first, so the upper of two tied rows is later.
        by_day = {m.day: m for _, m in sorted(timed_measurements, key=lambda pair: pair[0])}
        return FileContents(
            list(by_day.values()), len(timed_measurements) - len(by_day), sorted(self.skipped_lines)
        )

    def _select_user_rows(self, rows: Iterator[Row]) -> list[Row]:
        """Return the rows of the first table that belong to `options.person`."""
        header, table_rows = self.layout.header, []
        title = Row(0, header).get_cell(self.layout.timestamp_indexes[0])
        for row in rows:
            if not title or row.get_cell(self.layout.timestamp_indexes[0]) != title:
                table_rows.append(row)
            elif row.get_cell(self.layout.value_index) != header[self.layout.value_index]:
                self.skipped_lines += [row.line_number, *(other.line_number for other in rows)]
        column, person = self.layout.optional_indexes.get("person"), self.options.person
        people = {row.get_cell(column).casefold() for row in table_rows} - {""}
        if person.casefold() not in people if person else len(people) > 1:
            names = to_single_line(", ".join(sorted(people)), 80) or "nobody by name"
            raise InvalidInput(f"It has rows for {names}. Say which are yours with --person.")
        other_people = people - {person.casefold()} if person else set()
        self.skipped_lines += [
            r.line_number for r in table_rows if r.get_cell(column).casefold() in other_people
        ]
        return [row for row in table_rows if row.get_cell(column).casefold() not in other_people]

    def _parse_rows(self, rows: list[Row]) -> Iterator[_ParsedRow]:
        # Some files give a date once, on a row of its own, and then only times.
        last_dated, date_heading_line = ParsedTimestamp({}), None
        for row in rows:
            cells = [row.get_cell(index) for index in self.layout.timestamp_indexes]
            timestamp_text, value = " ".join(cells).strip(), row.get_cell(self.layout.value_index)
            timestamp = parse_timestamp(timestamp_text) or parse_timestamp(cells[0])
            if timestamp and timestamp.dates:
                last_dated, date_heading_line = timestamp, None
            elif timestamp:
                timestamp = replace(timestamp, dates=last_dated.dates)
                if date_heading_line is not None and self.skipped_lines[-1:] == [date_heading_line]:
                    self.skipped_lines.pop()
            else:
                last_dated = ParsedTimestamp({})
            if problem := self._find_syntax_error(row):
                self._reject_line(row.line_number, problem)
            elif _NO_VALUE.fullmatch(value) or _SUMMARY.fullmatch(timestamp_text):
                self.skipped_lines.append(row.line_number)
                date_heading_line = (
                    row.line_number if timestamp is last_dated else date_heading_line
                )
            elif timestamp and not timestamp.dates:
                problem = f"{timestamp_text!r} is a time, with no date beside it or right above."
                self._reject_line(row.line_number, problem)
            elif not timestamp:
                problem = f"{to_single_line(timestamp_text, 40)!r} is not a date with a year."
                self._reject_line(row.line_number, problem)
            elif quantity := self._parse_row_quantity(row, value):
                yield _ParsedRow(row.line_number, timestamp_text, timestamp, quantity)
            else:
                problem = f"{to_single_line(value, 40)!r} is not a {self.tracker.label}."
                self._reject_line(row.line_number, problem)

    def _find_syntax_error(self, row: Row) -> str | None:
        """Describe a delimiter or quoting error in `row` that would silently lose data."""
        next_cell = row.get_cell(self.layout.value_index + 1)
        is_split = row.get_cell(self.layout.value_index).isdigit() and re.fullmatch(
            r"\d\d?", next_cell
        )
        header = self.layout.header
        if is_split and (len(row.cells) > len(header) or not header[self.layout.value_index + 1]):
            return "A decimal comma seems to split its value in two; put the value in quotes."
        if any(re.search(r"[\r\n]\W?\d+[-/.]\d+[-/.]\d+.{0,20}[,;\t|]", c) for c in row.cells):
            return "An unclosed quote includes the following lines."
        if len(row.cells) == 1 and re.match(r"\d+[-/.]\d+[-/.]\d+.*[,;\t|]", row.cells[0]):
            return "Its separator differs from the header's."
        return None

    def _parse_row_quantity(self, row: Row, value: str) -> Quantity | None:
        unit = row.get_cell(self.layout.optional_indexes.get("unit"))
        subunit_quantity = parse_quantity(
            self.tracker, row.get_cell(self.layout.optional_indexes.get("subunit"))
        )
        value = re.sub(r"(?<=\d) (?=\d{3}\b)", "", unicodedata.normalize("NFKC", value))
        if re.fullmatch(r"\d(?:[.,]\d+)?[eE]\+?\d\d?", value):
            value = f"{float(value.replace(',', '.')):f}"
        quantity = parse_quantity(self.tracker, value)
        if quantity and not quantity.unit and unit:
            return parse_quantity(self.tracker, f"{value} {unit}")
        if quantity and subunit_quantity and value.removesuffix(".0").isdigit():
            # Stones and pounds in two columns, unless the second is the whole weight again.
            combined = parse_quantity(
                self.tracker, f"{value} {self.layout.unit} {subunit_quantity.number}"
            )
            return combined if combined and combined.fraction < 1 else quantity
        return quantity

    def _resolve_date_order(self, parsed_rows: list[_ParsedRow]) -> DateOrder:
        if self.options.date_order:
            return self.options.date_order
        orders = infer_date_orders([parsed.timestamp for parsed in parsed_rows])
        if len(orders) == 1:
            return orders[0]
        parsed = next(e for e in parsed_rows if len({e.timestamp.dates.get(o) for o in orders}) > 1)
        raise InvalidInput(
            f"Line {parsed.line_number}: day and month can't be told apart in "
            f"{parsed.timestamp_text!r}. Add {' or '.join(f'--date-order {o}' for o in orders)}."
        )

    def _resolve_unit(self, parsed_rows: list[_ParsedRow]) -> str:
        """Return the unit for values that have no explicit one."""
        tracker, option_unit, header_unit = self.tracker, self.options.unit, self.layout.unit
        option_unit = option_unit and tracker.parse_unit(option_unit)
        if option_unit and header_unit and option_unit != header_unit:
            raise InvalidInput(
                f"Its header says {header_unit}, not {option_unit}. Leave out --unit."
            )
        unitless_rows = [parsed for parsed in parsed_rows if not parsed.quantity.unit]
        if option_unit or header_unit or not unitless_rows:
            return option_unit or header_unit or tracker.unit
        plausible_units = [parsed.quantity.get_plausible_units(tracker) for parsed in unitless_rows]
        units = [
            unit
            for unit in tracker.units
            if any(unit in row_units for row_units in plausible_units)
        ]
        if len(units) > 1:
            first = unitless_rows[0]
            raise InvalidInput(
                f"Line {first.line_number}: the unit of {first.quantity.number} can't be told. "
                f"Add {' or '.join(f'--unit {unit}' for unit in units)}."
            )
        return units[0] if units else tracker.unit

    def _build_measurement(
        self, parsed: _ParsedRow, order: DateOrder, unit: str
    ) -> tuple[datetime, Measurement]:
        if order not in parsed.timestamp.dates:
            raise InvalidInput(f"{parsed.timestamp_text!r} is not a date in the order {order}.")
        measured_at = parsed.timestamp.to_local_datetime(order, self.now.tzinfo)
        unit = parsed.quantity.unit or unit
        value = self.tracker.validate_value(parsed.quantity.to_base_unit(self.tracker, unit))
        day = validate_day(measured_at.date(), self.now.date())
        return measured_at, Measurement(self.tracker.name, day, value, unit)

    def _reject_line(self, line_number: int, problem: str) -> None:
        if not self.options.skip_bad:
            raise InvalidInput(
                f"Line {line_number}: {problem} Correct the line, or add --skip-bad."
            )
        self.skipped_lines.append(line_number)
