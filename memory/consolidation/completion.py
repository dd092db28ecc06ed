"""Calls the upkeep model, with one retry if the response is unusable."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from langchain_core.messages import BaseMessage

from memorist.core.errors import ModelError
from memorist.core.events import StreamDelta
from memorist.core.text import to_single_line
from memorist.core.tokens import MESSAGE_OVERHEAD, count_tokens
from memorist.models.chat import ChatModel, JsonSchema
from memorist.models.errors import TruncatedResponse

T = TypeVar("T")

# The retry uses a higher temperature, or a model in a repetition loop would repeat it.
_TEMPERATURES = (0, 0.6)
_THINKING_TOKENS = 4096


class UnusableAnswer(ModelError):
    """The model is reachable, but its responses were truncated or in the wrong format."""


async def complete_with_retry(
    model: ChatModel,
    prompt: Sequence[BaseMessage],
    parse: Callable[[str], T],
    max_tokens: int,
    schema: JsonSchema | None = None,
    *,
    frequency_penalty: float | None = None,
) -> T:
    """Return `parse` of the response to `prompt`. `parse` raises ValueError to reject one."""
    available_tokens = model.context_tokens - count_prompt_tokens(prompt)
    cause = ""
    # The retry also adds a token allowance for reasoning models.
    for temperature, token_limit in zip(
        _TEMPERATURES, (max_tokens, max_tokens + _THINKING_TOKENS), strict=True
    ):
        deltas: list[StreamDelta] = []
        try:
            reply = await model.generate_response(
                prompt,
                schema=schema,
                max_tokens=min(token_limit, available_tokens),
                temperature=temperature,
                frequency_penalty=frequency_penalty,
                on_delta=deltas.append,
            )
            return parse(reply.text)
        except ModelError as error:
            # Without output the request failed. But a model that may be thinking streams nothing.
            if not (deltas or isinstance(error, TruncatedResponse)):
                raise
            cause = to_single_line(str(error)).partition(". ")[0]
        except ValueError:
            cause = "It did not match the requested format"
    raise UnusableAnswer(
        f"Upkeep twice got an unusable answer from {model.name}. {cause}. "
        "Run `memorist summarize` again, or set MEMORIST_SUMMARY_MODEL to a larger model."
    )


def count_prompt_tokens(prompt: Sequence[BaseMessage]) -> int:
    return sum(count_tokens(message.text) + MESSAGE_OVERHEAD for message in prompt)
