"""The agent configurations that an eval compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from langchain_core.language_models import BaseChatModel
from langchain_ollama import ChatOllama

from memorist.core.errors import InvalidInput
from memorist.core.options import RecallMode
from memorist.core.settings import Settings
from memorist.models.loading import load_model
from memorist.models.ollama_chat import OllamaChatModel

MODES: tuple[str, ...] = get_args(RecallMode)
QUOTES_MODE = "quotes"
"""`hybrid` without upkeep, which is slow on a long history."""


@dataclass(frozen=True, slots=True)
class Configuration:
    mode: str = "hybrid"
    model: str | None = None

    @property
    def name(self) -> str:
        return f"{self.mode}@{self.model}" if self.model else self.mode

    @property
    def options(self) -> dict[str, Any]:
        """`Chat` arguments that enable only this mode's memory layers, to isolate their effect."""
        recall = "hybrid" if self.mode == QUOTES_MODE else self.mode
        return {
            "recall": recall if recall in MODES else "off",
            "summary_memory": self.mode in ("summary", "hybrid"),
            "user_analysis_memory": self.mode == "hybrid",
        }


def parse_configurations(text: str, modes: Sequence[str] = MODES) -> list[Configuration]:
    """Parse comma-separated `MODE` or `MODE@MODEL` items, dropping duplicates."""
    configurations = []
    for item in text.split(","):
        mode, _, model = (part.strip() for part in item.partition("@"))
        if mode.lower() not in modes:
            raise InvalidInput(
                f"{mode!r} is not a recall mode. Write MODE or MODE@MODEL, "
                f"where MODE is one of {', '.join(modes)}."
            )
        configurations.append(Configuration(mode.lower(), model or None))
    return list(dict.fromkeys(configurations))


async def get_seeded_model(
    settings: Settings, name: str | None, seed: int, temperature: float = 0
) -> str | BaseChatModel:
    """Return the model `name` with a fixed `seed` and `temperature` if it is an Ollama model."""
    model = await load_model(settings, name)
    if not isinstance(model, OllamaChatModel):
        return model.name
    # Only its options are read, so it needs none of the HTTP clients that take 50 ms to build.
    return ChatOllama.model_construct(model=model.name, temperature=temperature, seed=seed)


async def resolve_model_names(settings: Settings, names: Sequence[str | None]) -> list[str]:
    """Load each model and return its full name, so that a missing one fails before any case."""
    return [(await load_model(settings, name)).name for name in dict.fromkeys(names)]
