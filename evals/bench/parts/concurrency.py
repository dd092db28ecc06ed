"""Measures how one server's users affect each other, and its throughput with several workers."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial

from memorist.evals.bench.corpus import TextGenerator, write_history
from memorist.evals.bench.environment import BenchmarkEnvironment, create_user_with_history
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import HttpInterface
from memorist.evals.bench.parts.load import generate_load, open_clients
from memorist.evals.bench.processes import create_http_client, start_server
from memorist.evals.bench.timing import compute_p95, measure_seconds
from memorist.memory import access
from memorist.store import benchmarks
from memorist.store.database import open_database

_PAUSE_SECONDS = 0.01
_IDLE_FRACTION = 0.15
_MAX_WORKERS = 4


async def measure_isolation(env: BenchmarkEnvironment) -> PartReport:
    """Time a light user's searches while a heavy user's bulk operations run."""
    sizes, settings = env.sizes, await env.create_mock_settings()
    await create_user_with_history(settings, "light", sizes.messages_per_user)
    await benchmarks.vacuum_and_checkpoint(str(settings.database_url))
    path = write_history(settings.home / "heavy.jsonl", sizes.searched_messages)
    async with start_server(settings) as server, create_http_client(server.url) as http:
        light = await HttpInterface.from_user(settings, "light", server.http)
        heavy = await HttpInterface.from_user(settings, "heavy", http)
        await light.forget_phrase("locker code")  # The first one loads libraries.
        operations: dict[str, Callable[[], Awaitable[object]]] = {
            "nothing": partial(asyncio.sleep, _IDLE_FRACTION * sizes.load_seconds),
            "an import": partial(
                heavy.send_request, "POST", "/api/import", content=path.read_bytes()
            ),
            "an export": partial(heavy.export_user, path),
            "a forget": partial(heavy.forget_phrase, "kitchen table"),
            "upkeep": heavy.run_upkeep,
        }
        (_, idle), *others = [
            (name, await _time_searches_during(light, operation()))
            for name, operation in operations.items()
        ]
    figures = [
        Figure(f"Search p95 during {name}", seconds, idle, "an idle server", most_ratio=3)
        for name, seconds in others
    ]
    return PartReport(figures, [f"The other user has {sizes.searched_messages:,} messages."])


async def measure_workers(env: BenchmarkEnvironment) -> PartReport:
    """Compare the time per request of users who never pause, on one worker and on several."""
    sizes, settings = env.sizes, await env.create_mock_settings()
    await create_user_with_history(settings, "original", sizes.messages_per_user)
    names = [f"user-{number}" for number in range(sizes.active_users)]
    await benchmarks.copy_user(str(settings.database_url), "original", names)
    worker_count, seconds = min(max(os.cpu_count() or 1, 2), _MAX_WORKERS), []
    for count in (1, worker_count):
        await benchmarks.vacuum_and_checkpoint(str(settings.database_url))
        async with (
            start_server(settings, "--workers", str(count)) as server,
            open_clients(settings, server, names) as clients,
        ):
            await asyncio.gather(*(client.send_message("Hello") for client in clients))
            stats = await generate_load(server, clients, sizes.load_seconds, 0)
        seconds.append(1 / stats.requests_per_second)
        for name in names:
            await access.remove_user(await open_database(settings), name)
    label = f"Time per request, {len(names)} users, {worker_count} workers"
    return PartReport([Figure(label, seconds[1], seconds[0], "one worker")])


async def _time_searches_during(client: HttpInterface, operation: Awaitable[object]) -> float:
    task, generator = asyncio.ensure_future(operation), TextGenerator(seed=2)
    times: list[float] = []
    while not (task.done() and times):
        times.append(await measure_seconds(client.search_messages(generator.generate_question())))
        await asyncio.sleep(_PAUSE_SECONDS)
    task.result()
    return compute_p95(times)
