"""`memorist import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import JsonOption, UserOption, print_json, print_output, run_with_account
from memorist.core.errors import ModelError
from memorist.core.progress import show_progress
from memorist.core.text import format_count
from memorist.core.types import DEFAULT_AGENT

if TYPE_CHECKING:
    from memorist.memory.account import Account
    from memorist.memory.importers import ImportReport

app = typer.Typer()

_MAX_SKIP_REASONS = 20


@app.command("import")
def import_history(
    file: Annotated[Path, typer.Argument(help="A JSON or JSON Lines file, a zip or a directory.")],
    user: UserOption = None,
    agent: Annotated[
        str, typer.Option("--agent", "-a", help="The agent that recalls these conversations.")
    ] = DEFAULT_AGENT,
    as_json: JsonOption = False,
) -> None:
    """Import native JSON Lines, or an export from ChatGPT, Claude or Memorist."""
    from memorist.memory import agents
    from memorist.memory.importers.pipeline import embed_imported_data, store_file

    async def import_file(account: "Account") -> "ImportReport":
        await agents.get_agent(account.db, agent)
        with show_progress("Importing") as progress:
            report = await store_file(account, file, agent=agent, progress=progress)
        with show_progress("Embedding") as progress:
            return await embed_imported_data(account, report, progress)

    report = run_with_account(user, import_file)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if report.embed_error:
        raise ModelError(
            "The messages are stored and can be found by keyword, but some have no vectors yet. "
            f"{report.embed_error} Then run this import again to finish."
        )


def _print_report(report: "ImportReport") -> None:
    conversations = format_count(report.conversations, "conversation")
    counts = [f"{format_count(report.messages, 'message')} in {conversations}"]
    counts += [format_count(report.facts, "fact")] * bool(report.facts)
    counts += [format_count(report.measurements, "measurement")] * bool(report.measurements)
    print_output(f"Imported {', '.join(counts)}.")
    if report.differing:
        print_output(
            f"{report.differing:,} of them had the id or place of a different stored message. "
            "Both are kept."
        )
    reasons = sorted(report.skipped.items(), key=lambda item: -item[1])
    for reason, count in reasons[:_MAX_SKIP_REASONS]:
        print_output(f"Skipped {count:,}: {reason}")
    if other_reasons := reasons[_MAX_SKIP_REASONS:]:
        other_count = sum(count for _, count in other_reasons)
        print_output(f"Skipped {other_count:,} for other reasons; --json lists them.")
    for description in report.unreadable:
        print_output(f"Unreadable: {description}")
