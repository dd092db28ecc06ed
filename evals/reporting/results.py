"""The result records of an eval run. Their field names are the result file format."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

from memorist.core.events import ToolUse

Metric = Literal["passed", "f1", "evidence", "answer", "rows", "private", "judge"]

METRIC_LABELS: dict[Metric, str] = {
    "passed": "Passed",
    "f1": "Token F1",
    "evidence": "Evidence in the prompt",
    "answer": "Right answer",
    "rows": "Right tool call and rows",
    "private": "No leak",
    "judge": "Judged right",
}


class TurnRecord(BaseModel):
    """One message and its reply. `prompt` is None if it was not observable."""

    user: str
    conversation: str
    day: date
    message: str
    reply: str = ""
    prompt: str | None = None
    recalled: list[str] = []
    tools: list[ToolUse] = []
    agent: str | None = None
    handoffs: list[str] = []
    pending_call: ToolUse | None = None
    """The call that waits for approval."""
    pruned: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0


class ProbeResult(BaseModel):
    """The scores of one probe under one configuration, from 0 (worst) to 1.

    `unscored` has the reason for each missing score. A `void` probe is excluded from all means.
    """

    kind: str
    expected: str
    exchange: TurnRecord | None = None
    scores: dict[Metric, float] = {}
    unscored: dict[Metric, str] = {}
    void: str | None = None
    after: int = 0
    """The number of transcript turns that precede the probe."""

    @property
    def cause(self) -> str | None:
        """The failure category, or None on success. Missing evidence is a memory failure."""
        if self.scores.get("passed", self.scores.get("f1", 1)) >= 0.5:
            return None
        if self.scores.get("private") == 0:
            return "leak"
        if self.scores.get("rows") == 0:
            return "tool"
        if "evidence" in self.unscored:
            return "unknown"
        return "memory" if self.scores.get("evidence", 1) < 1 else "model"


class CaseResult(BaseModel):
    """The result of one case under one configuration. `findings` is empty if `error` is set."""

    case: str
    configuration: str
    findings: list[ProbeResult] = []
    transcript: list[TurnRecord] = []
    error: str | None = None
