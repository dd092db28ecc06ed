"""`memorist eval recall`."""

from pathlib import Path
from typing import Annotated

import typer

from memorist.cli.common import JsonOption, print_json, print_notice, print_table

app = typer.Typer()


@app.command("recall")
def measure_recall(
    path: Annotated[Path, typer.Argument(help="A directory of histories, or locomo10.json.")],
    as_json: JsonOption = False,
) -> None:
    """Measure how much evidence recall finds, beside cosine alone and BM25 alone."""
    import asyncio

    from memorist.core.progress import show_progress
    from memorist.core.settings import load_settings
    from memorist.evals.recall.datasets import load_histories
    from memorist.evals.recall.evidence import evaluate_recall

    histories = load_histories(path)
    with show_progress("Evaluating") as progress:
        report = asyncio.run(evaluate_recall(histories, load_settings(), progress))
    if as_json:
        print_json(report)
        return
    rows = [
        [row.kind, row.method, row.questions]
        + [f"{ratio:.3f}" for ratio in (row.at_5, row.at_10, row.at_20, row.in_budget)]
        + [round(row.tokens)]
        for row in report.rows
    ]
    budget = f"in {report.budget_tokens} tokens"
    print_table(["kind", "method", "questions", "at 5", "at 10", "at 20", budget, "tokens"], rows)
    if report.skipped:
        print_notice(f"Skipped {report.skipped} questions whose evidence names no message.")
