"""The `simulated_user` that langgraph.json names."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime

from memorist.core.errors import InvalidInput
from memorist.evals.simulation import studio
from memorist.evals.simulation.graph import SimulationGraph
from memorist.graph import serving
from memorist.server.graph_api.authentication import get_studio_user


@asynccontextmanager
async def simulated_user(
    config: RunnableConfig, runtime: ServerRuntime[Any]
) -> AsyncIterator[SimulationGraph]:
    """Yield the graph, for admins and Studio only: a run starts a Postgres and takes minutes."""
    if runtime.execution_runtime is not None:
        user = runtime.ensure_user()
        is_studio = serving.is_studio_server() and user.identity == get_studio_user()
        if not is_studio and serving.ADMIN_PERMISSION not in user.permissions:
            raise InvalidInput("Only an admin may run simulated_user. Use an admin's key.")
    await serving.authorize_thread(config, runtime)
    with serving.expose_errors_in_studio():
        async with studio.open_simulation_graph(serving.get_server_settings()) as graph:
            yield graph
