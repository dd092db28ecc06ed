"""Resolves a model name, or a LangChain model object, to a `ChatModel`."""

from contextlib import nullcontext
from typing import Any, TypeAlias, TypeGuard
from urllib.parse import quote
from uuid import uuid4
from weakref import WeakValueDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableWithFallbacks
from langchain_ollama import ChatOllama

from memorist.core.errors import ModelError
from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.models.chat import ChatModel
from memorist.models.ollama import open_ollama
from memorist.models.ollama_chat import OllamaChatModel
from memorist.models.presets import resolve_model_name
from memorist.models.provider_chat import FallbackChatModel, OpenAIChatModel, ProviderChatModel
from memorist.models.providers import get_openai_base_url, open_provider_client

ModelObject: TypeAlias = BaseChatModel | RunnableWithFallbacks[Any, Any]

LOCAL_CONTEXT_TOKENS = 8192
HOSTED_CONTEXT_TOKENS = 32768

_OBJECT_PREFIX = "object:"

_model_objects: WeakValueDictionary[str, ModelObject] = WeakValueDictionary()


def is_model_object(value: object) -> TypeGuard[ModelObject]:
    if isinstance(value, RunnableWithFallbacks):
        return all(map(is_model_object, value.runnables))
    return isinstance(value, BaseChatModel)


def is_object_name(name: str | None) -> bool:
    return bool(name and name.startswith(_OBJECT_PREFIX))


def register_model_object(model: ModelObject, key: str | None = None) -> str:
    """Return a name that resolves to `model` in this process, for a conversation's upkeep.

    Another process resolves it to the object that it registered under the same `key`. Without
    one, it uses the Ollama model that the name ends in, or else the configured model.
    """
    key = quote(key) if key else uuid4().hex
    name = f"{_OBJECT_PREFIX}{key}:{model.model if isinstance(model, ChatOllama) else ''}"
    _model_objects[name] = model
    return name


async def load_model(
    settings: Settings, name: str | None = None, context_tokens: int | None = None
) -> ChatModel:
    """Load the named or configured model, with a context no larger than the model supports."""
    if name and is_object_name(name):
        if (model := _model_objects.get(name)) is not None:
            return await _load_object(settings, model, name, context_tokens)
        name = name.split(":", 2)[2]
    name = name or await resolve_model_name(settings, "chat")
    timeout = settings.model_timeout
    if name.startswith("openai/"):
        client = await open_provider_client(
            name, "ChatOpenAI", timeout=timeout, stream_chunk_timeout=timeout, stream_usage=True
        )
        cache_key = get_openai_base_url(), name
        return OpenAIChatModel(name, client, context_tokens or HOSTED_CONTEXT_TOKENS, cache_key)
    if name.startswith("anthropic/"):
        client = await open_provider_client(name, "ChatAnthropic", timeout=timeout)
        return ProviderChatModel(name, client, context_tokens or HOSTED_CONTEXT_TOKENS, name)
    return await _load_ollama(settings, name.removeprefix("ollama/"), context_tokens)


async def _load_object(
    settings: Settings, model: Any, cache_key: str, context_tokens: int | None
) -> ChatModel:
    if isinstance(model, RunnableWithFallbacks):
        return await _load_fallbacks(settings, model, cache_key, context_tokens)
    if isinstance(model, ChatOllama):
        return await _load_ollama(settings, model.model, context_tokens, model)
    # By name, since langchain-openai is optional.
    is_openai = any(base.__name__ == "BaseChatOpenAI" for base in type(model).__mro__)
    model_class = OpenAIChatModel if is_openai else ProviderChatModel
    context_tokens = context_tokens or HOSTED_CONTEXT_TOKENS
    return model_class(type(model).__name__, model, context_tokens, cache_key)


async def _load_fallbacks(
    settings: Settings,
    chain: RunnableWithFallbacks[Any, Any],
    cache_key: str,
    context_tokens: int | None,
) -> ChatModel:
    """Load the chain's members, skipping those whose Ollama is down or lacks the model."""
    models, errors = [], []
    for index, member in enumerate(chain.runnables):
        member_key = f"{cache_key}/{index}"
        try:
            models.append(await _load_object(settings, member, member_key, context_tokens))
        except ModelError as error:
            if not isinstance(error.__cause__ or error, chain.exceptions_to_handle):
                raise
            errors.append(error)
    if not models:
        raise errors[0]
    return FallbackChatModel(models, chain.exceptions_to_handle)


async def _load_ollama(
    settings: Settings, name: str, context_tokens: int | None, user_client: ChatOllama | None = None
) -> ChatModel:
    client_kwargs = {}
    if user_client:
        client_kwargs = (user_client.client_kwargs or {}) | (user_client.async_client_kwargs or {})
        context_tokens = context_tokens or user_client.num_ctx
        if user_client.base_url:
            settings = settings.model_copy(update={"ollama_host": user_client.base_url})
    connection = await open_ollama(settings, client_kwargs)
    info = await connection.get_model_info(name)
    requested_tokens = context_tokens or LOCAL_CONTEXT_TOKENS
    num_ctx = min(requested_tokens, info.context_tokens or requested_tokens)

    def create_model() -> OllamaChatModel:
        return OllamaChatModel(settings, connection, name, info, num_ctx, user_client)

    if user_client:
        return create_model()
    cache_key = "model", connection, name, num_ctx, settings.think
    return await get_loop_resource(cache_key, lambda: nullcontext(create_model()))
