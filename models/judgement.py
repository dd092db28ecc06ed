"""Asks a model a closed question, and returns the probability of each answer."""

from collections.abc import Sequence
from contextlib import suppress

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, ValidationError

from memorist.core.errors import ModelError
from memorist.core.events import StreamDelta
from memorist.core.schemas import build_object_schema
from memorist.models.chat import ChatModel
from memorist.models.errors import TruncatedResponse

_MIN_CHOICE_PROBABILITY = 0.5
"""Below this total for all choices, the first token is not an answer."""
_MAX_ENUM_TOKENS = 2048
"""Includes an allowance for models that can't turn thinking off."""
_PUNCTUATION = " \n\t\"'`*.,:!"


class _EnumAnswer(BaseModel):
    answer: str


async def estimate_probability(model: ChatModel, messages: Sequence[BaseMessage]) -> float | None:
    """Return P(yes) for the yes-or-no question in `messages`, or None for an unreadable verdict."""
    probabilities = await estimate_choices(model, messages, ("yes", "no"))
    return probabilities["yes"] if probabilities else None


async def estimate_choices(
    model: ChatModel, messages: Sequence[BaseMessage], choices: Sequence[str]
) -> dict[str, float] | None:
    """Return the probability of each of `choices`, or None for an unreadable verdict.

    `choices` are lower-case words with distinct first letters, which the prompt must name. A model
    without log-probabilities answers with an enum, whose value gets the probability 1.
    """
    totals = dict.fromkeys(choices, 0.0)
    for token, probability in (await model.fetch_token_probabilities(messages)).items():
        prefix = token.strip(_PUNCTUATION).lower()
        for choice in choices:
            if prefix and choice.startswith(prefix):
                totals[choice] += probability
    total = sum(totals.values())
    if total >= _MIN_CHOICE_PROBABILITY:
        return {choice: probability / total for choice, probability in totals.items()}
    answer = await _request_enum_answer(model, messages, choices)
    return {choice: float(choice == answer) for choice in choices} if answer in choices else None


async def _request_enum_answer(
    model: ChatModel, messages: Sequence[BaseMessage], choices: Sequence[str]
) -> str:
    """Return the `answer` field, or the first word from a provider that ignores the schema."""
    deltas: list[StreamDelta] = []
    try:
        response = await model.generate_response(
            messages,
            schema=build_object_schema(answer={"type": "string", "enum": list(choices)}),
            max_tokens=_MAX_ENUM_TOKENS,
            temperature=0,
            on_delta=deltas.append,
        )
    except ModelError as error:
        if not (deltas or isinstance(error, TruncatedResponse)):  # The request itself failed.
            raise
        return ""
    text: str = response.text
    with suppress(ValidationError):
        text = _EnumAnswer.model_validate_json(text).answer
    return next(iter(text.split()), "").strip(_PUNCTUATION).lower()
