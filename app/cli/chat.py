"""`memorist chat`."""

import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memorist.cli.common import (
    AppOption,
    UserOption,
    print_notice,
    run_with_account,
)
from memorist.core.attachments import MAX_ATTACHMENT_BYTES, Attachment, load_attachments
from memorist.core.errors import InvalidInput

if TYPE_CHECKING:
    from memorist.memory.account import Account

app = typer.Typer()

_STDIN_NOTICE_SECONDS = 3


@app.command("chat")
def run_chat(
    message: Annotated[str | None, typer.Argument(help="Print one reply, and exit.")] = None,
    user: UserOption = None,
    agent: Annotated[str | None, typer.Option("--agent", "-a", help="An agent's name.")] = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", "-c", help="Start or resume this one.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", "-r", help="Resume the latest one.")] = False,
    recall: Annotated[
        Literal["hybrid", "summary", "messages", "off"], typer.Option(help="What to recall.")
    ] = "hybrid",
    incognito: Annotated[bool, typer.Option("--incognito", help="Store nothing.")] = False,
    attach: Annotated[
        list[Path] | None, typer.Option(help="A text file or an image for the first message.")
    ] = None,
    answer: Annotated[
        str | None, typer.Option(help="Resume the pending tool call: yes, no or a JSON value.")
    ] = None,
    app_path: AppOption = None,
) -> None:
    """Chat with an agent that remembers.

    Piped input is attached to MESSAGE. Without MESSAGE, it is one message a line.
    """
    from memorist.cli.terminal.approval import parse_resume
    from memorist.cli.terminal.session import TerminalSession
    from memorist.memory.recall.background_embedding import wait_for_embedding

    if answer is not None and (message is not None or not (conversation or resume)):
        raise InvalidInput("--answer needs --conversation or --resume, and no message.")
    request = message if answer is None else parse_resume(answer)
    attachments = load_attachments(
        [*(attach or []), *(_read_stdin() if message is not None else [])]
    )

    async def run_session(account: "Account") -> bool:
        session = await TerminalSession.open(
            account, agent, conversation, resume=resume, recall=recall, incognito=incognito
        )
        session.pending_attachments = attachments
        has_succeeded = True
        if request is not None:
            await session.send_message(request)
        elif sys.stdin.isatty():
            await session.run_interactive()
        else:
            has_succeeded = await session.process_lines(sys.stdin)
        await wait_for_embedding(account)
        return has_succeeded

    if not run_with_account(user, run_session):
        raise typer.Exit(1)


def _read_stdin() -> list[Attachment]:
    """Return piped input as an attachment, unless it is blank."""
    if sys.stdin is None or sys.stdin.isatty():
        return []
    # A script may have inherited a pipe that never closes.
    notice = "Waiting for piped input to end. If there is none, add </dev/null."
    timer = threading.Timer(_STDIN_NOTICE_SECONDS, print_notice, [notice])
    timer.start()
    try:
        content = sys.stdin.buffer.read(MAX_ATTACHMENT_BYTES + 1)
    finally:
        timer.cancel()
    return [Attachment("stdin", content)] if content.strip() else []
