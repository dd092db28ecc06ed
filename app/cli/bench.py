"""`memorist bench`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import (
    JsonOption,
    print_error,
    print_json,
    print_notice,
    print_output,
    print_table,
)
from memorist.core.errors import InvalidInput

if TYPE_CHECKING:
    from memorist.evals.bench.runner import PartResult

app = typer.Typer()

_PART_NAMES = (
    "first-token, model-time, turns, middleware, features, search, commands, doors, chores, "
    "imports, load, isolation or workers"
)


@app.command("bench")
def run_benchmarks(
    names: Annotated[list[str] | None, typer.Argument(help=f"{_PART_NAMES}. Default: all.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Tiny sizes, which only show that it runs.")
    ] = False,
    model: Annotated[
        str, typer.Option(help="The Ollama model to time.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    embed_model: Annotated[
        str, typer.Option(help="The Ollama embedder to time.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure speed and size beside baselines, in a scratch database."""
    from memorist.core.settings import load_settings
    from memorist.evals.bench.runner import describe_machine, run_benchmark, select_parts
    from memorist.evals.bench.sizes import FULL, QUICK

    if markdown and as_json:
        raise InvalidInput("Give only one of --markdown and --json.")
    parts = select_parts(names or [])
    models = {"model": model, "embed_model": embed_model, "summary_model": None}
    settings = load_settings().model_copy(update=models)
    results: list[PartResult] = []

    def record_result(result: "PartResult") -> None:
        results.append(result)
        if result.report.failure:
            print_error(f"{result.part} failed: {result.report.failure}")
        elif not as_json:
            _print_result(result, markdown)
        print_notice(f"{result.part} took {result.seconds:.0f} s.")

    print_notice(f"Measuring {', '.join(parts)} on {describe_machine()}. Leave the machine idle.")
    run_benchmark(parts, QUICK if quick else FULL, settings, record_result)
    if as_json:
        reports = {
            result.part: {"seconds": result.seconds, **result.report.to_dict()}
            for result in results
        }
        print_json({"machine": describe_machine(), "quick": quick, "parts": reports})
    if any(result.report.failure for result in results):
        raise typer.Exit(1)


def _print_result(result: "PartResult", markdown: bool) -> None:
    from memorist.evals.bench.figures import HEADER

    if markdown:
        return print_output(f"### {result.part}\n\n{result.report.to_markdown()}\n")
    print_output(f"\n{result.part}")
    print_table(HEADER, [figure.to_row() for figure in result.report.figures])
    for line in result.report.notes:
        print_output(line)
    return None
