"""Ollama's chat models: every request sets the context size and disables silent truncation."""

import json
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_ollama import ChatOllama
from ollama import Options

from memorist.core.errors import ModelError
from memorist.core.events import StreamDelta
from memorist.core.settings import Settings
from memorist.models.chat import ChatModel, ChatRequest, DeltaCallback
from memorist.models.errors import MalformedToolCall
from memorist.models.ollama import ModelInfo, OllamaConnection
from memorist.models.recipes import find_recipe
from memorist.models.sampling import JsonSchema, Sampling
from memorist.models.tool_arguments import unwrap_arguments

# Earlier versions apply `format` only after a thinking block, so never with thinking off.
_FORMAT_FIX_VERSION = (0, 31, 2)
_THINKING_TOKENS = 4096
# The client passes `options` through unchanged. This key carries a request's other fields to the
# transport, which removes it, so that one client can serve all requests.
_EXTRA_FIELDS_KEY = "memorist_extra_fields"


class OllamaChatModel(ChatModel):
    """`user_client` is a caller's own `ChatOllama`, whose options are kept."""

    supported_options = frozenset(field.name for field in fields(Sampling))
    supports_logprobs = True

    def __init__(
        self,
        settings: Settings,
        connection: OllamaConnection,
        name: str,
        info: ModelInfo,
        context_tokens: int,
        user_client: ChatOllama | None = None,
    ) -> None:
        recipe = find_recipe(name)
        prefers_constrained_tools = recipe is not None and recipe.prefers_constrained_tools
        super().__init__(
            name,
            context_tokens,
            native_tools="tools" in info.capabilities and not prefers_constrained_tools,
            cache_key=(settings.ollama_host, name),
        )
        self.has_vision = "vision" in info.capabilities
        self.can_select_tools = recipe is None or recipe.can_select_tools
        self.misreads_requests = prefers_constrained_tools
        self._connection = connection
        self._timeout = settings.model_timeout
        self._can_think = "thinking" in info.capabilities
        self._starts_thinking = "<think>" in info.template and not self._can_think
        self._ignores_format: bool | None = None
        user_client = user_client or ChatOllama.model_construct(model=name)
        think = settings.think if user_client.reasoning is None else user_client.reasoning
        self._think = think if self._can_think else False
        self._client = ChatOllama(
            model=name,
            keep_alive=user_client.keep_alive,
            # Otherwise ChatOllama discards the thinking of models that can't turn it off.
            reasoning=True,
            **connection.get_langchain_kwargs(self._timeout, _add_request_fields),
        )
        options = {key: getattr(user_client, key, None) for key in Options.model_fields}
        self._options = {key: value for key, value in options.items() if value is not None}
        num_predict = self._options.get("num_predict", 0)
        schema = {"type": "object"} if user_client.format == "json" else user_client.format
        self._sampling = Sampling(
            max_tokens=num_predict if num_predict > 0 else None,
            schema=schema if isinstance(schema, dict) else None,
        )

    def _bind_client(self, request: ChatRequest) -> Runnable[Any, Any]:
        options: dict[str, Any] = self._options | request.options
        options["num_ctx"] = self.context_tokens
        if "max_tokens" in options:
            thinking_tokens = _THINKING_TOKENS if request.force_thinking else 0
            options["num_predict"] = options.pop("max_tokens") + thinking_tokens
        schema = options.pop("schema", None)
        think = request.force_thinking or (not request.logprobs and self._think)
        options[_EXTRA_FIELDS_KEY] = {
            "think": think,
            "tools": list(request.tools),
            "messages": _get_message_fields(request.messages),
        }
        return self._client.bind(options=options, format=schema)

    def _translate_errors(self) -> AbstractContextManager[None]:
        return self._connection.translate_errors(self.name, self._timeout)

    async def _generate(self, request: ChatRequest, on_delta: DeltaCallback) -> AIMessage:
        schema = request.options.get("schema")
        if schema is None or not await self._check_ignores_format():
            return await super()._generate(request, on_delta)
        # Memorist's own prompts describe their format, so the slow thinking is a second attempt.
        if request.overrides.schema is not None:
            deltas: list[StreamDelta] = []
            try:
                response = await super()._generate(request, deltas.append)
            except ModelError:
                if not deltas:
                    raise
            else:
                if _has_required_keys(response.text, schema):
                    for delta in deltas:
                        on_delta(delta)
                    return response
        return await super()._generate(replace(request, force_thinking=True), on_delta)

    def _validate_response(
        self, request: ChatRequest, response: AIMessage, finish_reason: str | None
    ) -> None:
        if not response.response_metadata.get("done"):
            raise ModelError(
                f"Ollama's answer for {self.name} broke off before its end. Try again."
            )
        calls = [unwrap_arguments(call) for call in response.tool_calls]
        if None in calls:
            raise MalformedToolCall(self.name)
        response.tool_calls = list(filter(None, calls))
        super()._validate_response(request, response, finish_reason or "stop")

    async def _check_ignores_format(self) -> bool:
        if self._think or not self._can_think:
            return False
        if self._ignores_format is None:
            version = re.findall(r"\d+", await self._connection.get_version())
            self._ignores_format = tuple(map(int, version[:3])) < _FORMAT_FIX_VERSION
        return self._ignores_format


def _get_message_fields(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """Return each message's extra fields: a tool result's call id and tool name."""
    fields_by_call_id = {
        call["id"]: {"tool_call_id": call["id"], "tool_name": call["name"]}
        for message in messages
        if isinstance(message, AIMessage)
        for call in message.tool_calls
    }
    return [
        fields_by_call_id.get(message.tool_call_id, {}) if isinstance(message, ToolMessage) else {}
        for message in messages
    ]


def _add_request_fields(body: dict[str, Any]) -> dict[str, Any]:
    """Add the fields of /api/chat that `ChatOllama` or Ollama's Python client omits."""
    extra_fields = body["options"].pop(_EXTRA_FIELDS_KEY)
    for message, message_fields in zip(body["messages"], extra_fields["messages"], strict=True):
        message |= {"content": message.get("content", ""), **message_fields}
    body.pop("tools", None)
    if extra_fields["tools"]:  # The client would strip nested properties and `anyOf` from them.
        body["tools"] = extra_fields["tools"]
    return body | {"truncate": False, "shift": False, "think": extra_fields["think"]}


def _has_required_keys(text: str, schema: JsonSchema) -> bool:
    """Whether `text` is a JSON object with the schema's required keys. Callers check the values."""
    try:
        value = json.loads(text.removeprefix("```json").strip("`\n "))
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and value.keys() >= set(schema.get("required", ()))
