"""Reads a file in batches, off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import TypeVar

from memorist.core.loops import run_shielded

T = TypeVar("T")

BATCH_ITEMS = 1000
BATCH_CHARS = 2_000_000


async def iter_batches(
    items: Iterable[T], count_chars: Callable[[T], int]
) -> AsyncIterator[list[T]]:
    """Yield `items` in batches bounded by `BATCH_ITEMS` and `BATCH_CHARS`."""
    iterator = iter(items)
    while batch := await run_shielded(asyncio.to_thread(_read_batch, iterator, count_chars)):
        yield batch


def _read_batch(items: Iterator[T], count_chars: Callable[[T], int]) -> list[T]:
    batch, char_count = [], 0
    for item in items:
        batch.append(item)
        char_count += count_chars(item)
        if len(batch) >= BATCH_ITEMS or char_count >= BATCH_CHARS:
            break
    return batch
