"""Reads measurements from a file by its headers and values, whichever product wrote it."""

from datetime import date, datetime
from itertools import chain, islice
from pathlib import Path

from memorist.core.errors import InvalidInput
from memorist.core.types import ProgressCallback
from memorist.memory.records.columns import find_columns
from memorist.memory.records.sheets import iter_nonempty_rows, iter_sheet_candidates
from memorist.memory.records.table import FileContents, FileOptions, TableReader
from memorist.memory.records.tracker import Tracker
from memorist.store.measurements import Measurement

MAX_HEADER_SEARCH_ROWS = 60


def read_measurement_file(
    tracker: Tracker,
    path: Path,
    now: datetime,
    options: FileOptions,
    progress: ProgressCallback = lambda done, total: None,
) -> FileContents:
    """Parse `path`. Raises `InvalidInput` for an invalid line or ambiguous unit or date order."""
    try:
        sheet_contents, max_row_count = [], 0
        for candidates in iter_sheet_candidates(tracker, path, progress):
            for sheet in candidates:
                rows = iter_nonempty_rows(sheet)
                first_rows = list(islice(rows, MAX_HEADER_SEARCH_ROWS))
                max_row_count = max(max_row_count, len(first_rows))
                if layout := find_columns(tracker, first_rows, options.column):
                    reader = TableReader(tracker, layout, now, options)
                    sheet_contents.append(
                        reader.read_measurements(chain(first_rows[layout.first_data_index :], rows))
                    )
                    break
        if not sheet_contents and max_row_count > 1:
            raise InvalidInput(
                f"It has no column of {options.column or tracker.label} beside one of full dates. "
                "Name the column with --column, or save the file as a UTF-8 CSV with the header "
                f"date,{tracker.name} ({tracker.unit})."
            )
        return _merge_sheets(tracker, sheet_contents)
    except InvalidInput as error:
        raise type(error)(f"Nothing was imported from {path.name}. {error}") from None


def _merge_sheets(tracker: Tracker, sheet_contents: list[FileContents]) -> FileContents:
    """Merge the sheets of a workbook. Raises `InvalidInput` if they conflict or are all empty."""
    by_day: dict[date, Measurement] = {}
    for measurement in (m for contents in sheet_contents for m in contents.measurements):
        if by_day.setdefault(measurement.day, measurement).value != measurement.value:
            raise InvalidInput(f"Its sheets differ on {measurement.day}. Save yours as CSV.")
    if not by_day:
        raise InvalidInput(f"It holds no {tracker.label}. Check that it is the right file.")
    return FileContents(
        [by_day[day] for day in sorted(by_day)],
        sum(contents.superseded_count for contents in sheet_contents),
        [line for contents in sheet_contents for line in contents.skipped_lines],
    )
