"""Times search and import against mem0 on pgvector."""

import json
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from statistics import median

from memorist.core.errors import MemoristError
from memorist.core.settings import Settings
from memorist.evals.bench.baselines.mem0_store import open_mem0
from memorist.evals.bench.corpus import TextGenerator, write_history
from memorist.evals.bench.environment import BenchmarkEnvironment, describe_missing_package
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import SEARCH_LIMIT, PythonInterface
from memorist.evals.bench.timing import compute_p95, measure_interleaved, measure_seconds
from memorist.models.embeddings import Embedder
from memorist.store.benchmarks import vacuum_and_checkpoint

_WARM_UP_QUERIES = 10


async def measure_search(env: BenchmarkEnvironment) -> PartReport:
    sizes = env.sizes
    real = await env.create_real_settings()
    mock = await env.create_mock_settings()
    figures = await _compare_with_mem0(env, mock, sizes.searched_messages, "instant")
    figures += await _compare_with_mem0(env, real, sizes.embedded_messages, "real")
    notes = [f"The real embedder is {real.embed_model}.", describe_missing_package("mem0")]
    return PartReport(figures, list(filter(None, notes)))


async def _compare_with_mem0(
    env: BenchmarkEnvironment, settings: Settings, message_count: int, embedder: str
) -> list[Figure]:
    english = embedder == "real"
    path = write_history(settings.home / "searched.jsonl", message_count, english=english)
    generator = TextGenerator(seed=2, english=english)
    queries = [generator.generate_question() for _ in range(env.sizes.queries)]
    interface = PythonInterface(settings, "searcher")
    await interface.memory.get_account()
    [vector] = await Embedder(settings).embed_queries(["This loads the model."])

    imports = [await measure_seconds(interface.memory.import_file(path))]
    await vacuum_and_checkpoint(str(settings.database_url))
    operations: list[Callable[[str], Awaitable[list[object]]]] = [interface.search_messages]
    with ExitStack() as stack:
        if not describe_missing_package("mem0"):
            url = await env.create_database()
            mem0 = stack.enter_context(open_mem0(settings, url, len(vector)))
            records = map(json.loads, path.read_text().splitlines())
            imports.append(await measure_seconds(mem0.add_messages(records)))
            await vacuum_and_checkpoint(url)
            operations.append(lambda query: mem0.search_messages(query, SEARCH_LIMIT))
        for search in operations:
            if not any(
                [await search(generator.generate_question()) for _ in range(_WARM_UP_QUERIES)]
            ):
                raise MemoristError("The warm-up searches returned no hits, so timing is invalid.")
        # The sides ask for different context sizes, so alternating would reload a real embedder.
        groups = [[search] for search in operations] if english else [operations]
        searches = [
            times for group in groups for times in await measure_interleaved(group, queries)
        ]

    def build_figure(measure: str, values: list[float], most_ratio: float | None = 1 / 2) -> Figure:
        value, *baselines = values
        name = f"{measure} {message_count:,} messages, {embedder} embedder"
        return Figure(name, value, next(iter(baselines), None), "mem0", most_ratio=most_ratio)

    return [
        build_figure("Import", imports),
        build_figure("Search", list(map(median, searches))),
        build_figure("Search p95,", list(map(compute_p95, searches)), None),
    ]
