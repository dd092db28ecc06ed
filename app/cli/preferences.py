"""`memorist preferences`."""

from typing import Annotated, Literal

import typer

from memorist.cli.common import JsonOption, UserOption, print_json, print_table, run_with_account

app = typer.Typer()


@app.command("preferences")
def set_preferences(
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Lisbon.")] = None,
    weight_unit: Annotated[
        Literal["kg", "lb"] | None, typer.Option(help="Show every weight in this unit.")
    ] = None,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set your time zone and weight unit."""
    from memorist.memory.preferences import update_preferences
    from memorist.store.preferences import Preferences

    changes = Preferences(timezone, weight_unit)
    account = run_with_account(user, lambda account: update_preferences(account, changes))
    zone_name, unit = str(account.zone), account.preferences.weight_unit
    if as_json:
        return print_json({"timezone": zone_name, "weight_unit": unit})
    return print_table(["TIME ZONE", "WEIGHT UNIT"], [(zone_name, unit or "as entered")])
