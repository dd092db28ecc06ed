"""Scores the weights that FitCoach stores after each model-labelled case in `weights.jsonl`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import resources
from math import isclose
from uuid import uuid4

from pydantic import BaseModel

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat
from memorist.core.settings import Settings
from memorist.memory.records import WEIGHT, measurements

NOW = datetime(2026, 3, 18, 9, tzinfo=UTC)
"""A Wednesday. The cases name weekdays and dates relative to it."""

_TOLERANCE_KG = 0.051


class WeightCase(BaseModel):
    split: str = ""
    said: list[str]
    """The user's messages, in one conversation."""
    kg: dict[int, float]
    """The expected rows, by their offset in days from `NOW`."""


@dataclass(slots=True)
class WeightScore:
    case_count: int = 0
    wrong_row_count: int = 0
    failures: list[str] = field(default_factory=list)

    def add_result(self, case: WeightCase, rows: dict[int, float]) -> None:
        right_count = sum(
            offset in case.kg and isclose(kg, case.kg[offset], abs_tol=_TOLERANCE_KG)
            for offset, kg in rows.items()
        )
        self.case_count += 1
        self.wrong_row_count += len(rows) - right_count
        if not right_count == len(rows) == len(case.kg):
            self.failures.append(f"{' / '.join(case.said)!r}: stored {rows}, expected {case.kg}")

    def format_report(self) -> str:
        right_count = self.case_count - len(self.failures)
        heading = (
            f"Weights: {right_count}/{self.case_count} right, {self.wrong_row_count} wrong rows"
        )
        return "\n  ".join([heading, *self.failures])


def load_weight_cases(split: str) -> list[WeightCase]:
    text = resources.files("memorist.evals").joinpath("weights.jsonl").read_text(encoding="utf-8")
    cases = map(WeightCase.model_validate_json, text.splitlines())
    return [case for case in cases if case.split == split]


async def evaluate_weights(settings: Settings, split: str, limit: int | None = None) -> WeightScore:
    """Run the first `limit` cases of `split`, "dev" or "test", each as a new user."""
    score = WeightScore()
    for case in load_weight_cases(split)[:limit]:
        score.add_result(case, await run_weight_case(settings, case))
    return score


async def run_weight_case(settings: Settings, case: WeightCase) -> dict[int, float]:
    """Send the case's messages, and return the stored weights by day offset."""
    chat = Chat(
        user_id=uuid4().hex,
        agent=Agent.named("fitcoach"),
        settings=settings,
        clock=lambda: NOW,
        upkeep="inline",
    )
    for message in case.said:
        await chat.invoke(message)
    account = await chat.memory.get_account()
    history = await measurements.history(account, WEIGHT)
    return {(row.day - account.now().date()).days: row.value for row in history.measurements}
