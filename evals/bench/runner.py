"""Runs benchmark parts sequentially on a scratch database."""

import asyncio
import os
import platform
import signal
import tempfile
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from memorist.core.errors import InvalidInput, MemoristError
from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.evals.bench.environment import BenchmarkEnvironment
from memorist.evals.bench.figures import PartReport
from memorist.evals.bench.mock_ollama import CHAT_MODEL, EMBED_MODEL
from memorist.evals.bench.parts import (
    bulk_operations,
    commands,
    concurrency,
    features,
    first_token,
    imports,
    load,
    middleware,
    model_time,
    search,
    turns,
)
from memorist.evals.bench.processes import start_model_server
from memorist.evals.bench.sizes import Sizes
from memorist.evals.scratch_database import open_scratch_database
from memorist.store import benchmarks
from memorist.store.database import open_database
from memorist.store.postgres import embedded

Part = Callable[[BenchmarkEnvironment], Coroutine[None, None, PartReport]]

PARTS: dict[str, Part] = {
    "first-token": first_token.measure_first_token,
    "model-time": model_time.measure_model_time,
    "turns": turns.measure_turns,
    "middleware": middleware.measure_middleware,
    "features": features.measure_features,
    "search": search.measure_search,
    "commands": commands.measure_commands,
    "doors": commands.measure_interfaces,
    "chores": bulk_operations.measure_bulk_operations,
    "imports": imports.measure_imports,
    "load": load.measure_load,
    "isolation": concurrency.measure_isolation,
    "workers": concurrency.measure_workers,
}


@dataclass(frozen=True, slots=True)
class PartResult:
    part: str
    seconds: float
    report: PartReport


def select_parts(names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in PARTS:
            raise InvalidInput(f"There is no benchmark {name!r}. Choose from {', '.join(PARTS)}.")
    return list(dict.fromkeys(names or PARTS))


def describe_machine() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"{os.cpu_count()} cores, {system}, Python {platform.python_version()}"


def run_benchmark(
    names: Sequence[str],
    sizes: Sizes,
    user_settings: Settings,
    on_result: Callable[[PartResult], None],
) -> None:
    """Run the parts `names` and pass each result to `on_result`.

    `user_settings` selects the real Ollama and its models.
    """
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]  # Tracing would add latency and send data to LangSmith.
    # Handle SIGTERM like SIGINT, so that the scratch Postgres is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stack = AsyncExitStack()
    with asyncio.Runner() as runner:
        try:
            env = runner.run(_create_environment(stack, sizes, user_settings))
            for name in names:
                start_time = time.monotonic()
                report = _run_part(PARTS[name], env)
                runner.run(benchmarks.drop_databases(embedded.start_postgres(env.scratch_settings)))
                on_result(PartResult(name, time.monotonic() - start_time, report))
        finally:
            runner.run(stack.aclose())


def _run_part(part: Part, env: BenchmarkEnvironment) -> PartReport:
    """Run `part` on a new event loop, so that its pools and upkeep tasks end with it."""
    try:
        return asyncio.run(part(env))
    except Exception as error:  # noqa: BLE001 - a baseline may raise any exception
        cause = str(error) if isinstance(error, MemoristError) else repr(error)
        return PartReport(failure=to_single_line(cause, 400))


async def _create_environment(
    stack: AsyncExitStack, sizes: Sizes, user_settings: Settings
) -> BenchmarkEnvironment:
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="memorist-bench-"))
    defaults = Settings.model_construct(home=Path(home), cache=user_settings.cache)
    settings = await stack.enter_async_context(open_scratch_database(defaults))
    await open_database(settings)
    url = await stack.enter_async_context(start_model_server())
    mock = {"ollama_host": url, "model": CHAT_MODEL, "embed_model": EMBED_MODEL}
    return BenchmarkEnvironment(sizes, settings.model_copy(update=mock), user_settings)
