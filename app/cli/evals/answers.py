"""`memorist eval answers`."""

from pathlib import Path
from typing import Annotated

import typer

from memorist.cli.common import JsonOption
from memorist.cli.evals.batch import (
    BatchCommand,
    CompareOption,
    ConcurrencyOption,
    FailUnderOption,
    JudgeOption,
    ModelOption,
    OutOption,
    ResumeOption,
    SeedOption,
    UploadOption,
)

app = typer.Typer()


@app.command("answers")
def score_answers(
    path: Annotated[Path, typer.Argument(help="A directory of histories with their questions.")],
    sample: Annotated[int | None, typer.Option(min=1, help="Ask only this many questions.")] = None,
    history: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this history. Repeat for more.")
    ] = None,
    compare: CompareOption = "hybrid",
    model: ModelOption = None,
    judge: JudgeOption = None,
    seed: SeedOption = 0,
    concurrency: ConcurrencyOption = 1,
    out: OutOption = None,
    resume: ResumeOption = False,
    upload: UploadOption = False,
    fail_under: FailUnderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score answers to questions about long histories, by token F1.

    Further modes: quotes is hybrid without upkeep, messages-filled is messages with as many tokens
    as hybrid recalls, and evidence quotes only the true evidence.
    """
    from memorist.core.settings import load_settings
    from memorist.evals.configurations import parse_configurations
    from memorist.evals.recall.answer_quality import MODES, evaluate_answers, sample_questions

    configurations, settings = parse_configurations(compare, MODES), load_settings(model=model)
    questions = sample_questions(path, history or [], sample, seed)
    setup = {
        "Histories": ", ".join(dict.fromkeys(question.history.name for question in questions)),
        "Questions": str(len(questions)),
        "Seed": str(seed),
        "Agent": settings.model or "the preset's model",
    }
    command = BatchCommand(
        "answers", configurations, concurrency, out, resume, upload, fail_under, as_json
    )
    command.run_and_report(
        lambda batch: evaluate_answers(batch, settings, questions, judge), "f1", setup
    )
