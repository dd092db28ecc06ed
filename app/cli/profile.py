"""`memorist profile`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from memorist.cli.common import (
    JsonOption,
    UserOption,
    print_json,
    print_notice,
    print_table,
    run_with_account,
)

if TYPE_CHECKING:
    from memorist.memory.account import Account

app = typer.Typer()


@app.command("profile")
def show_profile(
    sources: Annotated[bool, typer.Option("--sources", help="Show each field's facts.")] = False,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the profile that your current facts add up to."""
    from memorist.memory.facts import list_facts, profiles

    async def load_profile(account: "Account") -> dict[str, Any]:
        if not sources:
            return await profiles.get_profile(account)
        fact_ids = await profiles.get_profile_sources(account)
        current_facts = await list_facts(account)
        return {
            name: [fact for fact in current_facts if fact.id in ids]
            for name, ids in fact_ids.items()
        }

    values = run_with_account(user, load_profile)
    if as_json:
        print_json(values)
    elif not values:
        print_notice("The profile is empty. `memorist summarize` fills it from your chats.")
    elif sources:
        rows = (
            (name, fact.id, fact.message_id or "-", fact.quote)
            for name in values
            for fact in values[name]
        )
        print_table(["FIELD", "FACT", "MESSAGE", "QUOTE"], rows)
    else:
        entries = profiles.flatten_profile(values)
        print_table(["FIELD", "VALUE"], ((name, "; ".join(items)) for name, items in entries))
