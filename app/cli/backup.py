"""`memorist backup`."""

from pathlib import Path

import typer

from memorist.cli.common import YesOption, confirm_action, print_notice
from memorist.core.errors import InvalidInput

app = typer.Typer()


@app.command("backup")
def write_backup(file: Path, yes: YesOption = False) -> None:
    """Write every user's data, the agents and the settings to FILE."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.store.backup import create_backup

    target = file.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InvalidInput(f"{file} can't hold a backup. Name a file in a directory that exists.")
    if target.exists() and not confirm_action(f"{file} exists. Replace it?", yes):
        raise typer.Exit(1)
    asyncio.run(create_backup(load_settings(), target))
    print_notice(f"Backed up to {file}.")
