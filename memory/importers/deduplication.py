"""Distinguishes a file's new messages from stored and forgotten ones.

A message is identified by its conversation, its id or time, its role and its text, which a
tombstone holds as a fingerprint. Equal messages are counted: the n-th is new if fewer are stored.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from uuid import UUID

from memorist.core.types import NewMessage
from memorist.memory.fingerprints import Fingerprinter
from memorist.memory.importers.entries import ParsedMessage
from memorist.store.imports import ImportedMessage, ImportOrigin


@dataclass(frozen=True, slots=True)
class IncomingMessage:
    """`occurrence` counts the equal messages in the file's conversation, from 1."""

    conversation: str
    draft: NewMessage
    origin: ImportOrigin
    has_global_id: bool
    occurrence: int


@dataclass(slots=True)
class ConversationReader:
    """Assigns times and origins to the messages of one conversation, during one import."""

    imported_at: datetime
    now: datetime
    zone: tzinfo
    _message_count: int = 0
    _last_time: datetime | None = None
    _last_timestamp: str | None = None
    _same_timestamp_count: int = 0
    # By the hash of role and text: for the current timestamp, and for messages without one.
    _timed_counts: Counter[int] = field(default_factory=Counter)
    _untimed_counts: Counter[int] = field(default_factory=Counter)

    def register_message(self, message: ParsedMessage) -> IncomingMessage:
        draft = message.to_draft(self.zone, self._last_time or self.now)
        timestamp = message.at.isoformat(timespec="seconds") if message.at else None
        if timestamp != self._last_timestamp:
            self._same_timestamp_count = 0
            self._timed_counts.clear()
        self._message_count += 1
        self._same_timestamp_count += 1
        self._last_time, self._last_timestamp = draft.at, timestamp
        # The keys are part of the stored format.
        if message.source_id:
            key, occurrence = f"id {message.source_id}", 1
        elif message.at:
            key = f"at {message.at.isoformat()} {self._same_timestamp_count}"
            occurrence = _count_occurrence(
                self._timed_counts, (message.at, draft.role, draft.content)
            )
        else:
            key = f"place {self._message_count}"
            occurrence = _count_occurrence(self._untimed_counts, (draft.role, draft.content))
        origin = ImportOrigin(self.imported_at, key, timestamp)
        return IncomingMessage(
            message.conversation, draft, origin, message.has_global_id, occurrence
        )


class DuplicateIndex:
    """The stored messages that may equal those of one batch."""

    def __init__(self, stored: Iterable[ImportedMessage], fingerprinter: Fingerprinter) -> None:
        self._fingerprinter = fingerprinter
        self._by_key: dict[tuple[UUID, str], list[ImportedMessage]] = defaultdict(list)
        self._by_text: dict[tuple[UUID, str, str, str | None], dict[int, ImportedMessage]]
        self._by_text = defaultdict(dict)
        for message in stored:
            self.add_message(message)

    def add_message(self, message: ImportedMessage) -> None:
        self._by_key[message.conversation_id, message.key].append(message)
        text = message.fingerprint if message.forgotten else message.content
        group = message.conversation_id, _get_group(message.key), message.role, text
        self._by_text[group][message.message_id] = message

    def has_id(self, conversation_id: UUID, incoming: IncomingMessage) -> bool:
        return bool(incoming.draft.source_id and self._by_key[conversation_id, incoming.origin.key])

    def find_duplicate(
        self, conversation_id: UUID, incoming: IncomingMessage
    ) -> ImportedMessage | None:
        draft, origin = incoming.draft, incoming.origin
        group = conversation_id, _get_group(origin.key), draft.role
        equal = list(self._by_text.get((*group, draft.content), {}).values())
        if len(equal) < incoming.occurrence:
            for fingerprint in self._fingerprinter.list_fingerprints(draft.content):
                equal += self._by_text.get((*group, fingerprint), {}).values()
        if draft.source_id:
            equal = [message for message in equal if _has_compatible_time(message, origin)]
        if len(equal) >= incoming.occurrence:
            return equal[incoming.occurrence - 1]
        candidates = self._by_key.get((conversation_id, origin.key), [])
        return next((each for each in candidates if self._is_same_record(each, incoming)), None)

    def _is_same_record(self, stored: ImportedMessage, incoming: IncomingMessage) -> bool:
        """Return whether the origin key alone identifies `stored`, whatever the text."""
        if incoming.has_global_id:  # Its text can differ between export versions.
            return True
        if not stored.forgotten or stored.role != incoming.draft.role:
            return False
        if not self._fingerprinter.can_verify(stored.fingerprint):
            return _has_compatible_time(stored, incoming.origin)
        return bool(incoming.draft.source_id and stored.stamp == incoming.origin.stamp is not None)


def _count_occurrence(counts: Counter[int], identity: tuple[object, ...]) -> int:
    counts[hash(identity)] += 1
    return counts[hash(identity)]


def _get_group(key: str) -> str:
    """Return the origin `key` without its position."""
    return key if key.startswith("id ") else key.rpartition(" ")[0]


def _has_compatible_time(stored: ImportedMessage, origin: ImportOrigin) -> bool:
    return not (stored.stamp and origin.stamp) or stored.stamp == origin.stamp
