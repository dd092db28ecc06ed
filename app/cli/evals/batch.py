"""The options and reporting shared by `eval simulate` and `eval answers`."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memorist.cli.common import print_json, print_notice, print_table
from memorist.core.errors import InvalidInput, MemoristError

if TYPE_CHECKING:
    from memorist.evals.batch import Batch
    from memorist.evals.configurations import Configuration
    from memorist.evals.reporting.results import CaseResult, Metric

CompareOption = Annotated[
    str,
    typer.Option(
        "--compare",
        "--recall",
        metavar="MODES",
        help="Recall modes, with commas between: off, summary, messages, hybrid, or MODE@MODEL.",
    ),
]
ModelOption = Annotated[
    str | None, typer.Option(help="The agent's model. Default: the configured one.")
]
JudgeOption = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Also have a model grade answers.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=10**9, help="Decides all that is drawn.")]
ConcurrencyOption = Annotated[int, typer.Option(min=1, max=64, help="Cases that run at once.")]
OutOption = Annotated[
    Path | None, typer.Option(help="The run's directory. Default: a new one in ./eval-results.")
]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Keep the finished cases in --out.")]
UploadOption = Annotated[
    bool, typer.Option("--upload", help="Send the cases and results to LangSmith.")
]
FailUnderOption = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Fail if the last mode's score is below this, from 0 to 1."),
]


@dataclass(frozen=True, slots=True)
class BatchCommand:
    """The options of one batch evaluation."""

    command: str
    configurations: list["Configuration"]
    concurrency: int
    out: Path | None
    resume: bool
    upload: bool
    fail_under: float | None
    as_json: bool

    def run_and_report(
        self,
        run_cases: Callable[["Batch"], Coroutine[Any, Any, list["CaseResult"]]],
        primary_metric: "Metric",
        setup: dict[str, str],
    ) -> None:
        """Run the cases and write the report. Raise if any fails or the score is too low."""
        import asyncio

        from memorist.evals.batch import Batch
        from memorist.evals.reporting.journal import Journal
        from memorist.evals.reporting.report import Report, render_html

        if self.resume and not self.out:
            raise InvalidInput("--resume needs --out, with the directory of the run to go on with.")
        timestamp = f"{datetime.now().astimezone():%Y%m%d-%H%M%S-%f}"[:-3]
        output_directory = self.out or Path("eval-results", f"{self.command}-{timestamp}")
        journal, title = (
            Journal(output_directory, resume=self.resume),
            f"memorist eval {self.command}",
        )
        batch = Batch(title, self.configurations, journal, self.concurrency, self.upload)

        try:
            report = Report.from_results(
                title, setup, primary_metric, asyncio.run(run_cases(batch))
            )
        except KeyboardInterrupt:
            print_notice(f"Stopped. To go on, run it again with --out {output_directory} --resume.")
            raise
        report_path = journal.prepare_path("report.html")
        report_path.write_text(render_html(report), encoding="utf-8")
        if self.as_json:
            print_json(report)
        else:
            header, *rows = report.to_table()
            print_table(header, rows)
        for notice in [*report.get_warnings(), f"The report is {report_path}"]:
            print_notice(notice)
        if error_count := sum(len(summary.errors) for summary in report.summaries):
            raise MemoristError(
                f"{error_count} of the cases broke off. "
                f"To retry them, add --out {output_directory} --resume."
            )
        if self.fail_under is not None:
            scores = report.summaries[-1].scores
            if "private" in scores and scores["private"].mean < 1:
                raise MemoristError("Something leaked. The report has the transcript.")
            if primary_metric not in scores or scores[primary_metric].mean < self.fail_under:
                score = f"{scores[primary_metric].mean:.3f}" if primary_metric in scores else "void"
                raise MemoristError(f"The score is {score}, short of {self.fail_under:g}.")
