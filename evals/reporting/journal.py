"""Appends each case's result to the output directory, so that a run can be resumed."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from memorist.core.errors import Conflict
from memorist.evals.reporting.results import CaseResult


class _JournalEntry(BaseModel):
    key: str
    result: CaseResult


def compute_fingerprint(*parts: Any) -> str:
    """Return a 32-character hash of the JSON form of `parts`."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:32]


class Journal:
    def __init__(self, output_directory: Path, *, resume: bool) -> None:
        self.output_directory = output_directory
        self._path = output_directory / "results.jsonl"
        self._results: dict[str, CaseResult] = {}
        if not self._path.exists():
            return
        if not resume:
            raise Conflict(
                f"{output_directory} contains an earlier run. Add --resume to continue it, "
                "or set --out to another directory."
            )
        for text in self._path.read_bytes().splitlines():
            try:
                entry = _JournalEntry.model_validate_json(text)
            except ValidationError:
                continue  # The line was truncated by a crash, so its case runs again.
            self._results[entry.key] = entry.result

    def prepare_path(self, name: str) -> Path:
        """Create the output directory and return the path of the file `name` in it."""
        self.output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.output_directory / name

    def get_result(self, key: str) -> CaseResult | None:
        return self._results.get(key)

    def save_result(self, key: str, result: CaseResult) -> None:
        """Store `result`. A failed one is not written to disk, so a resumed run retries it."""
        self._results[key] = result
        if not result.error:
            with self.prepare_path(self._path.name).open("a", encoding="utf-8") as file:
                # The leading newline terminates a line that a crash truncated.
                file.write("\n" + _JournalEntry(key=key, result=result).model_dump_json())
