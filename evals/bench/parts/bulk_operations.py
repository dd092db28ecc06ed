"""Times operations on all of one user's data, at two sizes, through each interface."""

from collections.abc import Awaitable
from datetime import timedelta
from functools import partial
from itertools import count

from memorist.core.errors import MemoristError
from memorist.evals.bench import mock_ollama
from memorist.evals.bench.environment import BenchmarkEnvironment, create_user_with_history
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import (
    CliInterface,
    HttpInterface,
    PythonInterface,
    open_mcp_interface,
)
from memorist.evals.bench.processes import start_server
from memorist.evals.bench.timing import measure_median, measure_seconds
from memorist.memory.memory import Memory
from memorist.memory.records import WEIGHT, measurements
from memorist.store import passages
from memorist.store.benchmarks import copy_user, vacuum_and_checkpoint
from memorist.store.measurements import Measurement

SCALE_FACTOR = 10

_RESOURCES = ("conversations", "facts", "profile", "weights")
_MESSAGES_PER_WEIGHT = 3
_MESSAGES_PER_FACT = 20
_WARM_UP_MESSAGES = 10
_SECRET = "locker code"

BulkInterface = PythonInterface | CliInterface | HttpInterface
Timings = dict[tuple[str, str], float]


async def measure_bulk_operations(env: BenchmarkEnvironment) -> PartReport:
    """Import with one embedder and serve with another, so that every user needs re-indexing."""
    base_count, import_settings = env.sizes.messages_per_user, await env.create_mock_settings()
    settings = import_settings.model_copy(update={"embed_model": mock_ollama.OTHER_EMBED_MODEL})
    times: list[Timings] = []
    async with start_server(settings) as server:
        # The first round is a warm-up.
        for message_count in (_WARM_UP_MESSAGES, base_count, SCALE_FACTOR * base_count):
            python, cli, http = (f"{name}-{message_count}" for name in ("python", "cli", "http"))
            await create_user_with_history(import_settings, python, message_count)
            await copy_user(str(import_settings.database_url), python, [cli, http])
            await vacuum_and_checkpoint(str(import_settings.database_url))
            interfaces: list[BulkInterface] = [
                PythonInterface(settings, python),
                CliInterface(settings, cli),
                await HttpInterface.from_user(settings, http, server.http),
            ]
            times.append({})
            for interface in interfaces[::2] if message_count == _WARM_UP_MESSAGES else interfaces:
                times[-1] |= await _time_operations(interface, message_count, env.sizes.repeats)
    _, small, large = times
    order = list(dict.fromkeys(operation for operation, _ in large))
    figures = [
        Figure(", ".join(key), large[key], small[key], f"{base_count:,} messages")
        for key in sorted(large, key=lambda key: order.index(key[0]))
    ]
    note = f"Memorist's column is for {SCALE_FACTOR * base_count:,} messages."
    return PartReport(figures, [note])


async def add_weights(memory: Memory, days: int) -> None:
    account = await memory.get_account()
    today = account.now().date()
    rows = [
        Measurement(WEIGHT.name, today - timedelta(day), 70 + day % 50 / 10, "kg")
        for day in range(days)
    ]
    await measurements.record_measurements(account, WEIGHT, rows)


async def _time_operations(interface: BulkInterface, message_count: int, repeats: int) -> Timings:
    memory, times = Memory(interface.user, settings=interface.settings), Timings()

    async def time_operation(operation: str, awaitable: Awaitable[object]) -> None:
        times[operation, interface.name] = await measure_seconds(awaitable)

    await time_operation("Re-index", _reindex_passages(interface, memory))
    await time_operation("Summarize", interface.run_upkeep())
    await _add_fixtures(memory, message_count)
    if isinstance(interface, PythonInterface):
        texts = (f"I play sonata number {index}." for index in count())
        times["Add a fact", interface.name] = await measure_median(
            lambda: memory.add_fact(next(texts)), repeats
        )
    for resource in _RESOURCES:
        sample_count = 1 if isinstance(interface, CliInterface) else repeats
        fetch = partial(interface.fetch_resource, resource)
        times[f"List {resource}", interface.name] = await measure_median(fetch, sample_count)
    if isinstance(interface, HttpInterface):
        times |= await _time_page_and_mcp(interface, repeats)
    export_path = interface.settings.home / f"{interface.user}.jsonl"
    await time_operation("Export", interface.export_user(export_path))
    await time_operation("Forget a phrase", interface.forget_phrase(_SECRET))
    if await memory.forget(_SECRET, dry_run=True):
        raise MemoristError(f"Forgetting through {interface.name} left the phrase.")
    await time_operation("Erase", interface.erase_user())
    return times


async def _time_page_and_mcp(interface: HttpInterface, repeats: int) -> Timings:
    """Time the requests that only the web page and MCP make."""
    newest, *_ = await interface.fetch_resource("conversations")
    fetch_page = partial(interface.fetch_resource, f"conversations/{newest['id']}")
    times = {("Open a conversation", interface.name): await measure_median(fetch_page, repeats)}
    async with open_mcp_interface(interface.settings, interface.user) as mcp:
        for resource in ("facts", "weights"):
            fetch = partial(mcp.fetch_resource, resource)
            await fetch()
            times[f"List {resource}", mcp.name] = await measure_median(fetch, repeats)
    return times


async def _reindex_passages(interface: BulkInterface, memory: Memory) -> None:
    """Search until every passage has a vector from the current embedder."""
    account = await memory.get_account()
    identity = await account.embedder.get_identity()
    while True:
        await interface.search_messages("Where is my house?")
        async with account.db.connection() as conn:
            if not await passages.count_unembedded(conn, interface.user, identity, 1):
                return


async def _add_fixtures(memory: Memory, message_count: int) -> None:
    await add_weights(memory, message_count // _MESSAGES_PER_WEIGHT)
    for index in range(len(await memory.facts()), message_count // _MESSAGES_PER_FACT):
        await memory.add_fact(f"I own painting number {index}.")
    await memory.add(f"My {_SECRET} is 48213.")
