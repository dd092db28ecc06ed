"""The prompt's layout. Content that changes every turn comes last, to keep Ollama's cache valid."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from langchain_core.messages import BaseMessage, SystemMessage

from memorist.core.types import Quote
from memorist.memory.recall.rendering import render_quotes
from memorist.nodes.attachments import (
    build_prompt_message,
    format_attachments,
    get_blocks,
    is_excerpted,
)
from memorist.nodes.window import Turn, flatten_turns

REQUEST_OVERHEAD_TOKENS = 64
"""The maximum that `Prompt.to_messages` adds around the recall block and the user's text."""

NO_MEMORY_NOTE = "No earlier conversation mentions this."
WINDOW_NOTE = "Use what the user said above."
"""Told only not to guess, a small model denies knowing what the window says."""
_NO_GUESS_NOTE = "Never guess about the user: if you were not told, say that you don't know."


@dataclass(frozen=True, slots=True)
class Prompt:
    """The inputs of one model call."""

    system: str
    window: Sequence[Turn]
    current: Turn
    quotes: Sequence[Quote]
    today: date
    has_vision: bool = False
    asks_about_user: bool = False
    """The message asks what only the user's own words can answer, and memory was searched."""

    def to_messages(self) -> list[BaseMessage]:
        """Return the messages to send, with the date and `quotes` in the last user message."""
        date_line = f"[Today is {self.today:%A}, {self.today.day} {self.today:%B %Y}.]"
        # Excerpts are selected again for each message, so those of earlier turns come last too.
        blocks = [b for turn in self.window for b in get_blocks(turn.request) if is_excerpted(b)]
        blocks += get_blocks(self.current.request)
        data = "\n\n".join(filter(None, [render_quotes(self.quotes), format_attachments(blocks)]))
        request = prepend_recall(
            self.current.request.text,
            data,
            asks_about_user=self.asks_about_user,
            has_window=bool(self.window),
        )
        text = f"{date_line}\n\n{request}"
        return [
            *([SystemMessage(self.system)] if self.system else []),
            *map(self._render_window_message, flatten_turns(self.window)),
            build_prompt_message(text, blocks, has_vision=self.has_vision),
            *self.current.visible_steps,
        ]

    def _render_window_message(self, message: BaseMessage) -> BaseMessage:
        if not (blocks := get_blocks(message)):
            return message
        blocks = [block for block in blocks if not is_excerpted(block)]
        text = f"{format_attachments(blocks)}\n\n{message.text}".lstrip()
        return build_prompt_message(text, blocks, has_vision=self.has_vision)


def format_system_prompt(agent_prompt: str, profile: str, summary: str) -> str:
    summary_section = summary and f"Summary of this conversation so far:\n{summary}"
    return "\n\n".join(filter(None, [agent_prompt, profile, summary_section]))


def prepend_recall(
    user_text: str, recall_block: str, *, asks_about_user: bool = False, has_window: bool = False
) -> str:
    """Return `recall_block` and `user_text`, with a warning not to guess if `asks_about_user`."""
    note = f"{WINDOW_NOTE} {_NO_GUESS_NOTE}" if has_window else _NO_GUESS_NOTE
    if not recall_block:
        note = note if has_window else f"{NO_MEMORY_NOTE} {note}"
        return f"[{note}]\n\n{user_text}" if asks_about_user else user_text
    note = f"{note} " * asks_about_user
    # Without this instruction, a small model continues the quotes instead of replying.
    return f"{recall_block}\n\n{note}Reply only to this new message from the user:\n{user_text}"
