"""A tracker's three tools. The model's arguments say what is meant."""

import re
from datetime import date
from typing import Annotated, Any

from langchain_core.tools import BaseTool
from pydantic import BeforeValidator, Field, WithJsonSchema

from memorist.core.errors import InvalidInput
from memorist.memory.account import Account
from memorist.memory.dates.periods import parse_period
from memorist.memory.records import Tracker, measurements
from memorist.memory.records.report import format_history_summary
from memorist.tools.grounding import (
    find_named_periods,
    resolve_day,
)
from memorist.tools.policy import ToolPolicy, WriteNotices
from memorist.tools.recording import (
    CONSENT_CLAIM,
    MAX_HISTORY_ROWS,
    RECORD_NOTICES,
    record_stated_value,
    require_claim,
)
from memorist.tools.runtime import TurnRuntime, create_tool, get_current_turn_id, get_dialogue

RECORD_PREFIX = "record_"

_DELETE_NOTICES = WriteNotices("Deleted ", "Nothing was deleted.")
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def _coerce_text(value: Any) -> str:
    return "" if value is None else str(value)


def _coerce_count(value: Any) -> int:
    integer_part = _coerce_text(value).strip().partition(".")[0]
    return int(integer_part) if integer_part.isdecimal() and len(integer_part) < 10 else 0


def _build_enum_schema(*choices: str) -> WithJsonSchema:
    """Return a schema that offers `choices`. Other strings still validate, for code to resolve."""
    return WithJsonSchema({"type": "string", "enum": list(choices)})


# Ollama converts `str | None` to an empty schema, so these plain types coerce any value.
TextArgument = Annotated[str, BeforeValidator(_coerce_text)]
CountArgument = Annotated[int, BeforeValidator(_coerce_count)]
NumberArgument = Annotated[float, Field(allow_inf_nan=False)]
DayArgument = Annotated[TextArgument, _build_enum_schema("today", "yesterday", *_WEEKDAYS, "other")]


def create_tracker_tools(tracker: Tracker) -> list[BaseTool]:
    """Return `record_NAME`, `get_NAME_history` and `delete_NAME`."""
    return [
        _create_record_tool(tracker),
        _create_history_tool(tracker),
        _create_delete_tool(tracker),
    ]


def _create_record_tool(tracker: Tracker) -> BaseTool:
    unit_schema = _build_enum_schema(*tracker.units)

    # The translation comes first, because a small model reads the other arguments from it.
    async def record_value(
        *,
        runtime: TurnRuntime,
        english_translation: TextArgument = "",
        value: NumberArgument,
        unit: Annotated[TextArgument, unit_schema] = "",
        date: DayArgument = "",
    ) -> str:
        return await record_stated_value(tracker, runtime, value, unit, date, english_translation)

    words = ", ".join(word for word in tracker.words if word != tracker.description)
    exclusions = f" Not for {', '.join(tracker.unlike)}." if tracker.unlike else ""
    return create_tool(
        record_value,
        ToolPolicy(writes_memory=True, notices=RECORD_NOTICES),
        RECORD_PREFIX + tracker.name,
        f"Always when the user states or corrects their own {tracker.description}"
        f"{words and f' ({words})'}, for today or an earlier day, also beside a question."
        f"{exclusions} First translate their whole message into English.",
    )


def _create_history_tool(tracker: Tracker) -> BaseTool:
    async def get_history(
        runtime: TurnRuntime,
        from_date: TextArgument = "",
        to_date: TextArgument = "",
        last_n: CountArgument = 0,
    ) -> str:
        account = runtime.context.account
        today = account.now().date()
        since, until = _parse_bounds(from_date, today)[0], _parse_bounds(to_date, today)[1]
        display_tracker = measurements.apply_display_unit(account, tracker)
        return await _format_history(display_tracker, account, since, until, last_n or None)

    return create_tool(
        get_history,
        ToolPolicy(),
        f"get_{tracker.name}_history",
        f"When the user asks about their recorded {tracker.label} or its trend. "
        "Arguments are optional.",
    )


def _parse_bounds(text: str, today: date) -> tuple[date | None, date | None]:
    """Return the first and last day of `text`. Without a date in it, the range is unbounded."""
    try:
        period = parse_period(re.sub(r"(?<=\d)[T ]\d\d:.*", "", text), today)
    except InvalidInput:
        return None, None
    return period.first, period.last


async def _format_history(
    tracker: Tracker, account: Account, since: date | None, until: date | None, last_n: int | None
) -> str:
    history = await measurements.history(account, tracker, since, until, last_n)
    note = ""
    if (since or until) and not history.count:
        note = "No measurement is in that range. All records: "
        history = await measurements.history(account, tracker)
    if not history.count:
        return f"No {tracker.label} is recorded yet."
    text = note + format_history_summary(tracker, history)
    if history.count <= 2:
        return text
    recent_rows = history.measurements[-MAX_HISTORY_ROWS:]
    rows = "; ".join(f"{row.day}: {tracker.format_value(row.value)}" for row in recent_rows)
    return f"{text}\nThe latest {len(recent_rows)}: {rows}."


def _create_delete_tool(tracker: Tracker) -> BaseTool:
    day_schema = _build_enum_schema("latest", "today", "yesterday", "other")

    async def delete_day(
        runtime: TurnRuntime, date: Annotated[TextArgument, day_schema] = "latest"
    ) -> str:
        account, turn_id = runtime.context.account, get_current_turn_id(runtime)
        # A retried turn reports its earlier deletion instead of deleting another day.
        days = await measurements.get_days_deleted_by_turn(account, tracker, turn_id)
        day = days[0] if days else await _select_day_to_delete(tracker, runtime, date)
        await measurements.delete_measurement(account, tracker, day, turn=turn_id)
        return f"Deleted your {tracker.label} of {day}."

    return create_tool(
        delete_day,
        ToolPolicy(writes_memory=True, notices=_DELETE_NOTICES),
        f"delete_{tracker.name}",
        "Only if the user asks to delete one entry.",
    )


async def _select_day_to_delete(tracker: Tracker, runtime: TurnRuntime, argument: str) -> date:
    account, dialogue = runtime.context.account, get_dialogue(runtime)
    refusal, is_latest = _DELETE_NOTICES.refusal, argument in ("latest", "")
    texts = [dialogue.message]
    if argument not in ("today", "yesterday") and dialogue.last_reply.startswith(refusal):
        texts.append(dialogue.last_reply)  # The message answers a question that names the day.
    named_periods = find_named_periods(texts, dialogue.today)
    if is_latest and not named_periods:
        row = await measurements.get_latest_measurement(account, tracker)
        description = "latest entry"
    elif day := resolve_day(argument, named_periods, dialogue.today):
        row = next(
            iter((await measurements.history(account, tracker, day, day)).measurements), None
        )
        description = "entry of that day"
    else:
        raise InvalidInput(f"{refusal} I delete one day at a time. Which day shall I delete?")
    if row is None:
        raise InvalidInput(f"{refusal} No {tracker.label} is recorded for that day.")
    question = f"{refusal} Shall I delete your {tracker.label} of {row.day}?"
    is_answer = dialogue.last_reply.endswith(question)
    claim = CONSENT_CLAIM if is_answer else f"I want my {description} deleted."
    await require_claim(runtime, claim, question)
    return row.day
