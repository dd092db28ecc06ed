"""Hosts the `simulated_user` graph on a graph server, with runs serialized by a lock."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext

from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.evals.configurations import Configuration
from memorist.evals.scratch_database import open_scratch_database
from memorist.evals.simulation.graph import (
    SimulationContext,
    SimulationGraph,
    SimulationInput,
    build_simulation_graph,
)
from memorist.evals.simulation.persona import load_user_model
from memorist.evals.simulation.scenario import load_builtin_scenarios
from memorist.evals.simulation.target import LocalTarget


@asynccontextmanager
async def open_simulation_graph(settings: Settings) -> AsyncIterator[SimulationGraph]:
    """Yield a graph that uses the models of `settings` and a scratch database."""
    async with AsyncExitStack() as stack:

        async def create_context(graph_input: SimulationInput) -> SimulationContext:
            # Deferred to the first node, because servers also build the graph to read schemas.
            lock = await get_loop_resource("simulation", lambda: nullcontext(asyncio.Lock()))
            await stack.enter_async_context(lock)
            scratch = await stack.enter_async_context(open_scratch_database(settings))
            configuration = Configuration(graph_input.recall)
            return SimulationContext(
                await asyncio.to_thread(load_builtin_scenarios),
                LocalTarget(scratch, configuration),
                [configuration],
                None
                if graph_input.scripted
                else await load_user_model(scratch, None, graph_input.seed),
            )

        yield build_simulation_graph(create_context)
