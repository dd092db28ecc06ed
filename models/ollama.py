"""The connection pool to Ollama, its model metadata, and the translation of its errors."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, cast

import httpx
from pydantic_core import from_json, to_json
from yarl import URL

from memorist.core.errors import MemoristError, ModelError
from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.models.errors import (
    ContextOverflow,
    MalformedToolCall,
    RequestRejected,
    is_overflow_message,
    sanitize_server_message,
)
from memorist.models.ollama_server import ensure_ollama_url
from memorist.models.tool_arguments import ArgumentWrappingStream

if TYPE_CHECKING:
    from ollama import AsyncClient

CONNECT_TIMEOUT = 5

BodyTransform = Callable[[dict[str, Any]], dict[str, Any]]

# httpx ignores these client arguments, or bypasses `transport`, when both are given.
_TRANSPORT_ARGUMENTS = ("verify", "cert", "proxy", "http1", "http2", "limits")
_POOL_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=32)
_TOOL_PARSER_ERRORS = ("XML syntax error", "error parsing tool call")


@dataclass(frozen=True, slots=True)
class ModelInfo:
    context_tokens: int | None
    capabilities: frozenset[str]
    template: str


class _TransformingTransport(httpx.AsyncBaseTransport):
    """Rewrites JSON request bodies, for the fields that LangChain's clients can't send, and
    the tool arguments in a chat response.

    Closing it leaves `pool` open, since other clients share that.
    """

    def __init__(
        self,
        pool: httpx.AsyncBaseTransport,
        ensure_server: Callable[[], Awaitable[object]],
        transform_body: BodyTransform | None,
    ) -> None:
        self._pool = pool
        self._ensure_server = ensure_server
        self._transform_body = transform_body

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await self._ensure_server()
        if self._transform_body and (content := await request.aread()):
            headers = request.headers.copy()
            del headers["content-length"]
            request = httpx.Request(
                request.method,
                request.url,
                headers=headers,
                content=to_json(self._transform_body(from_json(content))),
                extensions=request.extensions,
            )
        response = await self._pool.handle_async_request(request)
        if response.is_success and request.url.path.endswith("/api/chat"):
            return httpx.Response(response.status_code, stream=ArgumentWrappingStream(response))
        return response


class OllamaConnection:
    """One connection pool. It follows no proxy or redirect unless `client_kwargs` configures it."""

    def __init__(self, settings: Settings, client_kwargs: Mapping[str, Any]) -> None:
        """Blocks while it starts Ollama, if that is needed, and loads the CA certificates."""
        self._settings = settings
        self._url = URL(ensure_ollama_url(settings))
        self._disconnected = False
        self._model_info: dict[str, ModelInfo] = {}
        self._original_kwargs = client_kwargs  # Keeps the ids in `open_ollama`'s cache key valid.
        kwargs = {"follow_redirects": False, "trust_env": False, **client_kwargs}
        if self._url.user and "authorization" not in httpx.Headers(kwargs.get("headers")):
            kwargs.setdefault("auth", (self._url.user, self._url.password or ""))
        pool_kwargs = {key: kwargs.pop(key) for key in _TRANSPORT_ARGUMENTS if key in kwargs}
        # Loading the CA certificates is slow. Without them, any TLS connection fails.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._url.scheme == "https" or client_kwargs:
            context = ssl.create_default_context()
        self.pool = httpx.AsyncHTTPTransport(
            **{"limits": _POOL_LIMITS, "verify": context, **pool_kwargs}
        )
        self._client_kwargs = kwargs
        self._embedding_client = self._create_client(
            settings.embed_timeout, event_hooks={"response": [_read_and_detach_stream]}
        )

    async def get_url(self) -> str:
        """Return the URL. After a connection failure, restart an Ollama that Memorist manages."""
        if self._disconnected:
            await asyncio.to_thread(ensure_ollama_url, self._settings)
            self._disconnected = False
        return str(self._url).rstrip("/")

    def get_langchain_kwargs(self, timeout: float, transform_body: BodyTransform) -> dict[str, Any]:
        """Return the arguments that put a `ChatOllama` on this pool."""
        return {
            "base_url": self._base_url,
            "async_client_kwargs": self._get_httpx_kwargs(timeout, transform_body),
            # The sync client is unused, and its default transport would load the CA certificates.
            "sync_client_kwargs": {"transport": httpx.BaseTransport(), "trust_env": False},
        }

    async def get_version(self) -> str:
        timeout = self._settings.embed_timeout
        with self.translate_errors("(any)", timeout):
            async with httpx.AsyncClient(**self._get_httpx_kwargs(timeout)) as client:
                response = await client.get(f"{self._base_url}/api/version")
            return sanitize_server_message(response.raise_for_status().json()["version"])

    async def list_digests(self, model: str = "(any)") -> dict[str, str]:
        """Return each installed model's digest by its normalized name. Errors name `model`."""
        timeout = self._settings.embed_timeout
        with self.translate_errors(model, timeout):
            entries = (await self._create_client(timeout).list()).models
        return {normalize_model_name(entry.model or ""): entry.digest or "" for entry in entries}

    async def embed_texts(self, model: str, texts: list[str], num_ctx: int) -> list[list[float]]:
        with self.translate_errors(model, self._settings.embed_timeout):
            response = await self._embedding_client.embed(
                model, texts, truncate=False, options={"num_ctx": num_ctx}
            )
        return cast(list[list[float]], response.embeddings)

    async def get_model_info(self, model: str) -> ModelInfo:
        if model not in self._model_info:
            timeout = self._settings.model_timeout
            with self.translate_errors(model, timeout):
                response = await self._create_client(timeout).show(model)
            context_lengths = [
                value
                for key, value in (response.modelinfo or {}).items()
                if key.endswith(".context_length") and isinstance(value, int)
            ]
            self._model_info[model] = ModelInfo(
                context_tokens=max(context_lengths, default=None),
                capabilities=frozenset(response.capabilities or ()),
                template=response.template or "",
            )
        return self._model_info[model]

    @contextmanager
    def translate_errors(self, model: str, timeout: float) -> Iterator[None]:
        """Raise a `MemoristError` in place of any error from Ollama's clients."""
        from ollama import ResponseError

        try:
            yield
        except MemoristError:
            raise
        except ResponseError as error:
            raise _translate_response_error(model, error.status_code, str(error.error)) from error
        except (ConnectionError, httpx.ConnectError, httpx.ConnectTimeout) as error:
            self._disconnected = True
            raise ModelError(
                f"Ollama is not answering at {self._url.host_port_subcomponent}. "
                "Start it with `ollama serve`, or correct OLLAMA_HOST."
            ) from error
        except httpx.TimeoutException as error:
            raise ModelError(
                f"The model {model} timed out after {timeout:g} s without data. Try again, or "
                "raise MEMORIST_MODEL_TIMEOUT (MEMORIST_EMBED_TIMEOUT for an embedder)."
            ) from error
        except (
            httpx.HTTPError,
            ValueError,
            RecursionError,
            TypeError,  # This and the next two: valid JSON of the wrong shape.
            AttributeError,
            LookupError,
        ) as error:
            raise ModelError(
                f"Ollama's answer for {model} was broken ({type(error).__name__}). Try again."
            ) from error

    @property
    def _base_url(self) -> str:
        return str(self._url.with_user(None)).rstrip("/")

    def _create_client(self, timeout: float, **client_kwargs: Any) -> "AsyncClient":
        from ollama import AsyncClient

        return AsyncClient(self._base_url, **self._get_httpx_kwargs(timeout) | client_kwargs)

    def _get_httpx_kwargs(
        self, timeout: float, transform_body: BodyTransform | None = None
    ) -> dict[str, Any]:
        def wrap_transport(transport: httpx.AsyncBaseTransport | None) -> _TransformingTransport:
            return _TransformingTransport(transport or self.pool, self.get_url, transform_body)

        mounts = self._client_kwargs.get("mounts") or {}
        return {
            "timeout": httpx.Timeout(timeout, connect=CONNECT_TIMEOUT),
            **self._client_kwargs,
            "transport": wrap_transport(self._client_kwargs.get("transport")),
            "mounts": {pattern: wrap_transport(mount) for pattern, mount in mounts.items()},
        }


async def open_ollama(
    settings: Settings, client_kwargs: Mapping[str, Any] | None = None
) -> OllamaConnection:
    """Return the event loop's connection for this host and these httpx client arguments."""
    kwargs = client_kwargs or {}

    @asynccontextmanager
    async def connect() -> AsyncIterator[OllamaConnection]:
        connection = await asyncio.to_thread(OllamaConnection, settings, kwargs)
        async with connection.pool:
            yield connection

    kwargs_key = frozenset(
        (name, repr(value) if isinstance(value, str | int | float | tuple | dict) else id(value))
        for name, value in kwargs.items()
    )
    timeouts = settings.model_timeout, settings.embed_timeout
    return await get_loop_resource(("ollama", settings.ollama_host, timeouts, kwargs_key), connect)


def normalize_model_name(name: str) -> str:
    """Return the same string for every spelling that Ollama accepts for one model."""
    return name.lower().removesuffix(":latest")


async def _read_and_detach_stream(response: httpx.Response) -> None:
    """Break the response's reference cycle, which would retain megabytes per batch until a GC."""
    await response.aread()
    response.stream = httpx.ByteStream(b"")


def _translate_response_error(model: str, status_code: int, message: str) -> MemoristError:
    if status_code == HTTPStatus.NOT_FOUND:
        return ModelError(
            f"Ollama has no model named {model}. Run `ollama pull {model}`, or choose another."
        )
    if any(marker in message for marker in _TOOL_PARSER_ERRORS):
        return MalformedToolCall(model)
    if is_overflow_message(message):
        return ContextOverflow(model, message)
    reason = sanitize_server_message(message) or f"HTTP {status_code}"
    return RequestRejected(
        f"Ollama failed to run {model}: {reason}. Try again, or run `memorist doctor`."
    )
