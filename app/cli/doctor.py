"""`memorist doctor`."""

import typer

from memorist.cli.common import JsonOption, print_error, print_json, print_output

app = typer.Typer()


@app.command("doctor")
def check_health(as_json: JsonOption = False) -> None:
    """Check the database, the models, Ollama if they need it, and pending upkeep."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.memory.health import run_checks

    checks = asyncio.run(run_checks(load_settings()))
    if as_json:
        print_json(checks)
    else:
        print_output(
            "\n".join(f"{'ok  ' if c.ok else 'FAIL'}  {c.name}: {c.detail}" for c in checks)
        )
    if failed_checks := [check for check in checks if not check.ok]:
        print_error(failed_checks[0].detail)
        raise typer.Exit(1)
