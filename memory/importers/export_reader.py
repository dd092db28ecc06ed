"""Parses and validates the records of a Memorist export."""

import json
import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, TypeAdapter

from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.events import ToolUse
from memorist.core.limits import exceeds_depth, validate_name, validate_text
from memorist.core.options import Options
from memorist.core.text import sanitize_json, to_single_line
from memorist.core.types import RecallReference, Usage
from memorist.memory.dates.timestamps import parse_datetime
from memorist.memory.export_format import FORMAT_VERSION, HEADER_KEY, RECORD_KINDS, EndRecord
from memorist.memory.importers.entries import prefix_errors
from memorist.memory.preferences import validate_preferences
from memorist.store.exports import (
    ExportedConversation,
    ExportedMeasurement,
    ExportedMessage,
    ExportedStatement,
)
from memorist.store.preferences import Preferences

MAX_NESTING = 100


def is_export_header(record: Any) -> bool:
    return isinstance(record, dict) and HEADER_KEY in record


def iter_export_records(records: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    """Yield the records after the header. Truncation is detected only at the end of iteration."""
    lines = iter(records)
    location, header = next(lines)
    if str(header[HEADER_KEY]) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InvalidInput(
            f"{location}: This export has format {header[HEADER_KEY]!r}, and this Memorist "
            f"reads up to format {FORMAT_VERSION}. Upgrade Memorist."
        )
    validator = _RecordValidator()
    for location, line in lines:
        if isinstance(line, InvalidInput):  # Records refer to each other, so none can be skipped.
            raise line
        with prefix_errors(location):
            record = validator.validate_record(line)
        yield record
    if not validator.has_ended:
        raise InvalidInput(f"{location}: The export is cut short here. Copy or export it again.")


class _Details(BaseModel):
    """The fields of a reply's details that later turns, forgetting and the web page read."""

    usage: Usage = Usage()
    reasoning: str = ""
    remarks: list[str] = []
    recalled: list[RecallReference] = []
    tool_calls: list[ToolUse] = []
    agent: str = ""
    handoffs: list[str] = []
    interrupts: list[Any] = []


class _RecordValidator:
    def __init__(self) -> None:
        self.has_ended = False
        self._adapters = {name: TypeAdapter(kind) for kind, name in RECORD_KINDS.items()}
        self._allowed_kinds = list(RECORD_KINDS.values())
        self._conversations: set[str] = set()
        self._last_ids = {ExportedStatement: 0, ExportedMessage: 0}
        self._max_source_id = self._record_count = 0

    def validate_record(self, line: Any) -> Any:
        kind = str(line.get("kind") if isinstance(line, dict) else None)
        _require_condition(
            kind in self._allowed_kinds,
            f"A record of kind {to_single_line(repr(kind), 40)} can't be here",
        )
        self._allowed_kinds = self._allowed_kinds[self._allowed_kinds.index(kind) :]
        if exceeds_depth(line, MAX_NESTING):
            raise TooLarge(f"The record is nested more than {MAX_NESTING} levels deep. Correct it.")
        record = self._adapters[kind].validate_python(sanitize_json(line))
        for name in line:
            if isinstance(at := getattr(record, name, None), datetime):
                _require_condition(at.tzinfo and parse_datetime(at), f"{name} has no time zone")
        if type(record) in self._last_ids:
            self._last_ids[type(record)] += 1
            _require_condition(
                record.id == self._last_ids[type(record)], "A record before this is missing"
            )
        self._validate_contents(record)
        self._record_count += 1
        return record

    def _validate_contents(self, record: Any) -> None:
        match record:
            case ExportedConversation():
                name = validate_name(record.session_id, "conversation")
                _require_condition(name not in self._conversations, "This conversation came before")
                self._conversations.add(name)
                validate_name(record.agent, "agent")
                Options.model_validate(record.options)
            case ExportedStatement():
                self._max_source_id = max(self._max_source_id, record.message_id or 0)
            case ExportedMessage():
                _require_condition(
                    record.conversation in self._conversations, "Its conversation is missing"
                )
                _require_condition(
                    not (record.forgotten and record.content), "A forgotten message has text"
                )
                if record.content.strip():
                    validate_text(record.content)
                if details := record.details:
                    known_fields = {
                        key: details[key] for key in _Details.model_fields if key in details
                    }
                    _Details.model_validate_json(
                        json.dumps(known_fields), strict=True, extra="forbid"
                    )
            case ExportedMeasurement():
                _require_condition(math.isfinite(record.value), "The value is not a number")
            case Preferences():
                validate_preferences(record)
            case EndRecord():
                _require_condition(
                    record.records == self._record_count, "Records are missing, or were added"
                )
                _require_condition(
                    self._max_source_id <= self._last_ids[ExportedMessage], "A fact has no source"
                )
                self.has_ended, self._allowed_kinds = True, []


def _require_condition(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidInput(f"{problem}. Use the export as it was written, or export it again.")
