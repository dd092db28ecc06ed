"""`memorist conversations`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import (
    AgentFilterOption,
    JsonOption,
    UserOption,
    print_json,
    print_output,
    print_table,
    run_with_account,
)

if TYPE_CHECKING:
    from memorist.memory.account import Account

app = typer.Typer()


@app.command("conversations")
def show_conversations(
    name: Annotated[str | None, typer.Argument(help="Print this one's messages.")] = None,
    user: UserOption = None,
    agent: AgentFilterOption = None,
    as_json: JsonOption = False,
) -> None:
    """List conversations, the most recent first, or print one."""
    if name is None:
        run_with_account(user, lambda account: _print_conversations(account, agent, as_json))
    else:
        run_with_account(user, lambda account: _print_transcript(account, name, as_json))


async def _print_conversations(account: "Account", agent: str | None, as_json: bool) -> None:
    from memorist.core.text import to_single_line
    from memorist.store import conversations

    async with account.db.connection() as conn:
        listing = await conversations.list_conversations(conn, account.user_id, agent=agent)
    if as_json:
        return print_json(listing)
    zone = account.zone
    rows = [
        (
            conversation.session_id,
            conversation.agent,
            f"{conversation.updated_at.astimezone(zone):%Y-%m-%d %H:%M}",
            conversation.messages,
            to_single_line(conversation.title or conversation.opening, 60),
        )
        for conversation in listing
    ]
    return print_table(["CONVERSATION", "AGENT", "LAST", "MESSAGES", "TITLE"], rows)


async def _print_transcript(account: "Account", name: str, as_json: bool) -> None:
    from memorist.core.limits import validate_name
    from memorist.store import conversations, messages

    async with account.db.connection() as conn:
        conversation = await conversations.require_by_session_id(
            conn, account.user_id, validate_name(name, "conversation")
        )
        transcript = await messages.fetch_messages(conn, account.user_id, conversation.id)
    if as_json:
        return print_json(transcript)
    for message in transcript:
        local_time = message.at.astimezone(account.zone)
        speaker = message.name or (message.details or {}).get("agent") or message.role
        print_output(f"[{message.id}] {local_time:%Y-%m-%d %H:%M} {speaker}: {message.content}")
    return None
