"""`memorist export`."""

from pathlib import Path
from typing import Annotated

import typer

from memorist.cli.common import JsonOption, UserOption, print_json, print_output, run_with_account
from memorist.core.progress import show_progress
from memorist.core.text import format_count

app = typer.Typer()


@app.command("export")
def export_memory(
    file: Annotated[Path, typer.Argument(help="The JSON Lines file to write.")],
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write all of your conversations, facts and measurements to one file."""
    from memorist.memory.export import export_user

    with show_progress("Exporting") as progress:
        counts = run_with_account(user, lambda account: export_user(account, file, progress))
    if as_json:
        return print_json(counts)
    kinds = ("conversation", "message", "statement", "measurement")
    return print_output(
        f"Exported {', '.join(format_count(counts[kind], kind) for kind in kinds)} to {file}."
    )
