"""`memorist forget`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from memorist.cli.common import (
    JsonOption,
    UserOption,
    YesOption,
    print_json,
    print_notice,
    print_output,
    run_with_account,
)
from memorist.core.errors import InvalidInput

if TYPE_CHECKING:
    from memorist.memory.forgetting import ForgetPlan, Selection

app = typer.Typer()

_MAX_RESULT_LINES = 200
_QUESTION = "Forget the marked items? y, n, or the numbers to mark or unmark"


@app.command("forget")
def forget_memory(
    text: Annotated[str | None, typer.Argument(help="Words that it was said in.")] = None,
    fact: Annotated[int | None, typer.Option(help="A fact's id instead.")] = None,
    message: Annotated[int | None, typer.Option(help="A message's id instead.")] = None,
    conversation: Annotated[str | None, typer.Option(help="A whole conversation instead.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="An item that stays, such as message:12."),
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A doubtful item that goes too.")
    ] = None,
    user: UserOption = None,
    yes: YesOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove something from every layer of memory. It shows what will go, and asks."""
    from memorist.memory import forgetting

    target = forgetting.ForgetTarget(text, fact, message, conversation)
    selection, plan = forgetting.Selection.from_items(keep or [], include or []), None
    print_text = print_notice if as_json else print_output
    if dry_run or not yes:
        plan = run_with_account(user, lambda a: forgetting.preview_forget(a, target, selection))
        if dry_run:
            print_text(_format_report(plan, "Found", None))
        elif plan or plan.doubtful:
            selection = _prompt_selection(plan, selection, print_text)
    if not dry_run:
        plan = run_with_account(
            user, lambda a: forgetting.forget_target(a, target, selection, plan)
        )
        is_listed = yes or not plan
        print_text(
            _format_report(plan, "Forgot", _MAX_RESULT_LINES)
            if is_listed
            else f"Forgot {plan.counts()}."
        )
    if as_json:
        print_json(plan)


def _format_report(plan: "ForgetPlan", verb: str, limit: int | None) -> str:
    lines = [f"{item.key}  {item.format_line()}" for item in plan.items[:limit]]
    lines.append(f"{verb} {plan.counts()}.")
    if plan.doubtful:
        lines.append(f"Doubtful matches, which stay without --include KEY ({len(plan.doubtful)}):")
        lines += [f"{item.key}  {item.format_line()}" for item in plan.doubtful[:limit]]
    return "\n".join([*lines, *plan.notes])


def _prompt_selection(
    plan: "ForgetPlan", selection: "Selection", print_text: Callable[[str], None]
) -> "Selection":
    """Let the user mark and unmark the items until they confirm. Exit if they decline."""
    from memorist.memory.forgetting import Selection

    items = {str(n): item for n, item in enumerate([*plan.items, *plan.doubtful], 1)}
    marked_keys = {item.key for item in plan.items}
    while True:
        for number, item in items.items():
            if plan.doubtful and item is plan.doubtful[0]:
                print_text("Doubtful matches:")
            print_text(
                f"{number:>3} [{'x' if item.key in marked_keys else ' '}] {item.format_line()}"
            )
        for note in plan.notes:
            print_text(note)
        words = _read_answer().replace(",", " ").split()
        if words in (["y"], ["yes"]):
            keep = {item.key for item in plan.items} - marked_keys
            include = marked_keys.intersection(item.key for item in plan.doubtful)
            return Selection(selection.keep | keep, selection.include | include)
        if words in (["n"], ["no"]):
            print_notice("Nothing was forgotten.")
            raise typer.Exit(1)
        if all(word in items for word in words):
            marked_keys ^= {items[word].key for word in words}
        else:
            print_notice(f"Answer y, n, or numbers from 1 to {len(items)}.")


def _read_answer() -> str:
    try:
        return str(typer.prompt(_QUESTION, default="n", err=True)).lower()
    except typer.Abort:
        if sys.stdin.isatty():
            return "n"
        raise InvalidInput("Nothing was changed. Add --yes to go ahead without asking.") from None
