"""The `memorist` command."""

import atexit
import gc
import os
import sys

import typer

from memorist.cli import (
    agents,
    backup,
    bench,
    chat,
    conversations,
    db,
    doctor,
    erase,
    evals,
    export,
    facts,
    forget,
    import_,
    mcp,
    preferences,
    profile,
    restore,
    search,
    serve,
    setup,
    studio,
    summarize,
    users,
    weight,
)
from memorist.cli.common import print_error
from memorist.core.errors import MemoristError

_GC_THRESHOLD = 50_000

app = typer.Typer(
    help="A chat agent that remembers, on your own machine.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(chat.app)
app.add_typer(conversations.app)
app.add_typer(search.app)
app.add_typer(summarize.app)
app.add_typer(profile.app)
app.add_typer(preferences.app)
app.add_typer(facts.app, name="facts")
app.add_typer(forget.app)
app.add_typer(erase.app)
app.add_typer(weight.app, name="weight")
app.add_typer(agents.app, name="agents")
app.add_typer(serve.app)
app.add_typer(mcp.app)
app.add_typer(users.app, name="users")
app.add_typer(doctor.app)
app.add_typer(setup.app)
app.add_typer(backup.app)
app.add_typer(restore.app)
app.add_typer(db.app, name="db")
app.add_typer(import_.app)
app.add_typer(export.app)
app.add_typer(studio.app)
app.add_typer(evals.app, name="eval")
app.add_typer(bench.app)


def main() -> None:
    # With the default threshold, garbage collection during imports dominates a short command.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        app(prog_name="memorist")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MemoristError, OSError) as error:
        print_error(error)
        sys.exit(1)
