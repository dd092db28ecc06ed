"""`memorist search`."""

from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import (
    AgentFilterOption,
    JsonOption,
    UserOption,
    print_json,
    print_notice,
    print_table,
    run_with_account,
)

if TYPE_CHECKING:
    from memorist.core.types import SearchHit
    from memorist.memory.account import Account

app = typer.Typer()

_SNIPPET_CHARS = 200


@app.command("search")
def search_memory(
    query: Annotated[list[str], typer.Argument(help="A question, or a few key words.")],
    limit: Annotated[int, typer.Option("--limit", "-n", help="How many messages.")] = 10,
    agent: AgentFilterOption = None,
    conversation: Annotated[
        str | None, typer.Option("--conversation", "-c", help="Only this conversation's.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="From this day: 2026-03-01, March.")] = None,
    until: Annotated[str | None, typer.Option(help="Up to and including this day.")] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the messages and facts that best answer a query."""
    from memorist.core.progress import show_progress
    from memorist.memory.dates.periods import parse_period
    from memorist.memory.recall.search import extract_snippet, search_messages

    text = " ".join(query)

    async def find_hits(account: "Account") -> "tuple[list[SearchHit], tzinfo]":
        today = account.now().date()
        with show_progress("Searching") as progress:
            hits = await search_messages(
                account,
                text,
                limit=limit,
                agent=agent,
                conversation=conversation,
                since=None if since is None else parse_period(since, today).first,
                until=None if until is None else parse_period(until, today).last,
                progress=progress,
                on_warning=print_notice,
            )
        return hits, account.zone

    hits, zone = run_with_account(user, find_hits)
    if as_json:
        print_json(hits)
    elif not hits:
        print_notice("Nothing was found.")
    else:
        rows = [
            (
                hit.id or f"fact {hit.fact_id}",
                hit.at.astimezone(zone).date(),
                hit.conversation or "",
                hit.name or hit.role,
                extract_snippet(hit.text, text, _SNIPPET_CHARS),
            )
            for hit in hits
        ]
        print_table(["id", "date", "conversation", "speaker", "text"], rows)
