"""Times CLI commands from start to exit, and a turn and a search through each interface."""

import sys
from collections.abc import Awaitable, Callable, Mapping
from statistics import median

from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment, create_user_with_history
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import (
    CliInterface,
    HttpInterface,
    HttpMcpInterface,
    OpenAiInterface,
    PythonInterface,
    open_mcp_interface,
)
from memorist.evals.bench.parts.bulk_operations import add_weights
from memorist.evals.bench.processes import (
    MEMORIST_COMMAND,
    build_environment,
    run_command,
    start_server,
)
from memorist.evals.bench.timing import measure_interleaved
from memorist.store.benchmarks import copy_user

_BASELINE = "an empty Python program"


async def measure_commands(env: BenchmarkEnvironment) -> PartReport:
    """Time commands on the embedded server's default database, including server discovery."""
    settings, generator = env.scratch_settings, TextGenerator(seed=2)
    memory = await create_user_with_history(settings, "cli", env.sizes.messages_per_user)
    await add_weights(memory, 365)
    cli, variables = CliInterface(settings, "cli"), build_environment(settings)
    times = await measure_interleaved(
        [
            lambda _: run_command(sys.executable, "-c", "", env=variables),
            lambda _: run_command(*MEMORIST_COMMAND, "--help", env=variables),
            lambda question: cli.run_subcommand("search", question),
            lambda _: cli.fetch_resource("weights"),
        ],
        [generator.generate_question() for _ in range(2 * env.sizes.repeats - 1)],
    )
    baseline, help_time, search_time, list_time = map(median, times)
    return PartReport(
        [
            Figure("memorist --help", help_time, baseline, _BASELINE, most=0.3),
            Figure("memorist search", search_time, baseline, _BASELINE, most=0.7),
            Figure("memorist weight list", list_time, baseline, _BASELINE, most=0.7),
        ]
    )


async def measure_interfaces(env: BenchmarkEnvironment) -> PartReport:
    settings, generator = await env.create_mock_settings(), TextGenerator(seed=2)
    await create_user_with_history(settings, "python", env.sizes.messages_per_user)
    await copy_user(str(settings.database_url), "python", ["http", "openai", "mcp", "remote"])
    async with start_server(settings) as server, open_mcp_interface(settings, "mcp") as mcp:
        python = PythonInterface(settings, "python")
        http = await HttpInterface.from_user(settings, "http", server.http)
        openai = await OpenAiInterface.from_user(settings, "openai", server.http)
        remote = await HttpMcpInterface.from_user(settings, "remote", server.http)
        questions = [generator.generate_question() for _ in range(env.sizes.queries)]
        messages = [generator.generate_message() for _ in questions]
        search = {client.name: client.search_messages for client in (python, http, mcp, remote)}
        send = {client.name: client.send_message for client in (python, http, openai)}
        figures = await _compare_with_first("Search", search, questions)
        return PartReport(figures + await _compare_with_first("Turn", send, messages))


async def _compare_with_first(
    label: str, operations: Mapping[str, Callable[[str], Awaitable[object]]], inputs: list[str]
) -> list[Figure]:
    medians = map(median, await measure_interleaved(list(operations.values()), inputs))
    (first, baseline), *others = zip(operations, medians, strict=True)
    return [Figure(f"{label}, {name}", seconds, baseline, first) for name, seconds in others]
