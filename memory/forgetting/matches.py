"""The certain and doubtful matches of a forget target, as preview items."""

from collections.abc import Iterable
from typing import Any

from memorist.core.text import to_single_line
from memorist.core.types import Message
from memorist.memory.forgetting.phrase import TextMatch
from memorist.memory.forgetting.plan import ForgetItem, Reason

MAX_EXCERPT_CHARS = 120
_EXCERPT_MARGIN = 40


class Matches:
    """Items by key. An item keeps its first reason, and a certain match replaces a doubtful one."""

    def __init__(self) -> None:
        self.certain: dict[str, ForgetItem] = {}
        self.doubtful: dict[str, ForgetItem] = {}

    def add_item(self, item: ForgetItem, *, is_certain: bool = True) -> None:
        if is_certain:
            self.certain.setdefault(item.key, item)
            self.doubtful.pop(item.key, None)
        elif item.key not in self.certain:
            self.doubtful.setdefault(item.key, item)

    def has_message(self, message_id: int | None) -> bool:
        return f"message:{message_id}" in self.certain

    def has_fact(self, fact_id: int | None) -> bool:
        return f"fact:{fact_id}" in self.certain


def create_item(
    key: str, label: str, text: str, reason: Reason, match: TextMatch | None = None
) -> ForgetItem:
    """Return an item whose excerpt of `text` shows `match`."""
    if match is None:
        return ForgetItem(key, label, _shorten_text(text), reason)
    start = max(match.start - _EXCERPT_MARGIN, 0) if match.end >= MAX_EXCERPT_CHARS else 0
    excerpt = _shorten_text("…" * bool(start) + text[start : start + 4 * MAX_EXCERPT_CHARS])
    return ForgetItem(key, label, excerpt, reason, _shorten_text(text[match.start : match.end]))


def create_message_item(
    message: Message, reason: Reason, match: TextMatch | None = None
) -> ForgetItem:
    """`match` has offsets into `get_full_text(message)`."""
    is_in_content = match is None or match.end <= len(message.content)
    text = message.content if is_in_content else get_full_text(message)
    label = f"{message.at:%Y-%m-%d} {message.name or message.role}"
    return create_item(f"message:{message.id}", label, text, reason, match)


def get_full_text(message: Message) -> str:
    """Return the content, the speaker's or file's name, the reasoning and the tool traffic."""
    if not (message.details or message.name):
        return message.content
    details = message.details or {}
    extras = [
        message.name,
        details.get("reasoning"),
        details.get("remarks"),
        details.get("interrupts"),
    ]
    extras += [[use["arguments"], use["result"]] for use in details.get("tool_calls", [])]
    return "\n".join([message.content, *_iter_strings(extras)])


def _shorten_text(text: str) -> str:
    return to_single_line(text[: 4 * MAX_EXCERPT_CHARS], MAX_EXCERPT_CHARS)


def _iter_strings(value: Any) -> Iterable[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return (text for item in value for text in _iter_strings(item))
    return [] if value is None else [str(value)]
