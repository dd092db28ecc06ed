"""The events that a turn streams."""

from dataclasses import dataclass, field
from typing import Any

from memorist.core.types import RecallReference


@dataclass(frozen=True, slots=True)
class Text:
    """A chunk of the reply's text."""

    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A chunk of the model's reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class Retraction:
    """Discard the `Text` received so far: it was reasoning, or the call is being retried."""


@dataclass(frozen=True, slots=True)
class Recall:
    recalled: list[RecallReference]


@dataclass(frozen=True, slots=True)
class Pruning:
    turns: int


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Summarizing:
    """Summarization of the conversation has started, or has been scheduled."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The turn's last event.

    With `asks`, the text is a question that the next message answers with yes or no. `id` is the
    reply's message id, or None if it was not stored. `details` are as in `Message`.
    """

    text: str
    id: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    asks: bool = False

    @property
    def agent(self) -> str | None:
        """The name of the agent that replied."""
        return self.details.get("agent")

    @property
    def interrupts(self) -> list[Any]:
        """The values of the interrupts that wait for `Command(resume=...)`."""
        return list(self.details.get(INTERRUPTS_KEY, []))


StreamDelta = Text | Reasoning | Retraction
Event = StreamDelta | Recall | Pruning | ToolUse | Summarizing | Reply

INTERRUPTS_KEY = "interrupts"
"""In the details of a reply whose turn has not finished: the pending interrupts' values."""
TRUNCATED_KEY = "cut_short"
"""In `Reply.details`: the reply stopped at the `max_tokens` of the chat's `sampling`."""


def get_event_name(event: Event) -> str:
    """Return the name of `event` in HTTP and graph API streams."""
    return "tool" if isinstance(event, ToolUse) else type(event).__name__.lower()
