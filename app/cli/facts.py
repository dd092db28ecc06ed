"""`memorist facts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import (
    JsonOption,
    UserOption,
    print_json,
    print_notice,
    print_output,
    print_table,
    run_with_account,
)

if TYPE_CHECKING:
    from memorist.core.facts import Fact
app = typer.Typer()

TextArgument = Annotated[str, typer.Argument(help='The fact, such as "I live in Oslo".')]


@app.callback(invoke_without_command=True)
def list_facts(
    context: typer.Context,
    history: Annotated[
        bool, typer.Option("--history", help="Show ended, future and unverified facts too.")
    ] = False,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """List, add and correct what is known about you."""
    if context.invoked_subcommand:
        # Otherwise `facts --user bo add` would ignore --user and write to the default user.
        context.default_map = {context.invoked_subcommand: {"user": user, "as_json": as_json}}
        return
    from memorist.memory import facts

    stored_facts = run_with_account(
        user, lambda account: facts.list_facts(account, history=history)
    )
    if as_json:
        print_json(stored_facts)
    elif not stored_facts:
        print_notice("No facts yet. `memorist summarize` finds them in your chats.")
    elif history:
        rows = (
            (fact.id, fact.since, fact.until or "-", fact.status, fact.text)
            for fact in stored_facts
        )
        print_table(["ID", "SINCE", "UNTIL", "STATUS", "FACT"], rows)
    else:
        print_table(
            ["ID", "SINCE", "FACT"], ((fact.id, fact.since, fact.text) for fact in stored_facts)
        )


@app.command("add")
def add_fact(text: TextArgument, user: UserOption = None, as_json: JsonOption = False) -> None:
    """Add a fact. It ends any fact that it contradicts."""
    from memorist.memory import facts

    _print_saved_fact(
        run_with_account(user, lambda account: facts.add_fact(account, text)), as_json
    )


@app.command("correct")
def correct_fact(
    fact_id: Annotated[int, typer.Argument(metavar="ID", help="As `memorist facts` shows it.")],
    text: TextArgument,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a fact. The old one stays in the history."""
    from memorist.memory import facts

    _print_saved_fact(
        run_with_account(user, lambda account: facts.correct_fact(account, fact_id, text)), as_json
    )


def _print_saved_fact(fact: "Fact", as_json: bool) -> None:
    if as_json:
        print_json(fact)
    else:
        print_output(f"Saved fact {fact.id}: {fact.text}")
