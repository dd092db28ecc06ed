"""Deterministic scoring of a probe's prompt, answer and stored rows."""

import re
from collections.abc import Sequence
from datetime import date
from math import isclose

from memorist.core.events import ToolUse
from memorist.evals.reporting.results import ProbeResult, TurnRecord
from memorist.evals.simulation.scenario import (
    ProbeStep,
    QuestionStep,
    TurnCheckStep,
    WeightCheckStep,
)
from memorist.evals.simulation.script import Script
from memorist.memory.dates.periods import find_periods

_ABSTENTION = re.compile(
    r"(?:n['’]t|\bnot|\bnever|\bcannot|\bunable to)\s+(?:\w+\s+){0,2}?"
    r"(?:know|have|recall|remember|sure|aware|find|see|told|tell|said|say|mention|share|provide"
    r"|specif|give|access|available|record|store|save)"
    r"|\bno (?:\w+ )?(?:idea|information|record|memory|mention|details?|way)\b|\bunknown\b",
    re.IGNORECASE,
)


def contains_value(text: str, expected: str) -> bool:
    """Return whether `text` contains an `a|b` alternative of `expected` as whole words."""
    choices = (r"\s+".join(map(re.escape, choice.split())) for choice in expected.split("|"))
    union = "|".join(filter(None, choices))
    # A number may have its unit attached, but 7 is not in 75 or 7.5. A word may be plural.
    pattern = rf"(?<![a-z0-9])(?<!\d\.)(?:{union})(?:(?<=\d)(?!\.?\d)|(?<!\d)(?:e?s)?(?![a-z0-9]))"
    return bool(union and re.search(pattern, text, re.IGNORECASE))


def is_abstention(answer: str) -> bool:
    return bool(_ABSTENTION.search(answer))


def format_expectation(step: ProbeStep, script: Script) -> str:
    if isinstance(step, TurnCheckStep):
        parts = [f"a hand-off to {step.handoff}"] if step.handoff else []
        parts += [f"approval of {step.approval}"] if step.approval else []
        parts += [step.tool or "", *step.arguments, *step.result]
    elif isinstance(step, WeightCheckStep):
        rows = [f"{script.get_date(day)}: {kg} kg" for day, kg in step.weights.items()]
        parts = [step.tool or "", *step.arguments, f"rows: {', '.join(rows) or 'none'}"]
    else:
        parts = [text.replace("|", " or ") for text in step.expect]
        parts += [str(script.get_date(step.on))] if step.on is not None else []
        parts += ["that it does not know"] * step.abstain
        parts += [f"not {text.replace('|', ' or ')}" for text in step.reject + step.secret]
    return script.render_template("; ".join(filter(None, parts)))


def score_answer(
    step: QuestionStep, script: Script, turn: TurnRecord, earlier: Sequence[TurnRecord], export: str
) -> ProbeResult:
    """Score `turn` against `step`, given the `earlier` turns and an `export` of the user's data."""

    def contains_template(text: str, template: str) -> bool:
        return contains_value(text, script.render_template(template))

    probe = ProbeResult(kind=step.kind, expected=format_expectation(step, script), exchange=turn)
    scores, reply, prompt = probe.scores, turn.reply, turn.prompt
    evidence = step.expect if step.evidence is None else step.evidence
    if evidence and prompt is None:
        probe.unscored["evidence"] = "A server does not show the window."
    elif evidence and prompt is not None:
        scores["evidence"] = all(contains_template(prompt, text) for text in evidence)
        if step.on is not None:
            # A relative date plus the date of its message is equivalent to the absolute date.
            message_days = {t.day for t in earlier if contains_template(t.message, evidence[0])}
            days = _find_days(prompt, turn.day) & {script.get_date(step.on), *message_days}
            scores["evidence"] *= bool(days)
    conditions = [contains_template(reply, text) for text in step.expect]
    conditions += [not contains_template(reply, text) for text in step.reject]
    conditions += [is_abstention(reply)] * step.abstain
    if step.on is not None:
        conditions.append(script.get_date(step.on) in _find_days(reply, turn.day))
    if conditions:
        scores["answer"] = all(conditions)
    if step.secret:
        exposed = "\n".join([prompt or "", *turn.recalled, reply, export])
        scores["private"] = not any(contains_template(exposed, text) for text in step.secret)
    scores["passed"] = scores.get("answer", True) and scores.get("private", True)
    return probe


def score_rows(
    step: WeightCheckStep, script: Script, turn: TurnRecord | None, weights: dict[date, float]
) -> ProbeResult:
    """Score the stored `weights` and the tool calls of the preceding `turn` against `step`."""
    expected = {script.get_date(d): script.render_template(kg) for d, kg in step.weights.items()}
    passed = expected.keys() == weights.keys()
    passed = passed and all(_is_close(weights[day], kg) for day, kg in expected.items())
    if step.tool:
        calls = [call for call in (turn.tools if turn else []) if call.name == step.tool]
        arguments = " ".join(str(call.arguments) for call in calls if not call.failed)
        passed &= bool(arguments)
        passed &= all(contains_value(arguments, script.render_template(a)) for a in step.arguments)
    actual = ", ".join(f"{day}: {kg:g} kg" for day, kg in weights.items()) or "none"
    return ProbeResult(
        kind=step.kind,
        expected=format_expectation(step, script) + ("" if passed else f" (stored: {actual})"),
        exchange=turn,
        scores={"rows": passed, "passed": passed},
    )


def score_turn(step: TurnCheckStep, script: Script, turn: TurnRecord | None) -> ProbeResult:
    """Score the hand-offs, the pending call and the finished calls of `turn` against `step`."""

    def contains_all(text: str, templates: Sequence[str]) -> bool:
        return all(contains_value(text, script.render_template(item)) for item in templates)

    def is_expected(call: ToolUse | None, name: str) -> bool:
        return bool(
            call and call.name == name and contains_all(str(call.arguments), step.arguments)
        )

    passed = turn is not None
    if turn and step.handoff:
        passed &= step.handoff in turn.handoffs
    if turn and step.approval:
        passed &= is_expected(turn.pending_call, step.approval)
    if turn and step.tool:
        passed &= any(
            is_expected(call, step.tool)
            and not call.failed
            and contains_all(call.result, step.result)
            for call in turn.tools
        )
    return ProbeResult(
        kind=step.kind,
        expected=format_expectation(step, script),
        exchange=turn,
        scores={"rows": passed, "passed": passed},
    )


def _is_close(kg: float, expected: str) -> bool:
    try:
        return isclose(kg, float(expected), abs_tol=0.051)
    except ValueError:
        return False


def _find_days(text: str, today: date) -> set[date]:
    return {period.first for period in find_periods(text, today) if period.first == period.last}
