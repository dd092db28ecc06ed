"""Size limits and input validation, shared by every interface."""

from typing import Any

from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.text import sanitize_text

MAX_NAME_CHARS = 256
MAX_MESSAGE_CHARS = 1_000_000
MAX_TOOL_ROUNDS = 6
MAX_ARGUMENT_NESTING = 32
MAX_SCHEMA_NESTING = 64
RECALL_TOKENS = 800
MIN_CONTEXT_TOKENS = 512
MAX_CONTEXT_TOKENS = 100_000_000


def validate_name(value: str, label: str) -> str:
    """Return a valid user, conversation or agent name. `label` names it in errors.

    The name is never normalized, since two distinct names could then collide.
    """
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"The {label} must be a non-empty string, not {value!r:.40}.")
    if len(value) > MAX_NAME_CHARS:
        raise TooLarge(f"The {label} has {len(value):,} characters; the limit is {MAX_NAME_CHARS}.")
    if sanitize_text(value) != value:
        raise InvalidInput(f"The {label} {value!r} has a NUL or lone surrogate; remove it.")
    return value


def validate_text(value: str, label: str = "message") -> str:
    """Return non-empty user text, sanitized for storage. `label` names it in errors."""
    if not isinstance(value, str):
        raise InvalidInput(f"The {label} must be a string, not {type(value).__name__}.")
    if not value.strip():
        raise InvalidInput(f"The {label} is empty; write some text.")
    if len(value) > MAX_MESSAGE_CHARS:
        raise TooLarge(
            f"The {label} has {len(value):,} characters; the limit is {MAX_MESSAGE_CHARS:,}."
        )
    return sanitize_text(value)


def exceeds_depth(value: Any, max_depth: int) -> bool:
    """Return whether a JSON value nests more than `max_depth` arrays or objects."""
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(exceeds_depth(item, max_depth - 1) for item in items)


def validate_context_tokens(tokens: int | None) -> int | None:
    """Return `tokens` if it is None or a supported context size."""
    if tokens is not None and not (
        isinstance(tokens, int) and MIN_CONTEXT_TOKENS <= tokens <= MAX_CONTEXT_TOKENS
    ):
        raise InvalidInput(
            f"The context size must be {MIN_CONTEXT_TOKENS} to {MAX_CONTEXT_TOKENS:,} tokens, "
            f"not {tokens!r}."
        )
    return tokens
