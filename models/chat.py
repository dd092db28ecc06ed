"""A chat model whose responses are complete, storable and free of reasoning, or else an error."""

import math
from collections.abc import AsyncGenerator, Callable, Hashable, Sequence
from contextlib import AbstractContextManager, aclosing
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolCall
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable

from memorist.core.errors import InvalidInput, ModelError
from memorist.core.events import Retraction, StreamDelta, Text
from memorist.core.limits import MAX_ARGUMENT_NESTING, exceeds_depth
from memorist.core.text import escape_special_tokens, sanitize_text
from memorist.core.types import Usage
from memorist.models.errors import (
    ContextOverflow,
    MalformedToolCall,
    RequestRejected,
    TruncatedResponse,
)
from memorist.models.reasoning import ReasoningSplitter
from memorist.models.sampling import JsonSchema as JsonSchema
from memorist.models.sampling import Sampling

DeltaCallback = Callable[[StreamDelta], None]

_TOKEN_LIMIT_REASONS = {"length", "max_tokens", "max_output_tokens"}
_FILTER_REASONS = {"content_filter", "refusal", "safety", "recitation", "guardrail_intervened"}
_PROVIDERS_WITH_FINISH_REASON = {"openai", "anthropic"}
_THINKING_BLOCKS = "thinking_blocks"
_TOP_LOGPROBS = 10

_learned_context_tokens: dict[Hashable, int] = {}
"""The context size of each model whose server has a smaller one than was configured."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """One model call. `sampling` is the user's, and `overrides` is what Memorist's call needs."""

    messages: Sequence[BaseMessage]
    tools: Sequence[JsonSchema] = ()
    sampling: Sampling = field(default_factory=Sampling)
    overrides: Sampling = field(default_factory=Sampling)
    force_thinking: bool = False
    logprobs: bool = False

    @property
    def options(self) -> dict[str, Any]:
        return self.sampling.to_dict() | self.overrides.to_dict()


class ChatModel:
    """The provider-independent part of a model call. A subclass supplies the LangChain client."""

    supported_options = frozenset({"temperature", "top_p", "max_tokens", "stop"})
    supports_logprobs = False
    has_vision = True
    """False only if the model is known to accept no images."""
    can_select_tools = True
    """False only if the model is known to call tools at random. It gets no built-in tools."""
    misreads_requests = False
    """True only if the model is known to miss or invent requests to forget or not to store."""

    def __init__(
        self, name: str, context_tokens: int, *, native_tools: bool, cache_key: Hashable
    ) -> None:
        self.name = name
        self.native_tools = native_tools
        self._configured_context_tokens = context_tokens
        self._cache_key = cache_key
        self._sampling = Sampling()
        self._starts_thinking = False

    @property
    def context_tokens(self) -> int:
        """The configured context size, or the smaller one that an overflow revealed."""
        configured = self._configured_context_tokens
        return min(configured, _learned_context_tokens.get(self._cache_key, configured))

    @property
    def sampling(self) -> Sampling:
        """The user's options for replies."""
        return self._sampling

    def with_sampling(self, sampling: Sampling) -> Self:
        """Return a copy that applies `sampling` to its replies."""
        options = sampling.to_dict()
        if unsupported := [key for key in options.keys() - self.supported_options if options[key]]:
            raise InvalidInput(f"The model {self.name} takes no {min(unsupported)}. Leave it out.")
        model = copy(self)
        supported = {key: options[key] for key in options.keys() & self.supported_options}
        model._sampling = replace(self._sampling, **supported)
        return model

    async def generate_response(
        self,
        messages: Sequence[BaseMessage],
        *,
        tools: Sequence[JsonSchema] = (),
        schema: JsonSchema | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        frequency_penalty: float | None = None,
        keep_sampling: bool = False,
        on_delta: DeltaCallback = lambda delta: None,
    ) -> AIMessage:
        """Call the model, with one retry after a malformed tool call.

        `schema` and the sampling options bind on Ollama and OpenAI-compatible servers.
        Other providers ignore them, so describe the format in the prompt and validate the reply.
        `schema` and `max_tokens` disable the user's sampling options, unless `keep_sampling`.
        """
        # The user's stop sequences, format or token limit would corrupt an internal call.
        is_internal = not keep_sampling and (schema is not None or max_tokens is not None)
        request = ChatRequest(
            _prepare_messages(messages),
            tools,
            sampling=Sampling() if is_internal else self._sampling,
            overrides=Sampling(
                schema=schema,
                max_tokens=max_tokens,
                temperature=temperature,
                frequency_penalty=frequency_penalty,
            ),
        )
        try:
            return await self._generate(request, on_delta)
        except MalformedToolCall:
            return await self._generate(request, on_delta)

    async def fetch_token_probabilities(self, messages: Sequence[BaseMessage]) -> dict[str, float]:
        """Return the likeliest first tokens of the response, or {} if the provider reports none."""
        if not self.supports_logprobs:
            return {}
        overrides = Sampling(max_tokens=1, temperature=0)
        request = ChatRequest(_prepare_messages(messages), overrides=overrides, logprobs=True)
        client = self._bind_client(request).bind(logprobs=True, top_logprobs=_TOP_LOGPROBS)
        try:
            with self._translate_errors():
                stream = client.astream(request.messages, {"tags": ["nostream"]})
                logprobs = [chunk.response_metadata.get("logprobs") async for chunk in stream]
        except RequestRejected:
            return {}
        tokens: Any = next(filter(None, logprobs), [])
        if isinstance(tokens, dict):  # OpenAI nests the list.
            tokens = tokens.get("content") or []
        alternatives = (tokens[0].get("top_logprobs") or []) if tokens else []
        return {item["token"]: math.exp(item["logprob"]) for item in alternatives}

    def _bind_client(self, request: ChatRequest) -> Runnable[Any, Any]:
        """Return the LangChain client with the request's tools and options."""
        raise NotImplementedError

    def _translate_errors(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    async def _generate(self, request: ChatRequest, on_delta: DeltaCallback) -> AIMessage:
        """Stream one response. Before an error that is retried, retract the streamed text."""
        has_streamed_text = False

        def emit_delta(delta: StreamDelta) -> None:
            nonlocal has_streamed_text
            has_streamed_text |= isinstance(delta, Text)
            on_delta(delta)

        try:
            return await self._stream_response(request, emit_delta)
        except (ContextOverflow, MalformedToolCall) as error:
            if isinstance(error, ContextOverflow):
                self._limit_context(error.context_tokens or self._estimate_context(request))
            if has_streamed_text:
                on_delta(Retraction())
            raise

    async def _stream_response(self, request: ChatRequest, on_delta: DeltaCallback) -> AIMessage:
        is_constrained = "schema" in request.options
        splitter = ReasoningSplitter(buffer_text=self._starts_thinking and not is_constrained)
        chunks: list[AIMessageChunk] = []
        with self._translate_errors():
            # Raw tokens stay out of the graph's stream; the caller emits the sanitized ones.
            stream = self._bind_client(request).astream(request.messages, {"tags": ["nostream"]})
            async with aclosing(cast(AsyncGenerator[AIMessageChunk], stream)):
                async for chunk in stream:
                    chunks.append(chunk)
                    reasoning, text = (
                        sanitize_text(_get_reasoning(chunk)),
                        sanitize_text(chunk.text),
                    )
                    for delta in splitter.feed_reasoning(reasoning) + splitter.feed_text(text):
                        on_delta(delta)
            response = add_ai_message_chunks(*chunks) if len(chunks) > 1 else chunks[0]
        finish_reason = next(filter(None, map(_get_finish_reason, reversed(chunks))), None)
        self._validate_response(request, response, finish_reason)
        for delta in splitter.flush_buffer():
            on_delta(delta)
        self._starts_thinking |= splitter.saw_unmatched_close
        if not splitter.text and not response.tool_calls:
            raise ModelError(f"The model {self.name} returned an empty response. Try again.")
        additional_kwargs = {
            "reasoning_content": splitter.reasoning,
            _THINKING_BLOCKS: _get_thinking_blocks(response),
        }
        is_at_limit = finish_reason in _TOKEN_LIMIT_REASONS
        return AIMessage(
            splitter.text,
            tool_calls=[
                build_tool_call(c["name"], c["args"], c["id"]) for c in response.tool_calls
            ],
            additional_kwargs={key: value for key, value in additional_kwargs.items() if value},
            usage_metadata=response.usage_metadata,
            response_metadata={"finish_reason": "length"} if is_at_limit else {},
        )

    def _validate_response(
        self, request: ChatRequest, response: AIMessage, finish_reason: str | None
    ) -> None:
        """Raise unless the response is complete, or stopped at the user's `max_tokens`."""
        provider = response.response_metadata.get("model_provider")
        if finish_reason is None and provider in _PROVIDERS_WITH_FINISH_REASON:
            raise ModelError(f"The answer of {self.name} broke off before its end. Try again.")
        if finish_reason in _FILTER_REASONS:
            raise ModelError(
                f"The provider of {self.name} stopped the answer ({finish_reason}). "
                "Rephrase the message, or use another model."
            )
        is_at_limit = finish_reason in _TOKEN_LIMIT_REASONS
        is_context_full = finish_reason == "model_context_window_exceeded"
        if is_context_full:
            self._limit_context(get_usage(response).total_tokens)
        if is_context_full or (is_at_limit and request.sampling.max_tokens is None):
            raise TruncatedResponse(
                f"The model {self.name} ran out of room before it finished its answer. "
                "Ask for less, or give the agent a larger context."
            )
        if response.invalid_tool_calls:
            raise MalformedToolCall(self.name)

    def _estimate_context(self, request: ChatRequest) -> int | None:
        """Estimate the context size after an overflow whose error reports none."""
        return None

    def _limit_context(self, context_tokens: int | None) -> None:
        if context_tokens and context_tokens < self.context_tokens:
            _learned_context_tokens[self._cache_key] = context_tokens


def build_tool_call(name: str, arguments: dict[str, Any], call_id: str | None = None) -> ToolCall:
    """Build a tool call that both the checkpointer and the transcript can store."""
    if exceeds_depth(arguments, MAX_ARGUMENT_NESTING):
        raise ModelError(
            f"A tool call's arguments are nested more than {MAX_ARGUMENT_NESTING} levels deep. "
            "Try again."
        )
    arguments = _make_storable(arguments)
    return ToolCall(
        name=sanitize_text(name), args=arguments, id=sanitize_text(call_id or uuid4().hex)
    )


def _make_storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {sanitize_text(str(k)): _make_storable(item) for k, item in value.items()}
    if isinstance(value, list):
        return [_make_storable(item) for item in value]
    # Postgres has no NaN in JSON, and a checkpoint no integer past 64 bits. A tool parses the text.
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return sanitize_text(value) if isinstance(value, str) else value


def get_usage(message: BaseMessage) -> Usage:
    usage = getattr(message, "usage_metadata", None) or {}
    return Usage(usage.get("input_tokens", 0), usage.get("output_tokens", 0))


def is_truncated(message: BaseMessage) -> bool:
    """Return whether the response stopped at the user's `max_tokens`, which is not an error."""
    return message.response_metadata.get("finish_reason") == "length"


def _prepare_messages(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Escape special tokens, and drop all reasoning but the current turn's thinking blocks."""
    user_indexes = [i for i, message in enumerate(messages) if isinstance(message, HumanMessage)]
    turn_start = max(user_indexes, default=0)
    return [
        _prepare_message(message, keep_thinking=index > turn_start)
        for index, message in enumerate(messages)
    ]


def _prepare_message(message: BaseMessage, *, keep_thinking: bool) -> BaseMessage:
    text = escape_special_tokens(message.text)
    if text == message.content and not message.additional_kwargs:
        return message
    content: str | list[Any] = text
    blocks = [] if isinstance(message.content, str) else message.content_blocks
    if images := [block for block in blocks if block["type"] == "image"]:
        content = [*images, {"type": "text", "text": text}]
    if keep_thinking and (thinking := message.additional_kwargs.get(_THINKING_BLOCKS)):
        content = [*thinking, {"type": "text", "text": text}] if text else list(thinking)
    return message.model_copy(update={"content": content, "additional_kwargs": {}})


def _get_thinking_blocks(response: AIMessage) -> list[dict[str, Any]]:
    """Return the signed blocks that Anthropic requires back with the results of tool calls."""
    if not response.tool_calls:
        return []
    return [
        _make_storable({key: value for key, value in block.items() if key != "index"})
        for block in response.content
        if isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking")
    ]


def _get_finish_reason(chunk: AIMessageChunk) -> str | None:
    metadata = chunk.response_metadata
    for key in ("done_reason", "finish_reason", "stop_reason", "stopReason"):
        if metadata.get(key):
            return str(metadata[key]).lower()
    # OpenAI's Responses API reports a status.
    if metadata.get("status") == "incomplete":
        return str((metadata.get("incomplete_details") or {}).get("reason", "length"))
    return "stop" if metadata.get("status") == "completed" else None


def _get_reasoning(chunk: AIMessageChunk) -> str:
    if isinstance(chunk.content, str):
        return str(chunk.additional_kwargs.get("reasoning_content") or "")
    return "".join(
        block.get("reasoning", "") for block in chunk.content_blocks if block["type"] == "reasoning"
    )
