"""Selects the words that a small model is asked about alone, so that it notices a privacy request.

It overlooks "Don't store this:" beside a question, and "Forget X" after recalled text or a note.
"""

import re

from memorist.memory.recall.passages import has_question_mark
from memorist.tools.forgetting import forget, skip_storing

_LABEL = re.compile(r"([^:：\n]{4,60})(?::\s|：)")
_MAX_COMMAND_CHARS = 120
_MAX_PLAIN_PREFIX_CHARS = 50
"""The date line is all that precedes the user's text in a prompt without recall."""


def isolate_request(user_text: str, prompt_text: str) -> tuple[str, set[str]]:
    """Return the words to ask about and the tools whose call then counts, or "" for no question."""
    if label := _LABEL.match(user_text):
        return f"{label[1]}.", {skip_storing.name}
    has_recall = len(prompt_text) - len(user_text) > _MAX_PLAIN_PREFIX_CHARS
    is_command = len(user_text) <= _MAX_COMMAND_CHARS and not has_question_mark(user_text)
    return user_text if has_recall and is_command else "", {forget.name, skip_storing.name}
