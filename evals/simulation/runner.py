"""Runs scenarios as the cases of a batch, in process or against a server."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from memorist.core.app import get_app_agents
from memorist.core.settings import Settings
from memorist.evals.batch import Batch, EvalCase, run_batch
from memorist.evals.configurations import Configuration, resolve_model_names
from memorist.evals.reporting.results import CaseResult
from memorist.evals.scratch_database import open_scratch_database
from memorist.evals.simulation.agents import copy_stored_agents
from memorist.evals.simulation.graph import (
    FREE,
    SimulationContext,
    SimulationInput,
    build_simulation_graph,
)
from memorist.evals.simulation.persona import load_user_model
from memorist.evals.simulation.scenario import Scenario, load_builtin_scenarios
from memorist.evals.simulation.script import generate_script
from memorist.evals.simulation.server_target import ServerTarget, connect_to_server
from memorist.evals.simulation.target import LocalTarget, Target
from memorist.evals.turn_recorder import TurnListener, ignore_event, run_isolated
from memorist.models.loading import load_model

TargetFactory = Callable[[Configuration, AsyncExitStack], Target]


@dataclass(frozen=True, slots=True)
class Simulation:
    """The options of a simulation. The target is the server at `url`, or else in process."""

    settings: Settings
    scripted: bool = False
    user_model: str | None = None
    judge: str | None = None
    url: str | None = None
    key: str = ""

    async def run_scenarios(
        self, batch: Batch, scenarios: Mapping[str, Scenario], seeds: Sequence[int]
    ) -> list[CaseResult]:
        for scenario in scenarios.values():
            generate_script(scenario, seeds[0])  # Validate all scenarios before running any.
        models = [] if self.url else [c.model for c in batch.configurations]
        models += [self.user_model] * (not self.scripted) + [self.judge] * bool(self.judge)
        await resolve_model_names(self.settings, models)
        default = self.url or await resolve_model_names(self.settings, [None] * (None in models))
        identity = [default, self.scripted, self.user_model, self.judge]
        # The built-in scenarios alone use the stock agents, so their scores are comparable.
        uses_stored_agents = not scenarios.keys() <= load_builtin_scenarios().keys()
        async with self._open_target_factory(uses_stored_agents) as (create_target, concurrent):
            cases = [
                EvalCase(
                    f"{name}, seed {seed}",
                    {"description": scenario.description, "seed": seed},
                    [scenario, *identity],
                    partial(self._run_scenario, create_target, name, scenario, seed),
                )
                for seed in seeds
                for name, scenario in scenarios.items()
            ]
            return await run_batch(batch if concurrent else replace(batch, concurrency=1), cases)

    async def run_conversation(
        self, scenario: Scenario, seed: int, configuration: Configuration, listener: TurnListener
    ) -> None:
        async with self._open_target_factory() as (create_target, _):
            await run_isolated(
                self._run_scenario(create_target, FREE, scenario, seed, [configuration], listener)
            )

    @asynccontextmanager
    async def _open_target_factory(
        self, uses_stored_agents: bool = False
    ) -> AsyncIterator[tuple[TargetFactory, bool]]:
        """Yield a factory of targets, and whether its targets can run concurrently."""
        if self.url:
            timeout = self.settings.model_timeout
            async with connect_to_server(self.url, self.key, timeout) as (api, is_admin):
                yield (lambda _, cleanup: ServerTarget(api, is_admin, cleanup)), is_admin
        else:
            async with open_scratch_database(self.settings) as scratch:
                if uses_stored_agents or get_app_agents():
                    await copy_stored_agents(self.settings, scratch)
                yield (lambda configuration, _: LocalTarget(scratch, configuration)), True

    async def _run_scenario(
        self,
        create_target: TargetFactory,
        name: str,
        scenario: Scenario,
        seed: int,
        pending: Sequence[Configuration],
        listener: TurnListener = ignore_event,
    ) -> list[CaseResult]:
        # Probes store nothing, so all modes of one model share one hybrid-mode transcript.
        shared = [c for c in pending if c.model == pending[0].model]
        write_configuration = Configuration("hybrid", shared[0].model) if shared[1:] else shared[0]
        settings = self.settings
        user = None if self.scripted else await load_user_model(settings, self.user_model, seed)
        judge = await load_model(settings, self.judge) if self.judge else None
        async with AsyncExitStack() as cleanup:

            async def create_context(_: SimulationInput) -> SimulationContext:
                target = create_target(write_configuration, cleanup)
                return SimulationContext({name: scenario}, target, shared, user, judge, listener)

            graph = build_simulation_graph(create_context)
            state = await graph.ainvoke(SimulationInput(scenario=name, seed=seed))
        return [CaseResult(**result) for result in state["results"]]
