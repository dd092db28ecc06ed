"""The `simulated_user` graph, which runs one scenario against a target agent.

START → persona → talk ⇄ idle ⇄ probe → score → END, in the order of the scenario's steps.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from pydantic import BaseModel, Field

from memorist.chat.chat import ChatInput
from memorist.core.errors import InvalidInput, NotFound
from memorist.core.options import RecallMode
from memorist.core.tokens import MESSAGE_OVERHEAD, count_tokens
from memorist.evals.configurations import Configuration
from memorist.evals.judge import add_judge_score
from memorist.evals.reporting.results import CaseResult, ProbeResult, TurnRecord
from memorist.evals.simulation import checks
from memorist.evals.simulation.persona import ModelUser, ScriptedUser
from memorist.evals.simulation.scenario import (
    MessageStep,
    ProbeStep,
    ResumeStep,
    Scenario,
    SmallTalkStep,
    TurnCheckStep,
    WeightCheckStep,
    create_free_scenario,
    find_placeholders,
)
from memorist.evals.simulation.script import Script, ScriptStep
from memorist.evals.simulation.target import Target
from memorist.evals.turn_recorder import TurnListener, format_input, ignore_event
from memorist.models.chat import ChatModel
from memorist.models.loading import LOCAL_CONTEXT_TOKENS
from memorist.nodes.token_budget import PRUNE_THRESHOLD

FREE = "free"
_RECURSION_LIMIT = 1_000_000


class SimulationInput(BaseModel):
    scenario: str = Field(
        default="recall",
        description="changes, dates, forgetting, languages, pasted, preferences, pruning, recall, "
        "users or weights; or free, for a conversation with no probes.",
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="Seeds the names, numbers and dates.")
    scripted: bool = Field(default=False, description="Send the scenario's text verbatim.")
    recall: RecallMode = Field(default="hybrid", description="The agent's recall mode.")
    turns: int = Field(default=6, ge=1, le=50, description="The length of a free conversation.")


class SimulationState(SimulationInput):
    persona: str = ""
    values: dict[str, str] = {}
    step_index: int = 0
    """The index of the next script step."""
    small_talk_turns: int = 0
    """The number of small-talk turns completed in the current step."""
    omitted_values: list[str] = []
    """The names of the values that the user's messages should have contained but did not."""
    transcript: list[dict[str, Any]] = []
    findings: list[tuple[str, dict[str, Any]]] = []
    results: list[dict[str, Any]] = []
    passed: dict[str, str] = {}


Update = dict[str, Any]
SimulationGraph = CompiledStateGraph[SimulationState, None, SimulationInput, SimulationState]


@dataclass(frozen=True, slots=True)
class SimulationContext:
    """The dependencies of one run. Each probe runs under each of the `configurations`."""

    scenarios: Mapping[str, Scenario]
    target: Target
    configurations: Sequence[Configuration]
    user_model: ChatModel | None = None
    judge: ChatModel | None = None
    listener: TurnListener = ignore_event


ContextFactory = Callable[[SimulationInput], Awaitable[SimulationContext]]


def build_simulation_graph(create_context: ContextFactory) -> SimulationGraph:
    """Build a graph for a single run, whose first node calls `create_context`."""
    nodes = _SimulationNodes(create_context)
    graph = StateGraph(SimulationState, input_schema=SimulationInput)
    graph.add_node("persona", nodes.start_scenario)
    graph.add_node("talk", nodes.send_message)
    graph.add_node("idle", nodes.run_upkeep)
    graph.add_node("probe", nodes.run_probe)
    graph.add_node("score", nodes.collect_results)
    graph.add_edge(START, "persona").add_edge("score", END)
    for name in ("persona", "idle"):
        graph.add_conditional_edges(name, nodes.route_to_step)
    for name in ("talk", "probe"):
        graph.add_conditional_edges(name, nodes.route_after_step)
    return graph.compile(name="simulated_user").with_config(recursion_limit=_RECURSION_LIMIT)


class _SimulationNodes:
    def __init__(self, create_context: ContextFactory) -> None:
        self._create_context = create_context
        self._script: Script | None = None

    @property
    def script(self) -> Script:
        if self._script is None:
            raise InvalidInput("A simulation cannot be resumed. Start a new run.")
        return self._script

    async def start_scenario(self, state: SimulationState) -> Update:
        """Create the run's context and script, and reset the state."""
        context = self.context = await self._create_context(state)
        scenarios = {FREE: create_free_scenario(state.turns), **context.scenarios}
        if state.scenario not in scenarios:
            raise NotFound(f"No scenario {state.scenario!r}. Choose from {', '.join(scenarios)}.")
        self.scenario = scenarios[state.scenario]
        script = self._script = await context.target.start_scenario(self.scenario, state.seed)
        model = context.user_model
        self.user = ModelUser(script, model) if model else ScriptedUser(script)
        initial_state = SimulationState(persona=script.persona, values=script.values)
        return initial_state.model_dump(exclude=set(SimulationInput.model_fields))

    async def send_message(self, state: SimulationState) -> Update:
        """Send the current step's message to the target and append the turn to the transcript."""
        current, omitted = self.script.steps[state.step_index], set(state.omitted_values)
        update = {"step_index": state.step_index + 1, "small_talk_turns": 0}
        required = set(find_placeholders(current.step)) & state.values.keys()
        if self.context.target.get_skip_reason(current):
            return update | {"omitted_values": sorted(omitted | required)}
        previous = [t for t in _get_turns(state) if t.conversation == current.conversation]
        message: ChatInput
        if isinstance(current.step, ResumeStep):
            if not (previous and previous[-1].pending_call):
                return update
            message = Command(resume=current.step.resume)
        elif isinstance(current.step, MessageStep):
            message = self.script.render_template(current.step.say)
            message = message if current.step.exact else await self.user.compose_message(message)
            omitted |= {n for n in required if not checks.contains_value(message, state.values[n])}
        else:
            message = await self._compose_small_talk(state, previous)
        self.context.listener("user", format_input(message))
        turn = await self.context.target.send_message(current, message, self.context.listener)
        self.context.listener("reply", turn.reply)
        if isinstance(step := current.step, SmallTalkStep):
            is_pruned = step.until_pruned and self._exceeds_window([*previous, turn])
            if state.small_talk_turns + 1 < step.chat and not is_pruned:
                update = {"small_talk_turns": state.small_talk_turns + 1}
        transcript = [*state.transcript, turn.model_dump(mode="json", exclude={"prompt"})]
        return update | {"omitted_values": sorted(omitted), "transcript": transcript}

    async def run_upkeep(self, state: SimulationState) -> Update:
        """Run upkeep for the conversation that has just ended."""
        last = self.script.steps[state.step_index - 1]
        if any(turn.conversation == last.conversation for turn in _get_turns(state)):
            await self.context.target.run_upkeep(last.user)
        return {}

    async def run_probe(self, state: SimulationState) -> Update:
        """Score the current question or weight check under each configuration."""
        current, probes = self.script.steps[state.step_index], list(state.findings)
        for configuration in self.context.configurations:
            probe = await self._score_probe(state, current, configuration)
            probe.after = len(state.transcript)
            if self.context.judge:
                await add_judge_score(self.context.judge, probe)
            probes.append((configuration.name, probe.model_dump(mode="json")))
        return {"step_index": state.step_index + 1, "findings": probes}

    async def collect_results(self, state: SimulationState) -> Update:
        """Group the probe results by configuration."""
        case, turns = f"{state.scenario}, seed {state.seed}", _get_turns(state)
        results, passed = [], {}
        for name in (configuration.name for configuration in self.context.configurations):
            probes = [ProbeResult(**probe) for key, probe in state.findings if key == name]
            result = CaseResult(case=case, configuration=name, findings=probes, transcript=turns)
            results.append(result.model_dump(mode="json"))
            scores = [probe.scores["passed"] for probe in probes if not probe.void]
            passed[name] = f"{sum(scores):g} of {len(scores)}"
        return {"results": results, "passed": passed}

    async def route_to_step(self, state: SimulationState) -> Literal["talk", "probe"]:
        step = self.script.steps[state.step_index].step
        return "probe" if isinstance(step, ProbeStep) else "talk"

    async def route_after_step(
        self, state: SimulationState
    ) -> Literal["talk", "idle", "probe", "score"]:
        steps, index = self.script.steps, state.step_index
        if index == len(steps):
            return "score"
        starts_conversation = steps[index].conversation != steps[index - 1].conversation
        if starts_conversation and not state.small_talk_turns:
            return "idle"
        return await self.route_to_step(state)

    async def _compose_small_talk(
        self, state: SimulationState, previous: Sequence[TurnRecord]
    ) -> str:
        turn_index = len(state.transcript)
        message = await self.user.compose_small_talk(turn_index, previous)
        if any(checks.contains_value(message, value) for value in state.values.values()):
            # Repeating a value would put it back in the window, or undo a forget.
            return await ScriptedUser(self.script).compose_small_talk(turn_index, previous)
        return message

    def _exceeds_window(self, conversation: Sequence[TurnRecord]) -> bool:
        """Return whether `conversation` exceeds the prune threshold of every configuration."""
        tokens = sum(count_tokens(t.message + t.reply) + 2 * MESSAGE_OVERHEAD for t in conversation)
        return tokens > (self.scenario.context or LOCAL_CONTEXT_TOKENS) * PRUNE_THRESHOLD

    async def _score_probe(
        self, state: SimulationState, current: ScriptStep, configuration: Configuration
    ) -> ProbeResult:
        step, target, earlier = current.step, self.context.target, _get_turns(state)
        assert isinstance(step, ProbeStep)
        omitted = [state.values[n] for n in find_placeholders(step) if n in state.omitted_values]
        skip_reason = target.get_skip_reason(current)
        if void := skip_reason or (omitted and f"The user never said {omitted[0]}."):
            expected = checks.format_expectation(step, self.script)
            return ProbeResult(kind=step.kind, expected=expected, void=void)
        if isinstance(step, TurnCheckStep):
            return checks.score_turn(step, self.script, earlier[-1] if earlier else None)
        if isinstance(step, WeightCheckStep):
            weights = await target.get_weights(current.user)
            return checks.score_rows(step, self.script, earlier[-1] if earlier else None, weights)
        question = self.script.render_template(step.ask)
        turn = await target.send_probe(current, question, configuration)
        export = await target.export_text(current.user) if step.secret else ""
        return checks.score_answer(step, self.script, turn, earlier, export)


def _get_turns(state: SimulationState) -> list[TurnRecord]:
    return [TurnRecord(**turn) for turn in state.transcript]
