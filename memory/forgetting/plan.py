"""The target of a forget request, and the plan of what it deletes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self
from uuid import UUID

from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.facts import Fact
from memorist.core.limits import validate_name, validate_text
from memorist.core.types import Message
from memorist.store.measurements import Measurement

MAX_PHRASE_CHARS = 10_000
_ITEM_KEY = re.compile(r"(?:message|fact|measurement|name):\S.{0,250}")
COUNT_LABELS = [
    ("message", "messages"),
    ("fact", "facts"),
    ("measurement", "measurements"),
    ("summary", "summaries"),
    ("conversation name", "conversation names"),
]


def format_counts(counts: Sequence[int]) -> str:
    """Return a phrase such as "2 messages, 1 fact", for `counts` in the order of `COUNT_LABELS`."""
    parts = [
        f"{count} {singular if count == 1 else plural}"
        for count, (singular, plural) in zip(counts, COUNT_LABELS, strict=True)
        if count
    ]
    return ", ".join(parts) or "nothing"


@dataclass(frozen=True, slots=True)
class ForgetTarget:
    """Exactly one of a phrase, a fact's id, a message's id and a conversation's `session_id`."""

    text: str | None = None
    fact: int | None = None
    message: int | None = None
    conversation: str | None = None

    def __post_init__(self) -> None:
        fields = [self.text, self.fact, self.message, self.conversation]
        if fields.count(None) != len(fields) - 1:
            raise InvalidInput("Name one thing to forget: a phrase, fact, message or conversation.")
        if self.text is not None and len(validate_text(self.text, "phrase")) > MAX_PHRASE_CHARS:
            raise TooLarge(
                f"The phrase has {len(self.text):,} characters; the limit is {MAX_PHRASE_CHARS:,}."
            )
        if self.conversation is not None:
            validate_name(self.conversation, "conversation")


class Reason(StrEnum):
    """Why an item is in a plan. The last six are reasons for doubtful matches."""

    NAMED = "was named"
    PHRASE = "contains the phrase"
    VALUE = "repeats its value"
    ANSWER = "answers a question about it"
    SOURCE = "is the source of a removed fact"
    SAME_TURN = "belongs to a removed turn"
    REPETITION = "is a reply that repeats it"
    DERIVED = "comes from a removed message"
    JUDGED_VALUE = "repeats its value, as the model judged"
    SIMILAR = "has similar words"
    POSSIBLE_VALUE = "may repeat its value"
    POSSIBLE_ANSWER = "may answer a question about it"
    POSSIBLE_REPETITION = "is a reply that may repeat it"
    MEANING = "matches by meaning"


@dataclass(frozen=True, slots=True)
class ForgetItem:
    """One line of a preview. `key`, such as "message:12", names it in `keep` and `include`.

    `text` is an excerpt, and `match` the matching part of it, if any. For a repeated value,
    `context` is the sentence that the value comes from.
    """

    key: str
    label: str
    text: str
    reason: Reason
    match: str = ""
    context: str = ""

    def format_line(self) -> str:
        match = f": {self.match}" if self.match else ""
        return f"{self.label}: {self.text} [{self.reason}{match}]"


@dataclass(frozen=True, slots=True)
class Selection:
    """The keys of the certain matches to `keep`, and of the doubtful ones to `include`."""

    keep: frozenset[str] = frozenset()
    include: frozenset[str] = frozenset()

    @classmethod
    def from_items(
        cls, keep: Iterable[ForgetItem | str] = (), include: Iterable[ForgetItem | str] = ()
    ) -> Self:
        return cls(frozenset(map(_get_key, keep)), frozenset(map(_get_key, include)))


@dataclass(frozen=True, slots=True)
class ForgetPlan:
    """The data to delete; falsy if there is none. `summaries` and `names` hold conversation ids.

    `items` describes that data, and `doubtful` the matches that stay. `notes` says what could not
    be checked.
    """

    messages: list[Message] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    summaries: list[UUID] = field(default_factory=list)
    names: list[UUID] = field(default_factory=list)
    items: list[ForgetItem] = field(default_factory=list)
    doubtful: list[ForgetItem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.items or self.summaries)

    def counts(self) -> str:
        groups = (self.messages, self.facts, self.measurements, self.summaries, self.names)
        return format_counts([len(group) for group in groups])

    def lines(self, limit: int | None = None) -> list[str]:
        """Return one line for each item to delete, truncated after `limit` lines."""
        lines = [item.format_line() for item in self.items[:limit]]
        unlisted_count = len(self.items) - len(lines)
        return [*lines, f"and {unlisted_count} more"] if unlisted_count else lines


def _get_key(item: ForgetItem | str) -> str:
    key = item.key if isinstance(item, ForgetItem) else item
    if not (isinstance(key, str) and _ITEM_KEY.fullmatch(key)):
        raise InvalidInput(
            f"{str(key)[:40]!r} is not a key. List keys from the preview, such as message:12."
        )
    return key
