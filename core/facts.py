"""Facts, and the statements from which they are derived."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

Origin = Literal["extracted", "remembered", "entered"]
FactStatus = Literal["current", "future", "ended", "unverified"]
Review = Literal["verified", "pending", "unverified", "rejected", "legacy"]
"""`pending` awaits classification. `unverified` comes from a model that failed its check.
`rejected` is the blank marker of an undone fact. `legacy` was classified by release 0.1.0."""

OTHER = "other"
SINGLE_VALUE_TOPICS = ("name", "age", "birthday", "location", "employer", "occupation", "diet")
MULTIPLE_VALUE_TOPICS = ("allergies", "likes", "dislikes")
TEXT_TOPICS = ("health", "preferences", "family", "pets", "hobbies", "contact", "events", OTHER)
"""A value alone says too little under these topics, so the profile shows the fact's text."""
SECRET = "secret"
TOPICS = (*SINGLE_VALUE_TOPICS, *MULTIPLE_VALUE_TOPICS, *TEXT_TOPICS, SECRET)
STANDING_TOPICS = ("diet", "allergies", "health", "preferences", "dislikes")
"""Preferences and constraints, which apply to requests that don't mention them."""
SECRET_TOPIC_PATTERN = re.compile(f"({SECRET}|password|pin|code)$")
"""Also matches the free-form topics of release 0.1.0, such as "locker code"."""


@dataclass(frozen=True, slots=True)
class Fact:
    """A fact about the user, valid from `since` to the day before `until`. Both may be future.

    `value` is its key words as the user wrote them. `message_id` is the source of `quote`, or None
    for a fact that the user entered. `message_ids` are all the messages that state it.
    """

    id: int
    text: str
    topic: str
    quote: str
    message_id: int | None
    message_ids: list[int]
    origin: Origin
    said_at: datetime
    since: date
    until: date | None
    value: str
    status: FactStatus

    @property
    def current(self) -> bool:
        return self.status == "current"


@dataclass(frozen=True, slots=True)
class FactChange:
    """A fact that a conversation stated, and the facts that it ended."""

    fact: Fact
    ended: list[Fact]


@dataclass(frozen=True, slots=True)
class Statement:
    """One assertion that the user's `topic` is `value` or, if `denied`, that it no longer is.

    Statements that say the same share a `fact_id`, which is the id of one of them. `expires` is
    the end that the user stated, and `until` the earlier of that and the start of the statement
    `ended_by`. `replaces` is the statement that the user corrected with this one. `is_compared`
    is False until the model has compared it with related facts.
    """

    origin: Origin
    said_at: datetime
    since: date
    text: str
    quote: str
    topic: str
    value: str
    denied: bool = False
    message_id: int | None = None
    turn: UUID | None = None
    replaces: int | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    traits: dict[str, Any] = field(default_factory=dict)
    restarts_profile: bool = False
    id: int = 0
    fact_id: int | None = None
    until: date | None = None
    terms: list[str] = field(default_factory=list)
    expires: date | None = None
    ended_by: int | None = None
    review: Review = "legacy"
    is_compared: bool = True
