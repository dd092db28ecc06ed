"""Reads a measurement file of any supported format as numbered rows of text."""

import csv
import io
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from itertools import starmap
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from xml.etree import ElementTree

from memorist.core.archives import open_archive, validate_members
from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.text import to_single_line
from memorist.core.types import ProgressCallback
from memorist.memory.records import workbook
from memorist.memory.records.tracker import Tracker

MAX_TABLE_BYTES = 50 * 2**20
MAX_XML_BYTES = 50 * 2**30
MAX_LINES = 2_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 1000
_CHUNK_BYTES = 2**20
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_RECORD_TAG = re.compile(rb"""<Record(?:\s+[\w:]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))*""")


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


Sheet = Iterator[Row]
"""A table, such as one sheet of a workbook."""


def iter_sheet_candidates(
    tracker: Tracker, path: Path, progress: ProgressCallback
) -> Iterator[list[Sheet]]:
    """Yield each sheet's candidate parses. Delimited text has one candidate per delimiter."""
    if path.suffix.lower() == ".zip":
        with open_archive(path) as archive:
            member = _select_member(tracker, archive)
            validate_members([member], member.compress_size, MAX_XML_BYTES)
            with archive.open(member) as file:
                suffix = PurePosixPath(member.filename).suffix
                yield from _read_sheets(tracker, file, suffix, member.file_size, progress)
    else:
        with path.open("rb") as file:
            yield from _read_sheets(tracker, file, path.suffix, path.stat().st_size, progress)


def iter_nonempty_rows(sheet: Sheet) -> Sheet:
    """Yield the non-empty rows of `sheet`, within `MAX_ROWS` and `MAX_COLUMNS`."""
    for index, row in enumerate(row for row in sheet if any(row.cells)):
        if index > MAX_ROWS:  # The header is not counted.
            raise _build_row_limit_error()
        yield (
            row if len(row.cells) <= MAX_COLUMNS else Row(row.line_number, row.cells[:MAX_COLUMNS])
        )


def _select_member(tracker: Tracker, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return Apple's export, whose name is localized, or the file named after `tracker`."""
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    matches = [n for n in names if n.lower().endswith(".xml") and not n.endswith("_cda.xml")]
    matches = (
        matches or [n for n in names if PurePosixPath(n).stem.lower() == tracker.name] or names
    )
    if len(matches) != 1:
        raise InvalidInput(f"Unpack the zip, and import the file that holds the {tracker.label}.")
    return archive.getinfo(matches[0])


def _read_sheets(
    tracker: Tracker, file: IO[bytes], suffix: str, size: int, progress: ProgressCallback
) -> Iterator[list[Sheet]]:
    suffix = suffix.lower()
    if suffix == ".xml":
        _validate_size(size, MAX_XML_BYTES)
        rows = list(
            iter_nonempty_rows(
                _read_apple_health_rows(
                    tracker, file, lambda done_bytes: progress(done_bytes, size)
                )
            )
        )
        yield [iter(rows)]
        return
    _validate_size(size, MAX_TABLE_BYTES)
    data = file.read(MAX_TABLE_BYTES + 1)
    _validate_size(len(data), MAX_TABLE_BYTES)
    if suffix in _WORKBOOK_SUFFIXES:
        yield from ([sheet] for sheet in _read_workbook(data))
        return
    if max(map(data.count, b"\r\n")) > MAX_LINES:
        raise TooLarge(f"It has more than the limit of {MAX_LINES:,} lines. Split it.")
    # Only dates and numbers are read, so a comment in another encoding does no harm.
    text = data.decode("utf-8-sig", errors="replace")
    if suffix == ".json":
        yield [_read_json_rows(text)]
    else:
        candidates = [_read_delimited_rows(text, delimiter) for delimiter in "\t;,|"]
        yield [*candidates, _read_space_separated_rows(tracker, text)]


def _validate_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"It is larger than the limit of {limit // 2**20:,} MB. Split it.")


def _build_row_limit_error() -> TooLarge:
    return TooLarge(f"It has more than the limit of {MAX_ROWS:,} rows. Split it.")


def _read_delimited_rows(text: str, delimiter: str) -> Sheet:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, [cell.strip() for cell in cells])
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"Line {line_number} can't be read: {error}. Check its quotes."
        ) from None


def _read_space_separated_rows(tracker: Tracker, text: str) -> Sheet:
    """Split at white space, with a unit in the cell before it.

    The narrowest row sets the width, and the last cell takes the rest, so "11 st 4" stays whole.
    """
    rows = []
    for line_number, line in enumerate(text.splitlines(), 1):
        cells: list[str] = []
        for word in line.split(maxsplit=MAX_COLUMNS):
            if cells and tracker.find_unit(word.strip("()[]")):
                cells[-1] += f" {word}"
            else:
                cells.append(word)
        if cells:
            rows.append(Row(line_number, cells))
        if len(rows) > MAX_ROWS + 1:
            raise _build_row_limit_error()
    last_index = min((len(row.cells) for row in rows if len(row.cells) > 1), default=1) - 1
    for line_number, cells in rows:
        yield Row(line_number, [*cells[:last_index], " ".join(cells[last_index:])])


def _read_workbook(data: bytes) -> list[Sheet]:
    command = [sys.executable, "-P", workbook.__file__]
    process = subprocess.run(command, input=data, capture_output=True, check=False)
    cause = process.stderr.decode(errors="replace")
    if process.returncode == workbook.EXIT_TOO_LARGE or re.match(
        "memory|cell limit", cause, re.IGNORECASE
    ):
        raise TooLarge(
            f"Its sheets span more than the limit of {workbook.MAX_CELLS:,} cells. "
            "Delete the cells far below or beside the table, or save it as CSV."
        )
    if process.returncode:
        raise InvalidInput(
            f"The workbook can't be read: {to_single_line(cause, 120)}. Save it as CSV."
        )
    return [starmap(Row, enumerate(rows, 1)) for rows in json.loads(process.stdout)]


def _read_json_rows(text: str) -> Sheet:
    """Yield a header and a row per object of a JSON array, such as Fitbit's or `list --json`."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"It is not valid JSON: {error}.") from None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InvalidInput("A JSON file must hold one list of objects.")
    if len(items) > MAX_ROWS:
        raise _build_row_limit_error()
    keys = list(dict.fromkeys(key for item in items[:100] for key in item))[:200]
    yield Row(0, keys)
    for line_number, item in enumerate(items, 1):
        yield Row(line_number, [str(item.get(key) or "") for key in keys])


def _read_apple_health_rows(
    tracker: Tracker, file: IO[bytes], progress: Callable[[int], None]
) -> Sheet:
    """Parse only `tracker`'s records: the rest is gigabytes, and some exports have a bad DTD."""
    if not tracker.apple_health:
        raise InvalidInput(f"Set apple_health on the {tracker.name} tracker to read this export.")
    yield Row(0, ["date", tracker.label, "unit"])
    type_pattern = re.compile(re.escape(tracker.apple_health.encode()) + rb"[\"']")
    line_number, remainder, has_end_tag = 1, b"", False
    while chunk := file.read(_CHUNK_BYTES):
        text = remainder + chunk
        last_tag_offset = max(text.rfind(b"<"), 0)  # The last tag may continue in the next chunk.
        counted_offset = searched_offset = 0
        for match in type_pattern.finditer(text, 0, last_tag_offset):
            start, searched_offset = text.rfind(b"<", searched_offset, match.start()), match.end()
            if start >= counted_offset and (tag := _RECORD_TAG.match(text, start)):
                line_number, counted_offset = (
                    line_number + text.count(b"\n", counted_offset, start),
                    start,
                )
                yield _parse_apple_record(tag[0], line_number)
        line_number, remainder = (
            line_number + text.count(b"\n", counted_offset, last_tag_offset),
            text[last_tag_offset:],
        )
        has_end_tag = has_end_tag or b"</HealthData>" in text[-4096:]
        if len(remainder) > 16 * _CHUNK_BYTES:
            break
        progress(file.tell())
    if not has_end_tag:
        raise InvalidInput("It is not a whole Apple Health export.xml. Export it again.")


def _parse_apple_record(tag: bytes, line_number: int) -> Row:
    try:
        record = ElementTree.fromstring(tag + b"/>")
    except ElementTree.ParseError:
        raise InvalidInput(f"Line {line_number} is not valid XML. Export it again.") from None
    return Row(line_number, [record.get(name, "") for name in ("startDate", "value", "unit")])
