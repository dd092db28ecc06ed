"""Measures HTTP latency and resource use with many concurrent users on a large database."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from statistics import median

import httpx

from memorist.core.errors import MemoristError
from memorist.core.settings import Settings
from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment, create_user_with_history
from memorist.evals.bench.figures import Figure, PartReport, format_value
from memorist.evals.bench.interfaces import HttpInterface, PythonInterface
from memorist.evals.bench.processes import ServerProcess, create_http_client, start_server
from memorist.evals.bench.timing import compute_p95, measure_seconds
from memorist.store import benchmarks
from memorist.store.database import POOL_SIZE

THINK_SECONDS = 5
SEARCHES_PER_TURN = 3

_EXTRA_CONNECTIONS = 2
"""Connections outside the pool: one for advisory locks, and one for LISTEN."""
_SAMPLE_SECONDS = 1
_BASELINE = "one user, no others stored"


@dataclass(slots=True)
class LoadStats:
    searches: list[float] = field(default_factory=list)
    turns: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    connections: int = 0
    memory: int = 0
    seconds: float = 0

    @property
    def requests_per_second(self) -> float:
        return len(self.searches + self.turns) / self.seconds


async def measure_load(env: BenchmarkEnvironment) -> PartReport:
    sizes, settings = env.sizes, await env.create_mock_settings()
    url, seconds = str(settings.database_url), sizes.load_seconds
    await create_user_with_history(settings, "original", sizes.messages_per_user)
    names = [f"user-{number}" for number in range(1, sizes.stored_users)]
    think_time = min(THINK_SECONDS, seconds / 4)

    small_settings = await env.create_mock_settings()
    await create_user_with_history(small_settings, "original", sizes.messages_per_user)
    await benchmarks.vacuum_and_checkpoint(str(small_settings.database_url))
    await benchmarks.copy_user(url, "original", names)
    await benchmarks.vacuum_and_checkpoint(url)
    await _check_copy(PythonInterface(settings, "original"), PythonInterface(settings, names[-1]))

    async with start_server(small_settings) as server:
        client = await HttpInterface.from_user(small_settings, "original", server.http)
        baseline = await generate_load(server, [client], seconds, think_time / sizes.active_users)
    active_names = names[:: len(names) // sizes.active_users][: sizes.active_users]
    async with (
        start_server(settings) as server,
        open_clients(settings, server, active_names) as clients,
    ):
        single = await generate_load(server, clients[:1], seconds, think_time / sizes.active_users)
        paced = await generate_load(server, clients, 2 * seconds, think_time)
        saturated = await generate_load(server, clients, seconds, 0)

    label = f"{sizes.active_users} users"
    runs = {"1 user": single, f"{label} with pauses": paced, f"{label} without": saturated}
    search_p95, turn_p95 = compute_p95(baseline.searches), compute_p95(baseline.turns)
    figures = [
        Figure(
            f"Search p95, {name}", compute_p95(run.searches), search_p95, _BASELINE, most_ratio=3
        )
        for name, run in runs.items()
    ]
    figures += [
        Figure(f"Turn p95, {name}", compute_p95(run.turns), turn_p95, _BASELINE)
        for name, run in runs.items()
    ]
    errors = [error for run in runs.values() for error in run.errors]
    connections = max(run.connections for run in runs.values())
    memory, limit = max(run.memory for run in runs.values()), POOL_SIZE + _EXTRA_CONNECTIONS
    figures += [
        Figure("Errors", len(errors), len(baseline.errors), _BASELINE, "count", most=0),
        Figure(
            "Most connections", connections, baseline.connections, _BASELINE, "count", most=limit
        ),
        Figure("Server's peak memory", memory, baseline.memory, _BASELINE, "bytes", most_ratio=2),
    ]
    size = format_value(await benchmarks.get_storage_bytes(url), "bytes")
    note = (
        f"The store holds {sizes.stored_users:,} users and "
        f"{sizes.stored_users * sizes.messages_per_user:,} messages in {size}: one user was "
        "imported, and the others are SQL copies. Without pauses, the server answered "
        f"{saturated.requests_per_second:.0f} requests a second, and the "
        f"median search took {format_value(median(saturated.searches), 'seconds')}."
    )
    return PartReport(figures, [note, *(f"An error: {error}" for error in errors[:1])])


@asynccontextmanager
async def open_clients(
    settings: Settings, server: ServerProcess, names: Sequence[str]
) -> AsyncIterator[list[HttpInterface]]:
    """Yield a client with its own connection for each of the users `names`."""
    async with AsyncExitStack() as stack:
        yield [
            await HttpInterface.from_user(
                settings, name, await stack.enter_async_context(create_http_client(server.url))
            )
            for name in names
        ]


async def _check_copy(*interfaces: PythonInterface) -> None:
    """Raise if a copied user's search results differ, since an incomplete index is faster."""
    question = TextGenerator(english=True).generate_question()
    expected, actual = [[hit.text for hit in await i.search_messages(question)] for i in interfaces]
    if len(set(expected) & set(actual)) <= len(expected) // 2:
        raise MemoristError("A copied user's search differs from the original's.")


async def generate_load(
    server: ServerProcess, clients: Sequence[HttpInterface], seconds: float, think_time: float
) -> LoadStats:
    # Warm up: the first turn in a process pays for lazy imports.
    await clients[0].send_message("Where is my house?")
    stats, deadline = LoadStats(), time.monotonic() + seconds
    users = [
        asyncio.create_task(_simulate_user(client, stats, deadline, think_time, n))
        for n, client in enumerate(clients)
    ]
    try:
        while (await asyncio.wait(users, timeout=_SAMPLE_SECONDS))[1]:
            await _sample_resources(server, str(clients[0].settings.database_url), stats)
        await asyncio.gather(*users)
        stats.seconds = time.monotonic() - deadline + seconds
    finally:
        for user in users:
            user.cancel()
    await _sample_resources(server, str(clients[0].settings.database_url), stats)
    if not (stats.searches and stats.turns):
        raise MemoristError(f"The server did not answer: {stats.errors[0]}")
    return stats


async def _sample_resources(server: ServerProcess, url: str, stats: LoadStats) -> None:
    stats.connections = max(stats.connections, await benchmarks.count_connections(url, server.name))
    stats.memory = max(stats.memory, await server.get_resident_bytes())


async def _simulate_user(
    client: HttpInterface, stats: LoadStats, deadline: float, think_time: float, seed: int
) -> None:
    rng, generator = random.Random(seed), TextGenerator(seed + 2)
    for step in count(seed):
        await asyncio.sleep(rng.uniform(0, 2 * think_time))
        if time.monotonic() > deadline and ((stats.searches and stats.turns) or stats.errors):
            return
        try:
            if step % (SEARCHES_PER_TURN + 1):
                question = generator.generate_question()
                stats.searches.append(await measure_seconds(client.search_messages(question)))
            else:
                message = generator.generate_message()
                stats.turns.append(await measure_seconds(client.send_message(message)))
        except (MemoristError, httpx.HTTPError) as error:
            stats.errors.append(str(error) or type(error).__name__)
