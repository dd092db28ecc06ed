"""The schema and loader of scenario files."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

from memorist.core.errors import InvalidInput, NotFound, TooLarge
from memorist.core.limits import MIN_CONTEXT_TOKENS
from memorist.memory.agents import get_default_agent_name

SCENARIO_DIRECTORY = Path(__file__).with_name("scenarios")
MAX_BYTES = 1_000_000
MAX_TURNS = 1000
MAX_DAY = 10_000

PLACEHOLDER = re.compile(r"\{(\w+)\}")
DAY_PLACEHOLDER = re.compile(r"day(\d{1,4})")
"""The placeholder `{day3}` is the date of day 3."""

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)]
Day = Annotated[int, Field(ge=-MAX_DAY, le=MAX_DAY)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class MessageStep(_StrictModel):
    """A user message. The user model paraphrases it unless `exact` is set."""

    say: Text
    exact: bool = False


class SmallTalkStep(_StrictModel):
    """`chat` turns of small talk, ending early on pruning if `until_pruned` is set."""

    chat: int = Field(ge=1, le=MAX_TURNS)
    until_pruned: bool = False


class QuestionStep(_StrictModel):
    """A question and the texts required in its prompt and answer. `a|b` matches either text."""

    ask: Text
    kind: Text = "recall"
    expect: Texts = []
    evidence: Texts | None = None
    reject: Texts = []
    secret: Texts = []
    on: Day | None = None
    abstain: bool = False

    @model_validator(mode="after")
    def _require_expectation(self) -> Self:
        if not (self.expect or self.reject or self.secret or self.abstain or self.on is not None):
            raise ValueError("a question needs expect, reject, secret, on or abstain")
        return self


class WeightCheckStep(_StrictModel):
    """The expected stored weights by day, and optionally the last turn's tool call."""

    weights: dict[Day, Text]
    kind: Text = "tools"
    tool: Text | None = None
    arguments: Texts = []


class ResumeStep(_StrictModel):
    """The answer to the last turn's interrupt. It is skipped if that turn has none."""

    resume: JsonValue


class TurnCheckStep(_StrictModel):
    """What the last turn did: its `handoff`, its pending `approval`, or its call of `tool`."""

    handoff: Text | None = None
    approval: Text | None = None
    tool: Text | None = None
    arguments: Texts = []
    result: Texts = []
    kind: Text = "tools"

    @model_validator(mode="after")
    def _require_call(self) -> Self:
        if (self.arguments and not (self.tool or self.approval)) or (self.result and not self.tool):
            raise ValueError("arguments needs tool or approval, and result needs tool")
        return self


def _get_step_kind(step: Any) -> str | None:
    keys = step if isinstance(step, dict) else getattr(step, "model_fields_set", ())
    kind = next((key for key in ("say", "chat", "ask", "weights", "resume") if key in keys), None)
    return kind or ("check" if {"handoff", "approval", "tool"} & set(keys) else None)


ProbeStep = QuestionStep | WeightCheckStep | TurnCheckStep
Step = Annotated[
    Annotated[MessageStep, Tag("say")]
    | Annotated[SmallTalkStep, Tag("chat")]
    | Annotated[QuestionStep, Tag("ask")]
    | Annotated[WeightCheckStep, Tag("weights")]
    | Annotated[ResumeStep, Tag("resume")]
    | Annotated[TurnCheckStep, Tag("check")],
    Discriminator(
        _get_step_kind,
        custom_error_type="step",
        custom_error_message=(
            "a step needs say, chat, ask or weights, or else resume, handoff, approval or tool"
        ),
    ),
]


class NumberRange(_StrictModel):
    low: float = Field(ge=-1e12, le=1e12)
    high: float = Field(ge=-1e12, le=1e12)
    decimals: int = Field(0, ge=0, le=6)


class Conversation(_StrictModel):
    day: Day = 0
    user: Text = "main"
    steps: list[Step] = Field(min_length=1)


class Scenario(_StrictModel):
    """A scenario file. Each of `values` is a pool name, a list of choices or a number range."""

    description: str = ""
    agent: Text = Field(default_factory=get_default_agent_name)
    context: int | None = Field(None, ge=MIN_CONTEXT_TOKENS)
    history: bool = True
    values: dict[str, Text | Annotated[list[Text], Field(min_length=1)] | NumberRange] = {}
    conversations: list[Conversation] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_conversations(self) -> Self:
        days = [conversation.day for conversation in self.conversations]
        if days != sorted(days):
            raise ValueError("the conversations must be in the order of their days")
        steps = [step for conversation in self.conversations for step in conversation.steps]
        for name in (name for step in steps for name in find_placeholders(step)):
            if name not in self.values and not DAY_PLACEHOLDER.fullmatch(name):
                raise ValueError(f"{{{name}}} is not under [values]")
        return self


def find_placeholders(step: BaseModel) -> Iterator[str]:
    return (match[1] for match in PLACEHOLDER.finditer(step.model_dump_json()))


def load_builtin_scenarios() -> dict[str, Scenario]:
    return {path.stem: load_scenario(path) for path in sorted(SCENARIO_DIRECTORY.glob("*.toml"))}


def create_free_scenario(turns: int, context: int | None = None) -> Scenario:
    conversation = Conversation(steps=[SmallTalkStep(chat=turns)])
    return Scenario(context=context, conversations=[conversation])


def find_scenarios(names: list[str]) -> dict[str, Scenario]:
    """Load each built-in name, file or directory in `names`; by default, all built-in ones."""
    builtin = load_builtin_scenarios()
    scenarios: dict[str, Scenario] = {}
    for item in names:
        path = Path(item).expanduser()
        if item in builtin:
            scenarios[item] = builtin[item]
        elif files := [path] if path.is_file() else sorted(path.glob("*.toml")):
            scenarios |= {str(file): load_scenario(file) for file in files}
        else:
            raise NotFound(
                f"There is no scenario {item}. Pass a TOML file, a directory, "
                f"or one of {', '.join(builtin)}."
            )
    return scenarios or builtin


def load_scenario(path: Path) -> Scenario:
    if path.stat().st_size > MAX_BYTES:
        raise TooLarge(f"{path} is over {MAX_BYTES:,} bytes. Split it into several scenarios.")
    try:
        return Scenario.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        location = " ".join(str(p + 1 if isinstance(p, int) else p) for p in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        raise InvalidInput(f"{path}{location and ', '}{location}: {cause}. Correct it.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
