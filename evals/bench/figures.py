"""The benchmark's result records and their text formats."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Unit = Literal["seconds", "bytes", "count"]

HEADER = ("Measure", "Memorist", "Baseline", "Against", "Ratio", "Target")


@dataclass(frozen=True, slots=True)
class Figure:
    """One measured value; lower is better. `most` bounds it, and `most_ratio` bounds its ratio."""

    measure: str
    value: float
    baseline: float | None = None
    against: str = ""
    unit: Unit = "seconds"
    most_ratio: float | None = None
    most: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline if self.baseline else None

    @property
    def met(self) -> bool | None:
        """Whether the target is met, or None without a target or its required baseline."""
        if self.most is not None:
            return self.value <= self.most
        if self.most_ratio is None or self.ratio is None:
            return None
        return self.ratio <= self.most_ratio

    def to_row(self) -> tuple[str, ...]:
        baseline = "" if self.baseline is None else format_value(self.baseline, self.unit)
        value = format_value(self.value, self.unit)
        return (
            self.measure,
            value,
            baseline,
            self.against,
            self._format_ratio(),
            self._format_target(),
        )

    def _format_ratio(self) -> str:
        if not self.ratio:
            return ""
        if self.ratio < 1:
            return f"{_format_number(1 / self.ratio)}× less"
        return f"{_format_number(self.ratio)}× as much"

    def _format_target(self) -> str:
        if self.most is not None:
            target = f"at most {format_value(self.most, self.unit)}"
        elif self.most_ratio is None:
            return ""
        elif self.most_ratio < 1:
            target = f"{1 / self.most_ratio:g}× less"
        else:
            target = f"within {self.most_ratio:g}×"
        verdict = {True: "met", False: "MISSED", None: "not measured"}[self.met]
        return f"{target}: {verdict}"


@dataclass(slots=True)
class PartReport:
    """The figures of one part. `notes` state its conditions and any missing baseline."""

    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failure: str | None = None

    def to_dict(self) -> dict[str, Any]:
        rows = [
            asdict(figure) | {"ratio": figure.ratio, "met": figure.met} for figure in self.figures
        ]
        return {"figures": rows, "notes": self.notes, "failure": self.failure}

    def to_markdown(self) -> str:
        rows = [HEADER, ("---",) * len(HEADER), *(figure.to_row() for figure in self.figures)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *self.notes])


def format_value(value: float, unit: Unit) -> str:
    if unit == "seconds":
        return f"{_format_number(value)} s" if value >= 1 else f"{_format_number(value * 1000)} ms"
    if unit == "bytes":
        return (
            f"{_format_number(value / 1e6)} MB"
            if value >= 1e6
            else f"{_format_number(value / 1e3)} kB"
        )
    return f"{value:,.0f}"


def _format_number(value: float) -> str:
    """Format `value` with at least three digits and no exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
