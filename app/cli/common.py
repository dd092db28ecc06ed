"""Options, output functions and event loop entry points shared by the commands.

Command modules import slow dependencies inside the command, so that `--help` starts quickly.
"""

import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from memorist.core.errors import InvalidInput
from memorist.core.text import replace_control_characters, to_single_line

if TYPE_CHECKING:
    from memorist.memory.account import Account
    from memorist.store.database import Database

T = TypeVar("T")


UserOption = Annotated[
    str | None, typer.Option("--user", "-u", help="Whose memory. Default: your login name.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]
AgentFilterOption = Annotated[str | None, typer.Option("--agent", "-a", help="Only this agent's.")]


def _load_app(path: str | None) -> None:
    """Import the app, and check its names, before the command starts anything."""
    if path:
        from memorist.core.app import APP_VARIABLE, get_app_agents
        from memorist.memory.agents import validate_app

        os.environ[APP_VARIABLE] = path
        get_app_agents()
        run_with_database(validate_app)


AppOption = Annotated[
    str | None,
    typer.Option(
        "--app",
        metavar="MODULE:ATTRIBUTE",
        envvar="MEMORIST_APP",
        callback=_load_app,
        help="Load this list of Agent objects. The first is the default agent.",
    ),
]


def run_with_account(user: str | None, operation: Callable[["Account"], Awaitable[T]]) -> T:
    """Run `operation` on the account of `user` (default: the login name) and return its result."""
    import asyncio

    from memorist.core.settings import get_login_name, load_settings
    from memorist.memory.account import open_account

    async def run_operation() -> T:
        name = get_login_name() if user is None else user
        return await operation(await open_account(name, load_settings()))

    return asyncio.run(run_operation())


def run_with_database(operation: Callable[["Database"], Awaitable[T]]) -> T:
    """Run `operation` on the configured database and return its result."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.store.database import open_database

    async def run_operation() -> T:
        return await operation(await open_database(load_settings()))

    return asyncio.run(run_operation())


def print_output(text: str) -> None:
    """Print `text` on stdout, with control characters replaced."""
    print(replace_control_characters(text), flush=True)


def print_notice(text: str) -> None:
    """Print `text` on stderr, so that piped stdout holds only data."""
    print(replace_control_characters(text), file=sys.stderr, flush=True)


def print_error(error: object) -> None:
    """Print `error` on stderr as one line."""
    print_notice(f"memorist: {to_single_line(str(error))}")


def print_json(data: Any) -> None:
    """Print records, dates and plain values as JSON."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(data)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Put long text last, since that column is not padded."""
    lines = [list(header), *([to_single_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    print_output(
        "\n".join("  ".join([*map(str.ljust, line, widths), line[-1]]).rstrip() for line in lines)
    )


def confirm_action(question: str, yes: bool) -> bool:
    """Return whether the user confirms `question`. `yes` skips the prompt."""
    if yes:
        return True
    try:
        return typer.confirm(replace_control_characters(question), err=True)
    except typer.Abort:
        if sys.stdin.isatty():
            return False
        raise InvalidInput("Nothing was changed. Add --yes to go ahead without asking.") from None
