"""The factories that langgraph.json names. A server calls one for every run and every read.

The user is always the authenticated one, since a client controls the config and the context.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime

from memorist.graph import serving
from memorist.graph.agent import AgentGraph, get_agent_graph
from memorist.graph.server_run import open_server_run
from memorist.graph.upkeep import UpkeepGraph, build_upkeep_graph
from memorist.store.checkpoints import Checkpointer, open_checkpointer
from memorist.store.database import open_database


@asynccontextmanager
async def make_agent_graph(
    config: RunnableConfig, runtime: ServerRuntime[Any]
) -> AsyncIterator[AgentGraph]:
    """Yield the agent graph, with `ClientOptions` as its public context schema."""
    schema_update = {"context_schema": serving.ClientOptions}
    if runtime.execution_runtime is None:
        await serving.authorize_thread(config, runtime)
        yield get_agent_graph().copy(schema_update)
        return
    with serving.expose_errors_in_studio():
        options = serving.parse_client_options(runtime.execution_runtime.context)
        account = await serving.open_server_account(runtime.ensure_user().identity)
        async with open_server_run(account, options, config) as graph:
            yield graph.copy(schema_update)


async def make_upkeep_graph(config: RunnableConfig, runtime: ServerRuntime[Any]) -> UpkeepGraph:
    """Return the upkeep graph for the caller's conversations, or for all with an admin's key."""
    await serving.authorize_thread(config, runtime)
    settings, user = serving.get_server_settings(), runtime.user
    if user is None:  # The server only draws the graph, and "" matches no user.
        return build_upkeep_graph(settings, "")
    is_admin = serving.ADMIN_PERMISSION in user.permissions
    return build_upkeep_graph(settings, None if is_admin else user.identity)


async def make_checkpointer() -> Checkpointer:
    """Return the checkpointer that LangGraph's servers share with the other interfaces."""
    return await open_checkpointer(await open_database(serving.get_server_settings()))
