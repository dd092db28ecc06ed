"""Caches users' passage indexes, and checks one against Postgres before each use."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np
from cachetools import TTLCache

from memorist.core.loops import get_loop_resource
from memorist.memory.account import Account
from memorist.memory.recall.columns import Array
from memorist.memory.recall.passage_index import POSITION_BITS, PassageBatch, PassageIndex
from memorist.store import passage_changes, vectors
from memorist.store.passage_changes import PassageRow, SearchScope

T = TypeVar("T")

MAX_CACHE_BYTES = 2**29
CACHE_SECONDS = 3600
_ENTRY_BYTES = 10_000
_MAX_INLINE_PASSAGES = 20_000


@dataclass(frozen=True, slots=True)
class Corpus:
    """A user's current passages. `is_in_scope` marks the rows that `scope` allows."""

    scope: SearchScope
    index: PassageIndex
    is_in_scope: Array
    has_facts: bool

    def is_fully_embedded_by(self, identity: str) -> bool:
        return bool((self.index.columns["embedder"] == vectors.get_embedder_key(identity)).all())


@dataclass(frozen=True, slots=True)
class _CacheEntry:
    index: PassageIndex
    version: str
    snapshot: str


def _get_entry_bytes(entry: _CacheEntry) -> int:
    """Return at most the cache's size, so that a larger index is kept alone."""
    return min(entry.index.byte_count + _ENTRY_BYTES, MAX_CACHE_BYTES)


# Not scoped to a loop, or each `asyncio.run` would read the whole index again.
_cache: TTLCache[tuple[str, str], _CacheEntry] = TTLCache(
    MAX_CACHE_BYTES, CACHE_SECONDS, getsizeof=_get_entry_bytes
)
_cache_lock = threading.Lock()


async def load_corpus(account: Account, scope: SearchScope) -> Corpus:
    """Return the user's passages as committed now, reading only what the cache lacks."""
    key = account.db.url, account.user_id
    locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = await get_loop_resource(
        "corpus locks", lambda: nullcontext(WeakValueDictionary())
    )
    async with locks.setdefault(key, asyncio.Lock()), account.db.connection() as conn:
        with _cache_lock:
            entry = _cache.get(key)
        snapshot = entry.snapshot if entry else None
        state = await passage_changes.fetch_passage_state(conn, scope, snapshot)
        if entry is None or entry.version != state.version:
            drop_cached_index(account)
            stream = passage_changes.stream_passages(conn, account.user_id, None)
            index = await _add_passages(PassageIndex(), stream)
        elif count := state.change_count:
            stream = passage_changes.stream_passages(conn, account.user_id, snapshot, count)
            index = await _add_passages(entry.index, stream)
        else:
            index = entry.index
        with _cache_lock:
            _cache[key] = _CacheEntry(index, state.version, state.snapshot)
    return Corpus(scope, index, _mask_scope(index, scope, state.conversation_ids), state.has_facts)


def drop_cached_index(account: Account) -> None:
    with _cache_lock:
        _cache.pop((account.db.url, account.user_id), None)


async def run_computation(passage_count: int, compute: Callable[[], T]) -> T:
    """Call `compute`, in a thread if `passage_count` would make it delay other requests."""
    return compute() if passage_count <= _MAX_INLINE_PASSAGES else await asyncio.to_thread(compute)


async def _add_passages(
    index: PassageIndex, stream: AsyncGenerator[list[PassageRow]]
) -> PassageIndex:
    batches = []
    async with aclosing(stream):
        async for rows in stream:
            batches.append(PassageBatch.decode_rows(rows))
            await asyncio.sleep(0)
    passage_count = len(index) + len(batches) * passage_changes.BATCH_ROWS
    return (
        await run_computation(passage_count, lambda: index.add_batches(batches))
        if batches
        else index
    )


def _mask_scope(
    index: PassageIndex, scope: SearchScope, conversation_ids: list[bytes] | None
) -> Array:
    places, seconds = index.columns["place"], index.columns["seconds"]
    mask = np.ones(len(index), bool)
    if conversation_ids is not None:
        numbers = index.conversation_numbers
        is_allowed = np.zeros(len(numbers), bool)
        is_allowed[[numbers[each] for each in conversation_ids if each in numbers]] = True
        mask = is_allowed[places >> POSITION_BITS]
    if scope.since:
        mask &= seconds >= scope.since.timestamp()
    if scope.until:
        mask &= seconds <= scope.until.timestamp()
    if scope.window:
        first_place = index.get_first_place(scope.window[0])
        is_later_conversation = places >= first_place + (1 << POSITION_BITS)
        mask &= (places < first_place + scope.window[1]) | is_later_conversation
    return mask
