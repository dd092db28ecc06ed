"""Converts text to unit vectors, labelled with the identity of the model that computed them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memorist.core.errors import InvalidInput, ModelError
from memorist.core.settings import Settings
from memorist.models.embedding_backends import EmbeddingBackend, OllamaBackend, OpenAIBackend
from memorist.models.embedding_requests import request_embeddings
from memorist.models.errors import ContextOverflow, RequestRejected
from memorist.models.presets import resolve_model_name

Vectors = NDArray[np.float32]

MAX_BATCH_TEXTS = 64
MAX_BATCH_CHARS = 24_000
VERSION_TTL = 5.0
"""Seconds for which the model's version is cached."""
LOAD_TIMEOUT = 60.0
"""The minimum timeout of a process's first request, during which the server loads the model."""

_MIN_SPLIT_CHARS = 16
_PROBE_TEXT = "hello"

_SEARCH_PREFIX = "Represent this sentence for searching relevant passages: "
_INSTRUCT_PREFIX = "Instruct: Given a question, retrieve the chat messages that answer it\nQuery: "

# Each model family's query prefix and document prefix, which no server adds.
# The first key that is a substring of the model's name applies.
_PREFIXES = {
    "qwen3-embedding": (_INSTRUCT_PREFIX, ""),
    "e5-mistral": (_INSTRUCT_PREFIX, ""),
    "e5-large-instruct": (_INSTRUCT_PREFIX, ""),
    "nomic-embed": ("search_query: ", "search_document: "),
    "embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    "arctic-embed2": ("query: ", ""),
    "arctic-embed": (_SEARCH_PREFIX, ""),
    "mxbai-embed": (_SEARCH_PREFIX, ""),
    **{f"bge-{size}": (_SEARCH_PREFIX, "") for size in ("small", "base", "large")},
    **{f"e5-{size}": ("query: ", "passage: ") for size in ("small", "base", "large")},
}


@dataclass(frozen=True, slots=True)
class EmbeddingBatch:
    """One vector per row. They are comparable only with vectors of the same `identity`."""

    identity: str
    vectors: Vectors


@dataclass(slots=True)
class _ModelState:
    """What this process knows about one model on one server."""

    name: str
    backend: EmbeddingBackend
    version: str = ""
    version_fetched_at: float = -math.inf
    dimensions: int = 0
    is_first_request: bool = True


_model_states: dict[tuple[str | None, str], _ModelState] = {}


class Embedder:
    """Embeds any number of texts, of any length."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._timeout: float | None = None

    def with_timeout(self, timeout: float) -> Self:
        """Return a copy that waits at most `timeout` seconds for each request to a loaded model."""
        embedder = copy(self)
        embedder._timeout = timeout
        return embedder

    async def get_identity(self) -> str:
        """Return `NAME@DIGEST/DIMENSIONS`, at most `VERSION_TTL` seconds old."""
        model = await self._get_model_state()
        if not model.dimensions:
            await self._request_vectors(model, [_PROBE_TEXT])
        return f"{await self._get_version(model)}/{model.dimensions}"

    async def embed_queries(self, texts: list[str]) -> Vectors:
        return (await self.embed_texts(texts, as_queries=True)).vectors

    async def embed_documents(self, texts: list[str]) -> Vectors:
        return (await self.embed_texts(texts)).vectors

    async def embed_texts(self, texts: list[str], *, as_queries: bool = False) -> EmbeddingBatch:
        """Embed `texts`, and again if the model's version differs before and after.

        One batch uses the cached version. If the weights were replaced within `VERSION_TTL`, its
        vectors get the previous identity: they are never compared with the new identity's, and are
        recomputed with the other outdated vectors. Several batches always verify the version.
        """
        model = await self._get_model_state()
        query_prefix, document_prefix = get_prefixes(model.name)
        prefix = query_prefix if as_queries else document_prefix
        for _ in range(2):
            version = model.version or await self._get_version(model)
            batches = [await self._embed_batch(model, prefix, b) for b in _split_batches(texts)]
            if version == await self._get_version(model, refresh=len(batches) > 1):
                vectors = np.vstack(batches) if batches else np.empty((0, 0), np.float32)
                return EmbeddingBatch(f"{version}/{vectors.shape[1]}", vectors)
        raise ModelError(f"The weights of {model.name} changed during embedding. Try again.")

    async def _get_model_state(self) -> _ModelState:
        name = await resolve_model_name(self._settings, "embed")
        if name.startswith("anthropic/"):
            raise InvalidInput(
                "Anthropic has no embedding API. "
                "Set MEMORIST_EMBED_MODEL to an Ollama model or to openai/NAME."
            )
        key = self._settings.ollama_host, name
        if key not in _model_states:
            backend = OpenAIBackend(name) if name.startswith("openai/") else OllamaBackend(name)
            _model_states[key] = _ModelState(name, backend)
        return _model_states[key]

    async def _get_version(self, model: _ModelState, *, refresh: bool = False) -> str:
        if refresh or time.monotonic() - model.version_fetched_at >= VERSION_TTL:
            async with self._limit_wait(model):
                model.version = await model.backend.fetch_version(self._settings)
            model.version_fetched_at = time.monotonic()
        return model.version

    async def _embed_batch(self, model: _ModelState, prefix: str, texts: list[str]) -> Vectors:
        """A text that the server rejects gets the mean of its halves, so none is truncated."""
        with suppress(ContextOverflow, RequestRejected):
            return await self._request_vectors(model, [prefix + text for text in texts])
        # This raises if the server rejects every input.
        probe = await self._request_vectors(model, [_PROBE_TEXT])
        if len(texts) > 1:
            halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
            return np.vstack([await self._embed_batch(model, prefix, half) for half in halves])
        [text] = texts
        if len(text) < _MIN_SPLIT_CHARS:
            return np.zeros_like(probe)
        index = max(text.rfind(" ", len(text) // 3, len(text) // 2), 0) or len(text) // 2
        vectors = await self._embed_batch(model, prefix, [text[:index], text[index:]])
        return _normalize_rows(vectors.sum(axis=0, keepdims=True))

    async def _request_vectors(self, model: _ModelState, texts: list[str]) -> Vectors:
        try:
            async with self._limit_wait(model):
                rows = await request_embeddings(model.backend, self._settings, texts)
        except ModelError:
            model.version_fetched_at = -math.inf  # The server may restart with other weights.
            raise
        model.is_first_request = False
        try:
            vectors = np.array(rows, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise RequestRejected(
                f"{model.name} returned no vectors. Check that it is an embedding model."
            )
        if model.dimensions not in (0, vectors.shape[1]):
            model.version_fetched_at = -math.inf
        model.dimensions = vectors.shape[1]
        return _normalize_rows(np.where(np.isfinite(vectors), vectors, np.float32(0)))

    @asynccontextmanager
    async def _limit_wait(self, model: _ModelState) -> AsyncIterator[None]:
        timeout = self._timeout
        if timeout is not None and model.is_first_request:
            timeout = max(timeout, LOAD_TIMEOUT)
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError as error:
            model.is_first_request = False
            raise ModelError(
                f"The model {model.name} timed out after {timeout} s, and may still be loading. "
                "Try again."
            ) from error


def get_prefixes(model: str) -> tuple[str, str]:
    """Return the model's query prefix and document prefix."""
    return next((pair for name, pair in _PREFIXES.items() if name in model.lower()), ("", ""))


def _split_batches(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    char_count = 0
    for text in texts:
        if batch and (len(batch) == MAX_BATCH_TEXTS or char_count + len(text) > MAX_BATCH_CHARS):
            yield batch
            batch, char_count = [], 0
        batch.append(text)
        char_count += len(text)
    if batch:
        yield batch


def _normalize_rows(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
