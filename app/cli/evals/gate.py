"""`memorist eval gate`."""

import typer

from memorist.cli.common import JsonOption, print_json, print_table

app = typer.Typer()


@app.command("gate")
def measure_relevance(as_json: JsonOption = False) -> None:
    """Measure how often recall stays silent when it should not, and the other way round."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.evals.recall.gate import evaluate_relevance

    kinds = asyncio.run(evaluate_relevance(load_settings()))
    if as_json:
        print_json(kinds)
        return
    rows = [
        [
            kind.kind,
            "recall" if kind.should_recall else "stay silent",
            kind.queries,
            len(kind.wrong),
            len(kind.missed) if kind.should_recall else "",
            kind.mean_tokens,
        ]
        for kind in kinds
    ]
    print_table(["kind", "should", "queries", "gate wrong", "evidence missed", "mean tokens"], rows)
