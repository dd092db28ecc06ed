"""Progress bars, notices and confirmation prompts on stderr."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from memorist.core.text import replace_control_characters
from memorist.core.types import ProgressCallback


@contextmanager
def show_progress(label: str) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    from rich import progress as rich_progress
    from rich.console import Console

    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        # Ctrl-C abandons a download's daemon thread, which could not restore the cursor.
        bar.console.show_cursor()
        task = bar.add_task(replace_control_characters(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_notice(text: str) -> None:
    print(replace_control_characters(text), file=sys.stderr, flush=True)


def ask_confirmation(question: str) -> bool:
    """Prompt for yes (the default) or no. Without a terminal, return True."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return True
    print(f"{question} [Y/n] ", end="", file=sys.stderr, flush=True)
    # Unbuffered, because Python aborts at exit if a thread still waits on buffered stdin.
    answer = os.read(sys.stdin.fileno(), 1024)
    return bool(answer) and answer.strip().lower() in (b"", b"y", b"yes")
