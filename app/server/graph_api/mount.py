"""The `app` that langgraph.json names. Each server adds its own routes to it."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import unquote

from fastapi import FastAPI
from starlette.routing import Route

from memorist.core.app import get_app_agents
from memorist.core.errors import SetupError
from memorist.graph.serving import get_server_settings, is_studio_server
from memorist.memory.agents import validate_app
from memorist.server.app import create_app
from memorist.server.graph_api.logs import configure_redacted_logging
from memorist.server.graph_api.middleware import GraphApiMiddleware
from memorist.store.database import open_database
from memorist.store.server_runs import SEARCH_PATH


def _create_mounted_app() -> FastAPI:
    get_app_agents()  # Import it now, since `langgraph dev` forbids blocking calls in a run.
    app = create_app(get_server_settings())
    app.add_middleware(GraphApiMiddleware, server=app.state.memorist)
    if "aegra_api.main" in sys.modules:
        if SEARCH_PATH not in unquote(os.environ.get("DATABASE_URL", "")):
            raise SetupError(
                "Started this way, Aegra would keep runs where forgetting can't reach them. "
                "Run `memorist serve --graph-api`."
            )
        app.router.routes.append(Route("/", app.router.default))  # Aegra would add its own.
    if is_studio_server():
        from memorist.server.graph_api import studio_adapter, studio_sync

        studio_adapter.disable_file_persistence()
        studio_adapter.patch_operations()
    original_lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with original_lifespan(app), AsyncExitStack() as stack:
            await validate_app(await open_database(get_server_settings()))
            if is_studio_server():
                await stack.enter_async_context(studio_sync.keep_synchronized())
            configure_redacted_logging()
            yield

    app.router.lifespan_context = lifespan
    return app


app = _create_mounted_app()
