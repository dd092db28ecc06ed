"""Measures the overhead of a turn and the storage growth over many turns."""

from collections.abc import Awaitable, Callable
from statistics import median

from memorist.evals.bench.baselines.stock import open_stock_graph
from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import PythonInterface
from memorist.evals.bench.timing import measure_interleaved
from memorist.store.benchmarks import get_storage_bytes, vacuum_and_checkpoint
from memorist.store.checkpoints import open_checkpointer

TRIMMED_MESSAGES = 40
"""About the mean size of Memorist's own window here."""

_STOCK, _TRIMMED = "stock graph", f"stock graph, last {TRIMMED_MESSAGES} messages"


async def measure_turns(env: BenchmarkEnvironment) -> PartReport:
    early, middle, late = env.sizes.early_turn, env.sizes.middle_turn, env.sizes.late_turn
    generator, margin = TextGenerator(), early // 2
    script = [
        generator.generate_question() if n % 4 == 3 else generator.generate_message()
        for n in range(late + margin)
    ]
    main, fresh = await _create_interface(env), await _create_interface(env)
    urls = [str(main.settings.database_url)] + [await env.create_database() for _ in range(2)]

    async with (
        open_stock_graph(env.scratch_settings, urls[1]) as stock,
        open_stock_graph(env.scratch_settings, urls[2], TRIMMED_MESSAGES) as trimmed,
    ):
        initial_bytes = [await get_storage_bytes(url, compacted=True) for url in urls]
        senders = [main.send_message, stock.send_message, trimmed.send_message]
        for send in senders:
            await _send_messages(send, script[: middle - early])
        # The background embedding is timed apart, or it would slow the next side.
        operations = [senders[0], lambda _: main.wait_for_embedding(), *senders[1:]]
        samples = await measure_interleaved(operations, script[middle - early : middle])
        times = list(map(median, samples))
        embedding_time = times.pop(1)
    await main.run_upkeep()

    async def measure_growth(index: int, *, compacted: bool) -> int:
        return await get_storage_bytes(urls[index], compacted=compacted) - initial_bytes[index]

    on_disk = [await measure_growth(index, compacted=False) for index in range(2)]
    live = [await measure_growth(index, compacted=True) for index in range(3)]

    await _send_messages(main.send_message, script[middle : late - margin])
    await _send_messages(fresh.send_message, script[:margin])
    for interface in (main, fresh):  # The turn rate outpaces autovacuum.
        await vacuum_and_checkpoint(str(interface.settings.database_url))
    operations = [*operations[:2], fresh.send_message, lambda _: fresh.wait_for_embedding()]
    samples = await measure_interleaved(operations, script[late - margin :])
    late_time, early_time = map(median, samples[::2])
    await main.run_upkeep()
    per_turn = await measure_growth(0, compacted=True) / len(script)

    time_label, size_label = f"Time for turn {middle:,}", f"Stored after {middle:,} turns"
    return PartReport(
        [
            Figure(time_label, times[0], times[1], _STOCK, most_ratio=1 / 2),
            Figure(time_label, times[0], times[2], _TRIMMED),
            Figure(f"{time_label}, and its embedding", times[0] + embedding_time, times[1], _STOCK),
            Figure(
                f"Time for turn {late:,}", late_time, early_time, f"turn {early}", most_ratio=1.25
            ),
            Figure(size_label, live[0], live[1], _STOCK, "bytes", most_ratio=1 / 20),
            Figure(size_label, live[0], live[2], _TRIMMED, "bytes"),
            Figure(f"{size_label}, dead rows too", on_disk[0], on_disk[1], _STOCK, "bytes"),
            Figure(
                f"Stored for each of {late:,} turns",
                per_turn,
                live[0] / middle,
                f"each of {middle:,} turns",
                "bytes",
                most_ratio=1.1,
            ),
        ]
    )


async def _create_interface(env: BenchmarkEnvironment) -> PythonInterface:
    interface = PythonInterface(await env.create_mock_settings(), "talker")
    await open_checkpointer((await interface.memory.get_account()).db)
    return interface


async def _send_messages(send: Callable[[str], Awaitable[None]], messages: list[str]) -> None:
    for message in messages:
        await send(message)
