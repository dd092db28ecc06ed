"""`memorist restore`."""

from pathlib import Path

import typer

from memorist.cli.common import YesOption, confirm_action, print_notice
from memorist.core.errors import Conflict

app = typer.Typer()


@app.command("restore")
def load_backup(file: Path, yes: YesOption = False) -> None:
    """Load a backup. It asks before it replaces any data."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.store import backup

    settings = load_settings()
    try:
        asyncio.run(backup.restore_backup(settings, file, replace=yes))
    except Conflict as conflict:
        if not confirm_action(f"{conflict} Replace all of it, for every user?", yes):
            raise typer.Exit(1) from None
        asyncio.run(backup.restore_backup(settings, file, replace=True))
    print_notice(f"Restored {file}.")
