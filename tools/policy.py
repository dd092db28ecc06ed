"""How the graph treats a built-in tool, and the dialogue that such a tool checks a call against."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Self

from langchain_core.messages import AnyMessage, HumanMessage

from memorist.memory.account import Account

_MAX_PREVIOUS_EXCHANGES = 3


@dataclass(frozen=True, slots=True)
class Dialogue:
    """The recent text of a conversation, without attachments or anything recalled."""

    message: str
    today: date
    previous_exchanges: tuple[tuple[str, str], ...] = ()
    """Pairs of a user message and its reply, oldest first."""

    @classmethod
    def from_messages(cls, messages: Sequence[AnyMessage], account: Account) -> Self:
        starts = [i for i, message in enumerate(messages) if isinstance(message, HumanMessage)]
        exchanges = tuple(
            (messages[start].text, messages[end - 1].text if end - start > 1 else "")
            for start, end in pairwise(starts[-_MAX_PREVIOUS_EXCHANGES - 1 :])
        )
        return cls(messages[starts[-1]].text, account.now().date(), exchanges)

    @property
    def last_reply(self) -> str:
        return self.previous_exchanges[-1][1] if self.previous_exchanges else ""


@dataclass(frozen=True, slots=True)
class WriteNotices:
    """The fixed text by which a reply reports the outcome of a tool that writes."""

    success_prefix: str
    """The start of each successful result."""
    refusal: str
    """The sentence that reports a failed call."""


@dataclass(frozen=True, slots=True)
class ToolPolicy:
    """How the graph treats a tool. The defaults apply to a caller's tools."""

    writes_memory: bool = False
    """An incognito chat omits the tool."""
    ends_turn: bool = False
    """The result is the reply, and the turn is not stored."""
    notices: WriteNotices | None = None
    """If set, the reply starts with the call's outcome. An error that ends in "?" is the reply."""
