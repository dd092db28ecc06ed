"""`memorist eval scale`."""

from pathlib import Path
from typing import Annotated

import typer

from memorist.cli.common import JsonOption, print_json, print_table

app = typer.Typer()


@app.command("scale")
def measure_scale(
    path: Annotated[Path, typer.Argument(help="The data set whose texts and questions to use.")],
    messages: Annotated[int, typer.Option(min=1, help="How long a history.")] = 100_000,
    queries: Annotated[int, typer.Option(min=1, help="How many questions.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """Time search in a long history, and compare it with ranking every message."""
    import asyncio
    from dataclasses import astuple

    from memorist.core.settings import load_settings
    from memorist.evals.recall.datasets import load_histories
    from memorist.evals.recall.scale import evaluate_scale

    timing = asyncio.run(evaluate_scale(load_histories(path), load_settings(), messages, queries))
    if as_json:
        print_json(timing)
        return
    print_table(
        ["messages", "queries", "median ms", "p95 ms", "share of exact top 10", "first ms"],
        [astuple(timing)],
    )
