"""The items that record parsers yield, and the report of an import."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from pydantic import ValidationError

from memorist.core.errors import InvalidInput
from memorist.core.text import sanitize_text, to_single_line
from memorist.core.types import NewMessage, Role

ALREADY_IMPORTED = "already imported"
FORGOTTEN = "forgotten earlier"
UNREADABLE = "unreadable records"
MAX_NAMED_RECORDS = 100


@dataclass(frozen=True, slots=True)
class ParsedMessage:
    """A message parsed from a file. `at` may be naive.

    `has_global_id` is true if `source_id` is unique across all conversations.
    """

    conversation: str
    role: Role
    content: str
    at: datetime | None = None
    name: str | None = None
    source_id: str | None = None
    has_global_id: bool = False

    def to_draft(self, zone: tzinfo, default_time: datetime) -> NewMessage:
        """Convert for storage. A naive time is in `zone`; a missing one is `default_time`."""
        at = self.at or default_time
        at = at if at.tzinfo else at.replace(tzinfo=zone)
        return NewMessage(self.role, self.content, at, self.name, self.source_id)


@dataclass(frozen=True, slots=True)
class SkippedItem:
    """Content that is not imported. `reason` is a phrase that is printed after `count`."""

    reason: str
    count: int = 1


@dataclass(slots=True)
class ImportReport:
    """The counts of imported items, and of skipped items by reason.

    `differing` counts added messages that share an id or position with a different stored one.
    `unreadable` has the location and the cause for the first unreadable records.
    `embed_error` is the error that prevented embedding, if any.
    """

    messages: int = 0
    conversations: int = 0
    facts: int = 0
    measurements: int = 0
    differing: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    embed_error: str | None = None
    unreadable: list[str] = field(default_factory=list)

    def add_skipped(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count

    def add_unreadable(self, error: InvalidInput) -> None:
        self.add_skipped(UNREADABLE)
        if len(self.unreadable) < MAX_NAMED_RECORDS:
            self.unreadable.append(sanitize_text(str(error)))


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix input errors raised in the block with `location`."""
    try:
        yield
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        field_path = to_single_line(".".join(map(str, first_error["loc"])), 200)
        raise InvalidInput(f"{location}: {field_path}: {first_error['msg']}. Correct it.") from None
    except InvalidInput as error:
        raise type(error)(f"{location}: {error}") from None
