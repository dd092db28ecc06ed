"""Latency measurement and percentiles."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")


async def measure_seconds(awaitable: Awaitable[object]) -> float:
    start_time = time.perf_counter()
    await awaitable
    return time.perf_counter() - start_time


async def measure_interleaved(
    operations: Sequence[Callable[[T], Awaitable[object]]], inputs: Iterable[T]
) -> list[list[float]]:
    """Return each operation's latencies. Calls alternate, so that load affects all equally."""
    times: list[list[float]] = [[] for _ in operations]
    for argument in inputs:
        for operation, samples in zip(operations, times, strict=True):
            samples.append(await measure_seconds(operation(argument)))
    return times


async def measure_median(operation: Callable[[], Awaitable[object]], repeats: int) -> float:
    return median([await measure_seconds(operation()) for _ in range(repeats)])


def compute_p95(times: Sequence[float]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]
