"""Recognizes, by their fixed text, the replies that are sent to a client but never stored.

A question about forgetting quotes what is then forgotten, so not even a digest of it may be kept.
"""

import string

from memorist.server.openai.history_sync import ClientMessage
from memorist.tools.forget_replies import UNSTORED_NOTICE, list_final_replies, list_question_markers

TOMBSTONE_NOTICE = (
    "That may be a forgotten message sent again, so I have not read it. "
    "If it is new, send it once more."
)

# Clients change whitespace, and the counts vary.
_VARIABLE_CHARACTERS = str.maketrans("", "", string.whitespace + string.digits)
_QUESTION_MARKERS = [text.translate(_VARIABLE_CHARACTERS) for text in list_question_markers()]
_UNSTORED_MARKER = UNSTORED_NOTICE.translate(_VARIABLE_CHARACTERS)
_FINAL_REPLIES = tuple(
    text.translate(_VARIABLE_CHARACTERS) for text in (*list_final_replies(), TOMBSTONE_NOTICE)
)


def is_forget_question(message: ClientMessage) -> bool:
    """Return whether `message` holds the question, even after other text or cut off in its list."""
    text = _get_fixed_text(message)
    return any(marker in text for marker in _QUESTION_MARKERS)


def is_unstored_reply(message: ClientMessage) -> bool:
    text = _get_fixed_text(message)
    return is_forget_question(message) or text.endswith(_FINAL_REPLIES) or _UNSTORED_MARKER in text


def _get_fixed_text(message: ClientMessage) -> str:
    return message.text.translate(_VARIABLE_CHARACTERS) if message.role == "assistant" else ""
