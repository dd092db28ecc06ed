"""Sampling options for model calls."""

from dataclasses import dataclass, fields
from typing import Any

JsonSchema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Sampling:
    """None keeps the model's default. `schema` constrains the reply to JSON."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    stop: list[str] | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    schema: JsonSchema | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the options that are set."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}
