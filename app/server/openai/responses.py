"""Completions, stream chunks and errors in OpenAI's format."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, Self
from uuid import uuid4

from fastapi.sse import format_sse_event
from pydantic import BaseModel, Field
from pydantic_core import to_json

from memorist.core.events import TRUNCATED_KEY, Event, Reasoning, Reply, Retraction, Text, ToolUse
from memorist.core.types import Usage
from memorist.server.openai.tool_calls import OpenAIToolCall
from memorist.server.problems import Problem, to_problem
from memorist.tools.client import CLIENT_CALLS_KEY, ClientTools

FinishReason = Literal["stop", "length", "tool_calls"]

_ERROR_TYPES = {
    401: ("authentication_error", "invalid_api_key"),
    404: ("invalid_request_error", "not_found"),
    413: ("invalid_request_error", "request_too_large"),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAIErrorResponse(BaseModel):
    error: ErrorDetail

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        default_type = "server_error" if problem.status >= 500 else "invalid_request_error"
        error_type, code = _ERROR_TYPES.get(problem.status, (default_type, None))
        if problem.is_overflow:  # Clients react to this code by shortening their history.
            code = "context_length_exceeded"
        return cls(
            error=ErrorDetail(
                message=problem.detail, type=error_type, param=problem.param, code=code
            )
        )


class CompletionUsage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        usage = Usage(**reply.details.get("usage", {}))
        return cls(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            total_tokens=usage.total_tokens,
        )


class ReplyMessage(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str | None
    reasoning_content: str | None
    tool_calls: list[OpenAIToolCall] | None = Field(exclude_if=lambda calls: calls is None)


class Choice(BaseModel):
    index: int = 0
    message: ReplyMessage
    finish_reason: FinishReason


class _Envelope(BaseModel):
    id: str = Field(default_factory=lambda: f"chatcmpl-{uuid4().hex}")
    created: int = Field(default_factory=lambda: int(time.time()))
    model: str


class ChatCompletion(_Envelope):
    object: Literal["chat.completion"] = "chat.completion"
    choices: list[Choice]
    usage: CompletionUsage

    @classmethod
    def from_reply(cls, model: str, reply: Reply, tools: ClientTools) -> Self:
        reasoning = reply.details.get("reasoning") or None
        message = ReplyMessage(
            content=reply.text or None,
            reasoning_content=reasoning,
            tool_calls=_get_tool_calls(reply, tools) or None,
        )
        choice = Choice(message=message, finish_reason=_get_finish_reason(reply))
        return cls(model=model, choices=[choice], usage=CompletionUsage.from_reply(reply))


async def stream_chunks(
    model: str,
    first_event: Event,
    remaining_events: AsyncGenerator[Event],
    tools: ClientTools,
    *,
    include_usage: bool,
) -> AsyncGenerator[bytes]:
    """Yield a turn's events as server-sent `chat.completion.chunk` objects."""
    envelope = _Envelope(model=model).model_dump() | {"object": "chat.completion.chunk"}

    def format_chunk(finish_reason: str | None = None, **delta: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _format_data_event(envelope | {"choices": [choice]})

    event, separator, has_text = first_event, "", False
    try:
        async with aclosing(remaining_events):
            yield format_chunk(role="assistant", content="")
            while not isinstance(event, Reply):
                if isinstance(event, Text):
                    yield format_chunk(content=separator + event.text)
                    separator, has_text = "", True
                elif isinstance(event, Reasoning):
                    yield format_chunk(reasoning_content=event.text)
                elif isinstance(event, ToolUse | Retraction) and has_text:
                    separator = "\n\n"  # The protocol can't retract text.
                event = await anext(remaining_events)
    except Exception as error:  # noqa: BLE001 - the status has been sent, so this is an event
        yield _format_data_event(OpenAIErrorResponse.from_problem(to_problem(error)))
        return
    for index, call in enumerate(_get_tool_calls(event, tools)):
        yield format_chunk(tool_calls=[{"index": index, **call.model_dump()}])
    yield format_chunk(_get_finish_reason(event))
    if include_usage:
        yield _format_data_event(
            envelope | {"choices": [], "usage": CompletionUsage.from_reply(event)}
        )
    yield format_sse_event(data_str="[DONE]")


def _get_tool_calls(reply: Reply, tools: ClientTools) -> list[OpenAIToolCall]:
    return OpenAIToolCall.from_calls(reply.details.get(CLIENT_CALLS_KEY, []), tools)


def _get_finish_reason(reply: Reply) -> FinishReason:
    if reply.details.get(CLIENT_CALLS_KEY):
        return "tool_calls"
    return "length" if reply.details.get(TRUNCATED_KEY) else "stop"


def _format_data_event(value: Any) -> bytes:
    return format_sse_event(data_str=to_json(value).decode())
