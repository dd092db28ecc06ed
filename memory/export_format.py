"""The export format: a header line, one record per line, and an end record with their count."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from memorist.store.exports import (
    ExportedConversation,
    ExportedMeasurement,
    ExportedMessage,
    ExportedStatement,
    Tombstone,
)
from memorist.store.preferences import Preferences

HEADER_KEY = "memorist_export"
FORMAT_VERSION = 2
"""Format 2 only adds to format 1, so one reader opens both."""


@dataclass(frozen=True, slots=True)
class EndRecord:
    records: int


RECORD_KINDS: dict[type[Any], str] = {
    ExportedConversation: "conversation",
    ExportedStatement: "statement",
    ExportedMessage: "message",
    ExportedMeasurement: "measurement",
    Tombstone: "deleted",
    Preferences: "preferences",
    EndRecord: "end",
}
"""The record types, in file order."""

IdMappers = Mapping[str, Callable[[str], object | None]]
"""An id mapper for each kind of recalled item. It returns None for a deleted target."""


def remap_recalled_ids(
    details: dict[str, Any] | None, id_mappers: IdMappers
) -> dict[str, Any] | None:
    """Return a reply's `details` with the ids of its recalled items mapped by `id_mappers`."""
    if not details or not details.get("recalled"):
        return details
    remapped = ((item, id_mappers[item["kind"]](item["id"])) for item in details["recalled"])
    return details | {
        "recalled": [item | {"id": str(new_id)} for item, new_id in remapped if new_id is not None]
    }
