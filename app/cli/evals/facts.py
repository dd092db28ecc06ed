"""`memorist eval facts`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from memorist.cli.common import JsonOption, print_json, print_output

app = typer.Typer()


@app.command("facts")
def measure_facts(
    file: Annotated[
        Path | None, typer.Argument(help="Your own histories, in place of the built-in cases.")
    ] = None,
    split: Annotated[Literal["dev", "test"], typer.Option(help="Tune on dev only.")] = "test",
    only: Annotated[Literal["facts", "weights"] | None, typer.Option(help="Default: both.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N cases.")] = None,
    baseline: Annotated[
        Literal["mem0", "langmem"] | None, typer.Option(help="Score this library's facts instead.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score the facts and weights that are stored after whole conversations."""
    import asyncio

    from memorist.core.errors import InvalidInput
    from memorist.core.progress import show_progress
    from memorist.core.settings import load_settings
    from memorist.evals.fact_baselines import evaluate_baseline
    from memorist.evals.facts import FactScore, evaluate_facts, load_histories
    from memorist.evals.scratch_database import open_scratch_database
    from memorist.evals.weights import WeightScore, evaluate_weights

    if (file or baseline) and only == "weights":
        raise InvalidInput("FILE and --baseline score facts only. Omit --only weights.")
    histories = load_histories(split, file)[:limit]

    async def run_cases() -> dict[str, FactScore | WeightScore]:
        scores: dict[str, FactScore | WeightScore] = {}
        async with open_scratch_database(load_settings()) as settings:
            if only != "weights":
                with show_progress("Scoring facts") as progress:
                    scores["facts"] = await (
                        evaluate_baseline(settings, baseline, histories, progress)
                        if baseline
                        else evaluate_facts(settings, histories, progress)
                    )
            if only != "facts" and not (file or baseline):
                scores["weights"] = await evaluate_weights(settings, split, limit)
        return scores

    results = asyncio.run(run_cases())
    if as_json:
        print_json(results)
    else:
        print_output("\n".join(score.format_report() for score in results.values()))
