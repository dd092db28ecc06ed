"""Model server errors that have a recovery path: context overflows and rejected requests."""

import re

from memorist.core.errors import ModelError, TooLarge
from memorist.core.text import replace_control_characters, sanitize_text, to_single_line

# Servers share no error code for an overflow, so their messages are matched.
_OVERFLOW_PATTERN = re.compile(
    r"context[ _](length|size|window)|prompt is too long|max_model_len|maximum model length",
    re.IGNORECASE,
)
_CONTEXT_SIZE_PATTERN = re.compile(
    r"(?:n_ctx\W+"  # llama.cpp, Ollama 0.30+
    r"|available context size \("
    r"|maximum context length is "  # OpenAI, vLLM
    r"|(?:context|model) length (?:of|is) (?:only )?"  # LM Studio, vLLM
    r"|tokens > "  # Anthropic
    r")(\d{3,9})"
)


class ContextOverflow(TooLarge):
    """The prompt exceeds the context. `context_tokens` is the server's limit, if it reports one."""

    def __init__(self, model: str, server_message: str) -> None:
        super().__init__(
            f"The text does not fit in the context of {model}. "
            "Send less, or give the agent a larger context."
        )
        match = _CONTEXT_SIZE_PATTERN.search(server_message)
        self.context_tokens = int(match[1]) if match else None


class RequestRejected(ModelError):
    """The server is reachable and returned an error, which the request's content may cause."""


class MalformedToolCall(ModelError):
    """The model generated a tool call that can't be parsed."""

    def __init__(self, model: str) -> None:
        super().__init__(f"The model {model} wrote a broken tool call. Try again.")


def is_overflow_message(server_message: str) -> bool:
    return bool(_OVERFLOW_PATTERN.search(server_message))


def sanitize_server_message(server_message: str) -> str:
    """Return one printable line of at most 200 characters."""
    return replace_control_characters(sanitize_text(to_single_line(server_message, 200)))


class TruncatedResponse(ModelError):
    """The response stopped at a token limit that the user did not set."""
