"""Sends the small embedding requests of one event-loop iteration as one request.

On a busy server, the HTTP client's work for each request exceeds that of a search's ranking.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from memorist.core.settings import Settings
from memorist.models.embedding_backends import EmbeddingBackend
from memorist.models.errors import ContextOverflow, RequestRejected

MAX_SHARED_CHARS = 4000
"""Larger requests are sent alone, so that no query waits for them."""

Rows = list[list[float]]


@dataclass(frozen=True, slots=True)
class _Request:
    texts: list[str]
    task: asyncio.Task[Rows]


_unsent_requests: dict[tuple[object, ...], _Request] = {}
_running_tasks: set[asyncio.Task[Rows]] = set()


async def request_embeddings(
    backend: EmbeddingBackend, settings: Settings, texts: list[str]
) -> Rows:
    """Return the backend's rows for `texts`. A request is completed even after a cancellation,
    because Ollama aborts a model load when its client disconnects."""
    key = asyncio.get_running_loop(), backend, settings.embed_timeout
    request = _unsent_requests.get(key)
    if request is None or sum(map(len, request.texts + texts)) > MAX_SHARED_CHARS:
        request = _unsent_requests[key] = _start_request(backend, settings, key)
    start = len(request.texts)
    request.texts.extend(texts)
    with suppress(ContextOverflow, RequestRejected):
        if len(rows := await asyncio.shield(request.task)) == len(request.texts):
            return rows[start : start + len(texts)]
    if len(request.texts) == len(texts):
        return request.task.result()
    return await backend.embed_texts(settings, texts)  # Another caller's text may be the cause.


def _start_request(
    backend: EmbeddingBackend, settings: Settings, key: tuple[object, ...]
) -> _Request:
    async def send_texts() -> Rows:
        await asyncio.sleep(0)  # An eager task factory starts a task before it has any texts.
        _unsent_requests.pop(key, None)
        return await backend.embed_texts(settings, request.texts)

    def discard_task(task: asyncio.Task[Rows]) -> None:
        _running_tasks.discard(task)
        if task.cancelled():
            _unsent_requests.pop(key, None)
        else:
            task.exception()  # Marks it as retrieved, in case its callers have timed out.

    request = _Request([], asyncio.create_task(send_texts()))
    _running_tasks.add(request.task)
    request.task.add_done_callback(discard_task)
    return request
