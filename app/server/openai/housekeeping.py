"""Recognizes the prompts that clients send for titles, tags and the like, which nobody typed."""

import re

# Open WebUI quotes the chat in this element, whatever the wording of the template around it.
_QUOTED_CHAT = re.compile(r"<chat_history>\n(?:(?:USER|ASSISTANT|SYSTEM):\s|\s*</chat_history>)")
_STOCK_PROMPTS = re.compile(
    # Open WebUI: autocompletion, compaction, emoji, merged replies, legacy tool calls and memories.
    r"### Task:\n(?:You are an autocompletion system|Summarize the conversation history that)"
    r"|Your task is to reflect the speaker's likely facial expression"
    r"|You have been provided with a set of responses from various models"
    r"|Available Tools: \[.*\]\n\nYour task is to choose and return the correct tool"
    r"|You are Open WebUI's private memory reviewer"
    # LibreChat and Continue: titles.
    r"|.{0,200}concise, 5-word-or-less title for the conversation"
    r"|Given the following.{0,20} please reply with a title for the chat",
    re.DOTALL,
)


def is_housekeeping_prompt(system_text: str, user_text: str, *, has_history: bool) -> bool:
    """`user_text` must be without its wrapped documents, which may quote such a prompt."""
    if not has_history and _QUOTED_CHAT.search(user_text):
        return True
    return any(_STOCK_PROMPTS.match(text.lstrip()) for text in (system_text, user_text))
