"""`memorist weight`."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
from memorist.core.errors import InvalidInput, NotFound
from memorist.core.text import format_count

if TYPE_CHECKING:
    from memorist.memory.account import Account
    from memorist.memory.records.measurements import History
    from memorist.memory.records.tracker import Tracker

app = typer.Typer(help="Record, import and plot your weight.", no_args_is_help=True)

SinceOption = Annotated[str | None, typer.Option(help="From this date: 2026-03-01, 'last month'.")]
UntilOption = Annotated[str | None, typer.Option(help="Up to and including this date.")]
LastOption = Annotated[int | None, typer.Option(help="Only the latest N.", metavar="N")]

_NO_WEIGHTS_NOTICE = (
    "No weight is recorded for those days. Add one with `memorist weight add 75.5 kg`."
)


@app.command("add")
def add_weight(
    weight: Annotated[list[str], typer.Argument(help="75.5 kg, 167 lb yesterday, 11 st 4 lb.")],
    day: Annotated[str | None, typer.Option("--date", help="Default: today.")] = None,
    unit: Annotated[str | None, typer.Option(help="kg, lb or st.")] = None,
    user: UserOption = None,
) -> None:
    """Record a day's weight, or correct it."""
    from memorist.memory.dates.periods import find_periods
    from memorist.memory.records import WEIGHT, measurements
    from memorist.memory.records.quantities import parse_quantity

    async def record_weight(account: "Account") -> str:
        amount, date_text, today = " ".join(weight), day, account.now().date()
        if date_text is None and (periods := find_periods(amount, today)):
            amount, date_text = amount[: periods[0].start], amount[periods[0].start :]
        quantity = parse_quantity(WEIGHT, f"{amount.removesuffix(' on ')} {unit or ''}")
        if quantity is None:
            input_text = " ".join([*weight, unit or ""]).strip()
            raise InvalidInput(
                f"{input_text!r} is not a weight. Write 75.5 kg, 167 lb or 11 st 4 lb."
            )
        latest = await measurements.get_latest_measurement(account, WEIGHT)
        input_unit = quantity.infer_unit(WEIGHT, latest.value if latest else None)
        value = quantity.to_base_unit(WEIGHT, input_unit) / WEIGHT.unit_sizes[input_unit]
        measured_on = today if date_text is None else _parse_day(date_text, today)
        entry = await measurements.record(account, WEIGHT, value, measured_on, unit=input_unit)
        return entry.format_confirmation(measurements.apply_display_unit(account, WEIGHT))

    print_output(run_with_account(user, record_weight))


@app.command("list")
def list_weights(
    since: SinceOption = None,
    until: UntilOption = None,
    last: LastOption = None,
    user: UserOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the weights, oldest first, with their trend."""
    from memorist.memory.records.report import format_history_summary

    tracker, history = _load_history(user, since, until, last)
    rows = history.measurements
    if as_json:
        print_json([{"date": row.day, "kg": round(row.value, 2)} for row in rows])
    elif rows:
        print_table(
            ["Date", "Weight"],
            [(row.day, tracker.format_value(row.value, row.unit)) for row in rows],
        )
        print_notice(format_history_summary(tracker, history))
    else:
        print_notice(_NO_WEIGHTS_NOTICE)


@app.command("chart")
def plot_weights(
    since: SinceOption = None,
    until: UntilOption = None,
    last: LastOption = None,
    user: UserOption = None,
) -> None:
    """Plot the weights in the terminal."""
    import shutil

    import plotille

    from memorist.memory.records.report import format_history_summary

    tracker, history = _load_history(user, since, until, last)
    if not history.count:
        print_notice(_NO_WEIGHTS_NOTICE)
        return
    if history.count > 1:
        days = [row.day.toordinal() for row in history.measurements]
        values = [tracker.convert_for_display(row.value) for row in history.measurements]
        figure = plotille.Figure()
        figure.width, figure.height = max(shutil.get_terminal_size().columns - 24, 20), 12
        figure.origin, figure.x_label = False, "date"
        figure.y_label = tracker.display_unit or tracker.unit
        figure.x_ticks_fkt = lambda day, _: f"{date.fromordinal(round(day)):%d%b%y}"
        figure.y_ticks_fkt = lambda value, _: f"{value:.2f}"
        # The upper limits are exclusive.
        figure.set_x_limits(days[0], days[-1] + 0.01)
        figure.set_y_limits(min(values), max(values) + max((max(values) - min(values)) / 12, 0.1))
        figure.plot(days, values)
        print_output(figure.show())
    print_output(format_history_summary(tracker, history))


@app.command("delete")
def delete_weight(
    day: Annotated[list[str], typer.Argument(help="2026-03-18, yesterday.")],
    user: UserOption = None,
) -> None:
    """Delete a day's weight."""
    from memorist.memory.records import WEIGHT, measurements

    async def delete_day(account: "Account") -> str:
        measured_on = _parse_day(" ".join(day), account.now().date())
        if deleted := await measurements.delete_measurement(account, WEIGHT, measured_on):
            tracker = measurements.apply_display_unit(account, WEIGHT)
            return f"Deleted {tracker.format_value(deleted.value, deleted.unit)} of {measured_on}."
        raise NotFound(f"No weight is recorded for {measured_on}. See `memorist weight list`.")

    print_output(run_with_account(user, delete_day))


@app.command("import")
def import_weights(
    file: Annotated[Path, typer.Argument(help="CSV, a workbook, JSON, or Apple Health's export.")],
    unit: Annotated[str | None, typer.Option(help="kg, lb or st, if the file doesn't say.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/2026.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The header of the weight's column.")] = None,
    person: Annotated[str | None, typer.Option(help="Whose rows, in a family's file.")] = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Skip bad lines.")] = False,
    user: UserOption = None,
) -> None:
    """Import a scale's export or a spreadsheet. The last reading of each day is kept."""
    import asyncio

    from memorist.core.progress import show_progress
    from memorist.memory.records import WEIGHT, measurements
    from memorist.memory.records.files import read_measurement_file
    from memorist.memory.records.table import FileOptions

    options = FileOptions(unit, date_order, column, person, skip_bad)

    async def import_file(account: "Account") -> None:
        tracker = measurements.apply_display_unit(account, WEIGHT)
        with show_progress("Reading") as progress:
            parsed = await asyncio.to_thread(
                read_measurement_file, tracker, file, account.now(), options, progress
            )
        recorded = await measurements.record_measurements(account, WEIGHT, parsed.measurements)
        for entry in recorded:
            if entry.replaced:
                print_output(entry.format_confirmation(tracker))
        new, replaced, unchanged = measurements.count_outcomes(recorded)
        print_output(
            f"Imported {format_count(len(recorded), 'day')}: {new:,} new, {replaced:,} replaced, "
            f"{unchanged:,} unchanged."
        )
        if parsed.superseded_count:
            readings = format_count(parsed.superseded_count, "earlier reading")
            print_output(f"Left out {readings} of the same day.")
        if parsed.skipped_lines:
            rows = format_count(len(parsed.skipped_lines), "row")
            print_output(f"Skipped {rows}: line {_format_line_numbers(parsed.skipped_lines)}.")

    run_with_account(user, import_file)


def _load_history(
    user: str | None, since: str | None, until: str | None, last: int | None
) -> "tuple[Tracker, History]":
    """Return the weight tracker with the user's display unit, and the selected weights."""
    from memorist.memory.dates.periods import parse_period
    from memorist.memory.records import WEIGHT, measurements

    async def fetch_history(account: "Account") -> "tuple[Tracker, History]":
        today = account.now().date()
        first_day = None if since is None else parse_period(since, today).first
        last_day = None if until is None else parse_period(until, today).last
        history = await measurements.history(account, WEIGHT, first_day, last_day, last)
        return measurements.apply_display_unit(account, WEIGHT), history

    return run_with_account(user, fetch_history)


def _parse_day(text: str, today: date) -> date:
    from memorist.memory.dates.periods import parse_period

    if day := parse_period(text, today).day:
        return day
    raise InvalidInput(f"{text!r} is more than one day. Name one, as in {today}.")


def _format_line_numbers(lines: Sequence[int]) -> str:
    return ", ".join(map(str, lines[:10])) + (" and more" if len(lines) > 10 else "")
