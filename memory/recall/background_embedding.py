"""Embeds a user's new passages in the background, so that no reply waits for them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import NamedTuple

from memorist.core.errors import MemoristError
from memorist.core.loops import get_loop_resource
from memorist.memory.account import Account
from memorist.memory.recall.index import embed_pending

MAX_PASSAGES_PER_REQUEST = 32
"""Bounds the embedder's load beside a chat. A search or upkeep embeds the rest."""
GRACE_SECONDS = 1.0
_START_DELAY_SECONDS = 0.05
"""Unless someone waits for the vectors, the turn that requested them returns first."""


class _UserTask(NamedTuple):
    task: asyncio.Task[None]
    start_event: asyncio.Event


class _EmbeddingTasks:
    """At most one task for each user. A request during it makes it run again."""

    def __init__(self) -> None:
        self.by_user: dict[str, _UserTask] = {}
        self._requested_user_ids: set[str] = set()

    def start_task(self, account: Account) -> None:
        self._requested_user_ids.add(account.user_id)
        if account.user_id not in self.by_user:
            start_event = asyncio.Event()
            # A fresh context, or the calls would be traced as part of the turn.
            task = asyncio.create_task(
                self._embed_passages(account, start_event), context=Context()
            )
            self.by_user[account.user_id] = _UserTask(task, start_event)

    async def _embed_passages(self, account: Account, start_event: asyncio.Event) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_START_DELAY_SECONDS):
                    await start_event.wait()
            while account.user_id in self._requested_user_ids:
                self._requested_user_ids.remove(account.user_id)
                with suppress(MemoristError):  # A later turn, search or upkeep tries again.
                    await embed_pending(account, limit=MAX_PASSAGES_PER_REQUEST)
        finally:
            del self.by_user[account.user_id]


async def request_embedding(account: Account) -> None:
    """Start to embed the user's newest passages that lack a vector."""
    (await _get_tasks(account)).start_task(account)


async def wait_for_embedding(account: Account, timeout: float = GRACE_SECONDS) -> None:
    """Wait up to `timeout` seconds for the user's requested embedding, which goes on after it."""
    embedding = await _get_tasks(account)
    if running := embedding.by_user.get(account.user_id):
        running.start_event.set()
        await asyncio.wait([running.task], timeout=max(timeout, 0))


async def _get_tasks(account: Account) -> _EmbeddingTasks:
    return await get_loop_resource(("embedding", account.db.url), _open_tasks)


@asynccontextmanager
async def _open_tasks() -> AsyncIterator[_EmbeddingTasks]:
    embedding = _EmbeddingTasks()
    try:
        yield embedding
    finally:
        tasks = [running.task for running in embedding.by_user.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
