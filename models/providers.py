"""LangChain clients for `openai/NAME` and `anthropic/NAME`, and the translation of their errors."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import ModuleType
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from yarl import URL

from memorist.core.errors import MemoristError, ModelError, SetupError
from memorist.core.loops import get_loop_resource
from memorist.models.errors import (
    ContextOverflow,
    RequestRejected,
    is_overflow_message,
    sanitize_server_message,
)

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
# llama.cpp returns 500 for an embedding input that exceeds its batch size.
_REJECTION_STATUS_CODES = (400, 413, 422, 500)


def get_openai_base_url() -> str | None:
    return os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL") or None


async def open_provider_client(name: str, class_name: str, **kwargs: Any) -> Any:
    """Return the event loop's instance of `class_name` for the model `PROVIDER/NAME`."""
    provider, _, model = name.partition("/")
    base_url = get_openai_base_url()

    def create_client() -> Any:
        client_class = getattr(_import_integration(provider, name), class_name)
        try:
            connection_kwargs = _get_openai_kwargs(base_url) if provider == "openai" else {}
            return client_class(model=model, **connection_kwargs, **kwargs)
        except Exception as error:  # Each provider has its own exception for a missing API key.
            reason = sanitize_server_message(str(error))
            raise SetupError(f"The model {name} can't be used: {reason}") from error

    @asynccontextmanager
    async def connect() -> AsyncIterator[Any]:
        client = await asyncio.to_thread(create_client)
        try:
            yield client
        finally:
            if http_client := getattr(client, "http_async_client", None):
                await http_client.aclose()

    return await get_loop_resource((class_name, name, base_url, repr(kwargs)), connect)


@contextmanager
def translate_provider_errors(model: str) -> Iterator[None]:
    """Raise a `MemoristError` in place of any error from a LangChain client."""
    try:
        yield
    except MemoristError:
        raise
    except Exception as error:  # Each provider has its own exception hierarchy.
        message = str(error)
        if isinstance(error, ContextOverflowError) or is_overflow_message(message):
            raise ContextOverflow(model, message) from error
        is_rejection = getattr(error, "status_code", None) in _REJECTION_STATUS_CODES
        raise (RequestRejected if is_rejection else ModelError)(
            f"The model {model} failed: {sanitize_server_message(message) or repr(error)}. "
            "Check its server's address and settings, and try again."
        ) from error


def _import_integration(provider: str, model: str) -> ModuleType:
    try:
        return importlib.import_module(f"langchain_{provider}")
    except ImportError:
        raise SetupError(
            f"The model {model} needs a package: run `pip install langchain-{provider}`."
        ) from None


def _get_openai_kwargs(base_url: str | None) -> dict[str, Any]:
    from openai import DefaultAsyncHttpxClient

    if base_url is None:
        return {"http_async_client": DefaultAsyncHttpxClient(follow_redirects=False)}
    if URL(base_url).scheme not in ("http", "https"):
        raise ValueError("OPENAI_BASE_URL must be a URL, such as http://127.0.0.1:8080/v1.")
    # HTTP_PROXY must not take prompts for a local server off the machine.
    is_local = URL(base_url).host in _LOOPBACK_HOSTS
    return {
        "base_url": base_url,
        # The SDK requires a key, and a server without authentication ignores it.
        "api_key": os.environ.get("OPENAI_API_KEY") or "unused",
        "max_retries": 0 if is_local else 2,
        "http_async_client": DefaultAsyncHttpxClient(
            follow_redirects=False, trust_env=not is_local
        ),
    }
