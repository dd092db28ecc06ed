"""Reads the JSON records in a file, zip or directory."""

import codecs
import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from memorist.core.archives import open_archive, validate_members
from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.types import ProgressCallback
from memorist.memory.importers import json_stream
from memorist.memory.importers.entries import prefix_errors

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_NESTED_ZIPS = 100
ACCEPTED_FILES = (
    "Import the zip or the conversations.json of a ChatGPT or Claude export, a Memorist export, "
    "or messages as JSON Lines."
)

_PATTERNS = [r"conversations([-_ ]?\(?\d+\)?)?\.json", r".*\.(jsonl|ndjson)"]
# The export from OpenAI's privacy portal is a zip of zips.
_NESTED_PATTERNS = [_PATTERNS[0], r"conversations.*\.zip", _PATTERNS[1]]
_SNIFFED_BYTES = 1024


@dataclass(frozen=True, slots=True)
class _Source:
    name: str
    size: int
    open: Callable[[], IO[bytes]]


def iter_records(path: Path, progress: ProgressCallback | None = None) -> Iterator[tuple[str, Any]]:
    """Yield every JSON value under `path` with its location. `progress` counts bytes."""
    try:
        with ExitStack() as stack:
            sources = _list_sources(path, stack)
            done_bytes, total_bytes = 0, sum(source.size for source in sources)
            has_records = False
            for source in sources:
                with (
                    source.open() as binary_file,
                    io.TextIOWrapper(binary_file, encoding="utf-8-sig") as text,
                ):
                    _validate_format(source, binary_file)
                    for index, value in enumerate(json_stream.iter_json_values(text, source.name)):
                        if progress and index % 50 == 0:
                            progress(done_bytes + binary_file.tell(), total_bytes)
                        has_records = True
                        yield value
                done_bytes += source.size
            if not has_records:
                raise InvalidInput(f"{path} holds no records. {ACCEPTED_FILES}")
    except OSError as error:
        raise InvalidInput(
            f"{error.filename or path} can't be read: {error.strerror or error}. Check the path."
        ) from None


def _validate_format(source: _Source, binary_file: IO[bytes]) -> None:
    """Raise unless the file starts as JSON records do."""
    start = binary_file.read(_SNIFFED_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    binary_file.seek(0)
    if not source.size:
        raise InvalidInput(f"{source.name} is empty. {ACCEPTED_FILES}")
    if start and (not start.startswith((b"[", b"{", b"null")) or b"\0" in start[:2]):
        line = start.splitlines()[0][:30].decode(errors="replace")
        detail = f": it starts with {line!r}" if line.isascii() and line.isprintable() else ""
        raise InvalidInput(f"{source.name} is not JSON in UTF-8{detail}. {ACCEPTED_FILES}")


def _list_sources(path: Path, stack: ExitStack) -> list[_Source]:
    if path.is_dir():
        names = [str(file) for file in [*path.glob("*"), *path.glob("*/*")] if file.is_file()]
        files = map(Path, _select_history_files(path, names, _NESTED_PATTERNS))
        return [source for file in files for source in _list_sources(file, stack)]
    size = path.stat().st_size
    if not path.is_file():
        raise InvalidInput(f"{path} is a pipe or a device. Save it to a file, and import that.")
    with path.open("rb") as binary_file:
        is_zip = binary_file.read(2) == b"PK"
    if is_zip:
        return _list_archive_sources(path, stack)
    return [_Source(str(path), size, lambda: path.open("rb"))]


def _list_archive_sources(path: Path, stack: ExitStack) -> list[_Source]:
    """Return the history files in the zip `path`, or in its zips. The limits cover their sum."""
    counted_members: list[zipfile.ZipInfo] = []

    def list_members(name: Path, content: IO[bytes] | None = None) -> Iterator[_Source]:
        archive = stack.enter_context(open_archive(name, content))
        patterns = _PATTERNS if content else _NESTED_PATTERNS
        members = [*map(archive.getinfo, _select_history_files(name, archive.namelist(), patterns))]
        counted_members.extend(members)
        with prefix_errors(str(path)):
            validate_members(counted_members, path.stat().st_size, MAX_UNPACKED_BYTES)
        for member in members:
            member_name = f"{name}/{member.filename}"
            if member_name.lower().endswith(".zip"):
                # A zip needs random access. This file has no name, so even a kill leaves no copy.
                nested_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                with archive.open(member) as member_file:
                    shutil.copyfileobj(member_file, nested_file)
                yield from list_members(Path(member_name), nested_file)
            else:
                yield _Source(member_name, member.file_size, partial(archive.open, member))

    return list(list_members(path))


def _select_history_files(path: Path, names: list[str], patterns: list[str]) -> list[str]:
    """Return the `names` that match the first of `patterns` that matches any, in numeric order."""
    files = {name: PurePath(name).name for name in names if not PurePath(name).name.startswith(".")}
    for pattern in patterns:
        selected = [name for name, file in files.items() if re.fullmatch(pattern, file, re.I)]
        if pattern not in _PATTERNS and len(selected) > MAX_NESTED_ZIPS:
            raise TooLarge(f"{path} holds more than {MAX_NESTED_ZIPS} zips. Import them in parts.")
        if selected:
            return sorted(selected, key=lambda name: re.sub(r"\d+", _pad_number, name))
    raise InvalidInput(f"{path} holds no conversations.json and no .jsonl file. {ACCEPTED_FILES}")


def _pad_number(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
