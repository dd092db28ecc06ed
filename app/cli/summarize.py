"""`memorist summarize`."""

from typing import Annotated

import typer

from memorist.cli.common import AppOption, JsonOption, print_error, print_json, print_output
from memorist.core.text import format_count

app = typer.Typer()


@app.command("summarize")
def run_upkeep(
    user: Annotated[
        str | None, typer.Option("--user", "-u", help="Only this user's. Default: everyone's.")
    ] = None,
    rebuild: Annotated[
        bool,
        typer.Option(
            "--rebuild",
            help="Derive summaries and facts anew. Facts that you entered or corrected stay.",
        ),
    ] = False,
    as_json: JsonOption = False,
    app_path: AppOption = None,
) -> None:
    """Write the summaries and facts that are due, imported conversations included."""
    import asyncio

    from memorist.core.limits import validate_name
    from memorist.core.progress import show_progress
    from memorist.core.settings import load_settings
    from memorist.memory.upkeep.jobs import UpkeepReport, reset_facts, run_due_upkeep

    user_id = None if user is None else validate_name(user, "user id")
    settings = load_settings()

    async def run_jobs() -> UpkeepReport:
        if rebuild:
            await reset_facts(settings, user_id)
        with show_progress("Summarizing") as progress:
            return await run_due_upkeep(settings, user_id, progress)

    result = asyncio.run(run_jobs())
    if as_json:
        print_json(result)
    elif result.summarized or not result.failures:
        print_output(f"Summarized {format_count(result.summarized, 'conversation')}.")
    for failure in result.failures:
        print_error(f"{failure.conversation} of {failure.user_id}: {failure.error}")
    if result.failures:
        raise typer.Exit(1)
