"""Chat models other than Ollama's: any LangChain model, OpenAI's protocol, and fallback chains."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable

from memorist.core.errors import ModelError
from memorist.core.events import StreamDelta
from memorist.core.tokens import count_tokens
from memorist.models.chat import ChatModel, ChatRequest, DeltaCallback, get_usage
from memorist.models.errors import ContextOverflow, RequestRejected
from memorist.models.providers import translate_provider_errors
from memorist.models.sampling import Sampling

_ESTIMATED_CONTEXT_RATIO = 0.75
_MIN_ESTIMATED_CONTEXT_TOKENS = 2048
_CONTEXT_ALIGNMENT = 256


class ProviderChatModel(ChatModel):
    """Any LangChain chat model."""

    def __init__(
        self, name: str, client: BaseChatModel, context_tokens: int, cache_key: Hashable
    ) -> None:
        max_input_tokens = (client.profile or {}).get("max_input_tokens") or context_tokens
        super().__init__(
            name,
            min(context_tokens, max_input_tokens),
            native_tools=type(client).bind_tools is not BaseChatModel.bind_tools,
            cache_key=cache_key,
        )
        self.has_vision = (client.profile or {}).get("image_inputs", True)
        self._client = client

    def _bind_client(self, request: ChatRequest) -> Runnable[Any, Any]:
        client = self._client.bind_tools(request.tools) if request.tools else self._client
        kwargs = self._get_call_kwargs(request)
        return client.bind(**kwargs) if kwargs else client

    def _get_call_kwargs(self, request: ChatRequest) -> dict[str, Any]:
        return request.sampling.to_dict()

    def _translate_errors(self) -> AbstractContextManager[None]:
        return translate_provider_errors(self.name)

    def _estimate_context(self, request: ChatRequest) -> int:
        texts = [*(message.text for message in request.messages), *map(str, request.tools)]
        estimate = int(sum(map(count_tokens, texts)) * _ESTIMATED_CONTEXT_RATIO)
        return max(estimate, _MIN_ESTIMATED_CONTEXT_TOKENS)


class OpenAIChatModel(ProviderChatModel):
    """A `ChatOpenAI` on OpenAI's API or on a compatible server."""

    supported_options = ChatModel.supported_options | {
        "seed",
        "presence_penalty",
        "frequency_penalty",
        "schema",
    }
    supports_logprobs = True

    def _get_call_kwargs(self, request: ChatRequest) -> dict[str, Any]:
        kwargs = request.options
        if (schema := kwargs.pop("schema", None)) is not None:
            # As an argument, `response_format` selects the SDK's parser, which requires strict
            # tools and raises on a truncated response.
            json_schema = {"name": "response", "schema": schema}
            kwargs["extra_body"] = {
                **(getattr(self._client, "extra_body", None) or {}),
                "response_format": {"type": "json_schema", "json_schema": json_schema},
            }
        return kwargs

    async def _generate(self, request: ChatRequest, on_delta: DeltaCallback) -> AIMessage:
        try:
            return await super()._generate(request, on_delta)
        except RequestRejected:
            if not request.overrides.to_dict():
                raise
        # Reasoning models reject `temperature`, and some servers reject `response_format`.
        return await super()._generate(replace(request, overrides=Sampling()), on_delta)

    def _validate_response(
        self, request: ChatRequest, response: AIMessage, finish_reason: str | None
    ) -> None:
        # llama.cpp and vLLM report a context that fills during generation as "length". The total
        # is then the context size, which an output limit matches only by coincidence.
        max_tokens = request.options.get("max_tokens") or getattr(self._client, "max_tokens", None)
        usage = get_usage(response)
        if finish_reason == "length" and usage.output_tokens != max_tokens:
            context_tokens = round(usage.total_tokens / _CONTEXT_ALIGNMENT) * _CONTEXT_ALIGNMENT
            if abs(usage.total_tokens - context_tokens) <= 1:
                self._limit_context(context_tokens)
        super()._validate_response(request, response, finish_reason)


class FallbackChatModel(ChatModel):
    """The members of a `with_fallbacks` chain, each with its own provider's handling."""

    def __init__(
        self, models: Sequence[ChatModel], handled_errors: tuple[type[BaseException], ...]
    ) -> None:
        self._models = models
        self._handled_errors = handled_errors
        self.has_vision = all(model.has_vision for model in models)
        native_tools = all(model.native_tools for model in models)
        super().__init__(
            models[0].name, self.context_tokens, native_tools=native_tools, cache_key=None
        )

    @property
    def context_tokens(self) -> int:
        return min(model.context_tokens for model in self._models)

    def with_sampling(self, sampling: Sampling) -> Self:
        chain = copy(self)
        chain._models = [model.with_sampling(sampling) for model in self._models]
        return chain

    async def fetch_token_probabilities(self, messages: Sequence[BaseMessage]) -> dict[str, float]:
        """Ask the first model only. After a failure, the caller's plain request uses the chain."""
        try:
            return await self._models[0].fetch_token_probabilities(messages)
        except (ModelError, ContextOverflow):
            return {}

    async def generate_response(
        self,
        messages: Sequence[BaseMessage],
        *,
        on_delta: DeltaCallback = lambda delta: None,
        **kwargs: Any,
    ) -> AIMessage:
        """Try each model in order. As in LangChain, an error after the first token is final."""
        has_streamed = False
        errors: list[Exception] = []

        def emit_delta(delta: StreamDelta) -> None:
            nonlocal has_streamed
            has_streamed = True
            on_delta(delta)

        for model in self._models:
            try:
                return await model.generate_response(messages, on_delta=emit_delta, **kwargs)
            except (ModelError, ContextOverflow) as error:
                if has_streamed or not isinstance(error.__cause__ or error, self._handled_errors):
                    raise
                errors.append(error)
        # The caller can recover from an overflow, whichever model reported it.
        raise next((error for error in errors if isinstance(error, ContextOverflow)), errors[0])
