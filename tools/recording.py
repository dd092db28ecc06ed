"""Checks a `record_NAME` call against the user's words, and stores its value or asks."""

from datetime import date

from memorist.core.errors import InvalidInput
from memorist.memory.records import Tracker, measurements
from memorist.memory.records.quantities import (
    MAX_RELATIVE_CHANGE,
    Quantity,
    find_quantities,
    find_units,
)
from memorist.memory.records.report import format_change
from memorist.store.measurements import Measurement
from memorist.tools.grounding import (
    find_misread_quantity,
    find_named_periods,
    find_stated_quantity,
    is_number_stated,
    pair_quantities_with_days,
    resolve_day,
    validate_translation,
)
from memorist.tools.policy import Dialogue, WriteNotices
from memorist.tools.runtime import TurnRuntime, get_current_turn_id, get_dialogue
from memorist.tools.verification import Subject, judge_claim, judge_subject

MAX_HISTORY_ROWS = 14
RECORD_NOTICES = WriteNotices("Recorded ", "Nothing was recorded.")
CONSENT_CLAIM = "My answer is yes."
_MIN_WRITE_PROBABILITY = 0.75
_MIN_MOVE_PROBABILITY = 0.8


async def record_stated_value(
    tracker: Tracker,
    runtime: TurnRuntime,
    value: float,
    unit: str,
    day_argument: str,
    translation: str,
) -> str:
    """Return the confirmation of the write, or raise `InvalidInput` with a refusal or question."""
    dialogue = get_dialogue(runtime)
    english = validate_translation(translation, dialogue.message, value)
    quantity, source = await _find_source(tracker, dialogue, value, unit, english)
    if quantity is None:
        quantity = await _require_spelled_quantity(tracker, dialogue, value, english)
        english = english.replace(f"{value:g}", quantity.number)
    # With constrained output, a turn calls this tool once.
    if source is None and not runtime.context.model.native_tools:
        series = pair_quantities_with_days(tracker, english or dialogue.message, dialogue.today)
        if series:
            return await _record_series(tracker, runtime, series, english)
    return await _record_quantity(tracker, runtime, quantity, source, day_argument, english)


async def _find_source(
    tracker: Tracker, dialogue: Dialogue, value: float, unit: str, english: str
) -> tuple[Quantity | None, tuple[str, str] | None]:
    """Return the quantity if it was said, and its earlier exchange (None for this message)."""
    if quantity := await find_stated_quantity(tracker, value, unit, dialogue.message, english):
        return quantity, None
    translation = english and f"{english}\n{dialogue.message}"  # The message may name the unit.
    for exchange in reversed(dialogue.previous_exchanges):
        if quantity := await find_stated_quantity(tracker, value, unit, exchange[0], translation):
            return quantity, exchange
    return None, None


async def _require_spelled_quantity(
    tracker: Tracker, dialogue: Dialogue, value: float, english: str
) -> Quantity:
    if not value % 1 and (
        quantity := await find_misread_quantity(tracker, dialogue.message, english)
    ):
        return quantity
    raise InvalidInput(f"{RECORD_NOTICES.refusal} The user did not say {value:g}.")


async def _record_series(
    tracker: Tracker, runtime: TurnRuntime, series: dict[date, Quantity], english: str
) -> str:
    """Record each day's quantity that passes the checks, oldest first, and report the others."""
    message, lines, errors = get_dialogue(runtime).message, [], []
    for day, quantity in sorted(series.items()):
        try:
            if not await is_number_stated(tracker, quantity, message):
                raise InvalidInput(
                    f"{RECORD_NOTICES.refusal} The user did not say {quantity.number}."
                )
            lines.append(
                await _record_quantity(tracker, runtime, quantity, None, str(day), english)
            )
        except InvalidInput as error:
            errors.append(error)
            lines.append(f"Nothing was recorded for {day}.")
    if len(errors) == len(series):
        raise errors[-1]
    return " ".join(
        sorted(lines, key=lambda line: not line.startswith(RECORD_NOTICES.success_prefix))
    )


async def _record_quantity(
    tracker: Tracker,
    runtime: TurnRuntime,
    quantity: Quantity,
    source: tuple[str, str] | None,
    day_argument: str,
    english: str,
) -> str:
    """Store `quantity` and return the confirmation, or raise a question if any part is in doubt."""
    account, dialogue = runtime.context.account, get_dialogue(runtime)
    tracker = measurements.apply_display_unit(account, tracker)
    rows = (await measurements.history(account, tracker, last_n=MAX_HISTORY_ROWS)).measurements
    subject = await _judge_quantity(tracker, runtime, quantity, source, english)
    unit, value = _convert_quantity(tracker, quantity, rows[-1].value if rows else None)
    value_text, today = tracker.format_value(value, unit), dialogue.today
    stored = _find_confirmed_row(tracker, rows, value, dialogue) if source else None
    if stored and not find_named_periods([dialogue.message], today):
        return f"Recorded {value_text} for {stored.day} already."
    texts = [dialogue.message, english, *([dialogue.last_reply, source[0]] if source else [])]
    has_several_values = len(find_quantities(tracker, english or dialogue.message)) > 1
    periods = find_named_periods(texts, today)
    day = resolve_day(day_argument, periods, today, has_several_values=has_several_values)
    day_question = f"{value_text} was not recorded. On which day was it measured?"
    if day is None or not measurements.MIN_DATE <= day <= today:
        raise InvalidInput(day_question)

    question = f"{value_text} was not recorded yet. Is it your {tracker.label} for {day}?"
    if dialogue.last_reply.endswith(question):
        await require_claim(runtime, CONSENT_CLAIM, question, english)
    elif subject is Subject.UNCLEAR and not stored:
        raise InvalidInput(question)
    elif subject is Subject.OLD and day == today and not stored:
        raise InvalidInput(day_question)
    elif rows and _is_outlier(tracker, value, rows[-1].value):
        raise InvalidInput(question)
    is_moved = False
    if stored and stored.day != day:
        claim = f"My {tracker.label} was recorded for the wrong day."
        probability = await judge_claim(runtime.context.model, dialogue, claim, english)
        is_moved = (probability or 0) >= _MIN_MOVE_PROBABILITY
        if not is_moved and not dialogue.last_reply.endswith(question):
            raise InvalidInput(question)

    measurement = Measurement(tracker.name, day, value, unit, get_current_turn_id(runtime))
    [result] = await measurements.record_measurements(account, tracker, [measurement])
    sentences = [result.format_confirmation(tracker)]
    if stored and is_moved:
        await measurements.delete_measurement(account, tracker, stored.day)
        sentences.append(f"Removed it from {stored.day}.")
    *previous, newest = (await measurements.history(account, tracker, last_n=2)).measurements
    if previous and day in (previous[0].day, newest.day):
        change = format_change(tracker, previous[0], newest)
        sentences.append(f"Your {tracker.label} is {change} since {previous[0].day}.")
    return " ".join(sentences)


def _convert_quantity(
    tracker: Tracker, quantity: Quantity, last_value: float | None
) -> tuple[str, float]:
    """Return the unit and the value in `tracker.unit`, or raise a question for the user."""
    try:
        unit = quantity.infer_unit(tracker, last_value)
        return unit, tracker.validate_value(quantity.to_base_unit(tracker, unit))
    except InvalidInput as error:
        question = "" if str(error).endswith("?") else " What is the right value?"
        raise InvalidInput(f"{RECORD_NOTICES.refusal} {error}{question}") from error


def _is_outlier(tracker: Tracker, value: float, last_value: float) -> bool:
    low, high = tracker.usual or tracker.plausible
    return not low <= value <= high and abs(value - last_value) > MAX_RELATIVE_CHANGE * last_value


def _find_confirmed_row(
    tracker: Tracker, rows: list[Measurement], value: float, dialogue: Dialogue
) -> Measurement | None:
    """Return the row with `value` that a recent reply confirmed, or None."""
    replies = "\n".join(reply for _, reply in dialogue.previous_exchanges)
    for row in reversed(rows):
        confirmation = measurements.RecordResult(row, None).format_confirmation(tracker)
        if row.value == value and confirmation.removesuffix(".") in replies:
            return row
    return None


async def _judge_quantity(
    tracker: Tracker,
    runtime: TurnRuntime,
    quantity: Quantity,
    source: tuple[str, str] | None,
    english: str,
) -> Subject | None:
    """Return what `quantity` is. Raise if it is clearly not the user's own measurement."""
    dialogue = get_dialogue(runtime)
    if source:
        dialogue, english = Dialogue(source[0], dialogue.today), ""
    model = runtime.context.model
    subject = await judge_subject(model, tracker, dialogue, quantity.number, english)
    if subject is Subject.CHANGE:
        is_range = len(find_quantities(tracker, dialogue.message)) > 1
        subject = Subject.UNCLEAR if is_range else Subject.UNRELATED
    has_unit = find_units(tracker, f"{dialogue.message}\n{english}")
    is_bare = not any(map(str.isalpha, dialogue.message))
    if subject is Subject.UNRELATED or (subject is Subject.UNCLEAR and not (has_unit or is_bare)):
        raise InvalidInput(f"{RECORD_NOTICES.refusal} It is not the user's own measurement.")
    return subject


async def require_claim(runtime: TurnRuntime, claim: str, question: str, english: str = "") -> None:
    """Raise `question` if the model doubts `claim`. Without a verdict, the call stands."""
    probability = await judge_claim(runtime.context.model, get_dialogue(runtime), claim, english)
    if probability is not None and probability < _MIN_WRITE_PROBABILITY:
        raise InvalidInput(question)
