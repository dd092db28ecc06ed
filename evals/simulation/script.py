"""Instantiates a scenario with seeded random values, so that no result is tuned to them."""

import functools
import tomllib
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from typing import Any

from memorist.core.errors import InvalidInput
from memorist.evals.simulation.scenario import (
    DAY_PLACEHOLDER,
    PLACEHOLDER,
    SCENARIO_DIRECTORY,
    NumberRange,
    Scenario,
    Step,
)

_CODE_POOL = "code"
_MAX_DRAWS = 200


@dataclass(frozen=True, slots=True)
class ScriptStep:
    """A scenario step with its user, conversation and day."""

    step: Step
    user: str
    conversation: str
    day: int


@dataclass(frozen=True, slots=True)
class Script:
    steps: list[ScriptStep]
    values: dict[str, str]
    start: date
    persona: str
    small_talk: list[str]
    history: list[tuple[str, str]]
    """Distractor messages and replies from before day 0."""

    def get_date(self, day: int) -> date:
        return self.start + timedelta(days=day)

    def render_template(self, text: str) -> str:
        """Replace each `{name}` in `text` with its value, and each `{dayN}` with its date."""

        def get_value(name: str) -> str:
            if name in self.values or not (day := DAY_PLACEHOLDER.fullmatch(name)):
                return self.values[name]
            day_date = self.get_date(int(day[1]))
            return f"{day_date.day} {day_date:%B}"

        return PLACEHOLDER.sub(lambda match: get_value(match[1]), text)


@functools.cache
def load_shared_data() -> dict[str, Any]:
    files = sorted((SCENARIO_DIRECTORY / "stock").glob("*.toml"))
    return tomllib.loads("\n".join(file.read_text(encoding="utf-8") for file in files))


def generate_script(scenario: Scenario, seed: int) -> Script:
    """Draw the values, start date, persona and distractors of `scenario` from `seed`."""
    rng = Random(f"{seed} {sorted(scenario.values)}")
    values: dict[str, str] = {}
    for name, source in scenario.values.items():
        # Values are distinct, so that a check cannot match the wrong one.
        draws = (_draw_value(source, rng) for _ in range(_MAX_DRAWS))
        value = next((draw for draw in draws if draw not in values.values()), None)
        if value is None:
            raise InvalidInput(f"Other values took every choice for {{{name}}}. Add more choices.")
        values[name] = value
    start = date(2025, 1, 1) + timedelta(days=rng.randrange(365))
    steps = [
        ScriptStep(step, conversation.user, f"conversation-{number}", conversation.day)
        for number, conversation in enumerate(scenario.conversations, 1)
        for step in conversation.steps
    ]
    small_talk, history = load_shared_data()["small_talk"], load_shared_data()["history"]
    return Script(
        steps,
        values,
        start,
        rng.choice(load_shared_data()["personas"]),
        rng.sample(small_talk, len(small_talk)),
        [tuple(pair) for pair in rng.sample(history, len(history))] if scenario.history else [],
    )


def _draw_value(source: str | list[str] | NumberRange, rng: Random) -> str:
    pools: dict[str, list[str]] = load_shared_data()["pools"]
    if isinstance(source, NumberRange):
        return f"{rng.uniform(source.low, source.high):.{source.decimals}f}"
    if isinstance(source, list):
        return rng.choice(source)
    if source == _CODE_POOL:
        return "".join(rng.sample("GHJKMNPQRTVWXZ", 2)) + str(rng.randrange(100, 1000))
    if source not in pools:
        raise InvalidInput(
            f"There is no pool named {source}. Use a list of choices, "
            f"or one of {', '.join([*pools, _CODE_POOL])}."
        )
    return rng.choice(pools[source])
