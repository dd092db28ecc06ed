"""Keeps the keyword and vector indexes consistent with the transcript."""

import asyncio
import time
from collections.abc import Sequence

from memorist.core.types import Message, ProgressCallback
from memorist.memory.account import Account
from memorist.memory.recall.passages import split_passages
from memorist.store import passages, summaries
from memorist.store.database import Connection

_MAX_INLINE_CHARS = 20_000
_INITIAL_BATCH_SIZE = 8
_MAX_BATCH_SIZE = 1024
_BATCH_SECONDS = 1.0


async def index_messages(conn: Connection, user_id: str, messages: Sequence[Message]) -> None:
    """Add `messages` to the keyword index. `embed_pending` adds their vectors later."""
    new_passages = (passage for message in messages for passage in split_passages(message))
    is_small = sum(len(message.content) for message in messages) <= _MAX_INLINE_CHARS
    await passages.insert_passages(
        conn,
        user_id,
        list(new_passages) if is_small else await asyncio.to_thread(list, new_passages),
    )


async def unindex_messages(conn: Connection, user_id: str, message_ids: Sequence[int]) -> None:
    await passages.delete_passages(conn, user_id, message_ids)


async def embed_pending(
    account: Account, progress: ProgressCallback | None = None, limit: int | None = None
) -> int:
    """Embed the passages and summaries that lack a current vector; return their count.

    The newest come first. With a `limit`, it also stops after a second.
    """
    started = time.monotonic()
    identity = await account.embedder.get_identity()
    total = None
    if progress:
        async with account.db.connection() as conn:
            total = await passages.count_unembedded(conn, account.user_id, identity)
    embedded_count, batch_size = 0, _INITIAL_BATCH_SIZE
    while batch_size := batch_size if limit is None else min(batch_size, limit - embedded_count):
        batch_started = time.monotonic()
        count, batch_identity = await _embed_batch(account, identity, batch_size)
        embedded_count += count
        if progress and count:
            progress(embedded_count, max(embedded_count, total or 0))
        if count < batch_size and batch_identity == identity:
            break
        if limit is not None and time.monotonic() - started > _BATCH_SECONDS:
            break
        # Large batches are cheaper to write, but an interrupted one is lost.
        if time.monotonic() - batch_started < _BATCH_SECONDS:
            batch_size = min(2 * batch_size, _MAX_BATCH_SIZE)
        identity = batch_identity
    return embedded_count


async def _embed_batch(account: Account, identity: str, batch_size: int) -> tuple[int, str]:
    """Return the count embedded and the embedder's identity, which may differ from `identity`."""
    user_id = account.user_id
    async with account.db.connection() as conn:
        parts = await passages.fetch_unembedded_passages(conn, user_id, identity, batch_size)
        pending_summaries = await summaries.fetch_unembedded_summaries(
            conn, user_id, identity, batch_size - len(parts)
        )
    texts = [part.text for part in parts] + [summary.text for summary in pending_summaries]
    if not texts:
        return 0, identity
    batch = await account.embedder.embed_texts(texts)
    async with account.db.connection() as conn:
        if parts:
            rows = batch.vectors[: len(parts)]
            await passages.set_vectors(conn, user_id, batch.identity, parts, rows)
        for summary, vector in zip(pending_summaries, batch.vectors[len(parts) :], strict=True):
            await summaries.set_vector(conn, user_id, batch.identity, summary, vector)
    return len(texts), batch.identity
