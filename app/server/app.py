"""Builds the FastAPI app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI

from memorist.core.settings import Settings, load_settings
from memorist.memory.account import open_account
from memorist.memory.upkeep.worker import ensure_upkeep
from memorist.server import static
from memorist.server.auth import ServerState
from memorist.server.forwarding import WorkerGroup
from memorist.server.limits import RateLimiter
from memorist.server.openai import routes as openai_routes
from memorist.server.routes import (
    agents,
    chat,
    conversations,
    facts,
    forgetting,
    mcp,
    measurements,
    transfer,
    upkeep,
    users,
)

_EXPIRY_INTERVAL_SECONDS = 60

public_router = APIRouter(prefix="/api", tags=["health"])


@public_router.get("/health")
async def health() -> dict[str, str]:
    """Report that the server is running. It needs no key, so it returns no details."""
    return {"status": "ok"}


ROUTERS = [
    public_router,
    chat.router,
    conversations.router,
    facts.router,
    measurements.upload_router,
    measurements.router,
    transfer.router,
    forgetting.router,
    agents.router,
    agents.admin_router,
    users.router,
    users.admin_router,
    upkeep.admin_router,
    openai_routes.router,
    mcp.router,
]


def create_app(settings: Settings | None = None, workers: WorkerGroup | None = None) -> FastAPI:
    app = FastAPI(
        title="Memorist",
        summary="A chat agent that remembers. `memorist users add NAME` prints a key.",
        version=version("memorist"),
        docs_url=None,
        redoc_url=None,
        lifespan=_run_lifespan,
        generate_unique_id_function=lambda route: route.name,
        # Its spans and logs would carry queries and the text of errors.
        telemetry={"tracing": False, "logs": False},
    )
    settings = settings or load_settings()
    rate_limiter = RateLimiter(settings.requests_per_minute)
    app.state.memorist = ServerState(settings, rate_limiter, workers or WorkerGroup())
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/docs", static.create_viewer_app())
    # As the fallback, the page shadows no route that a host server adds later.
    app.router.default = static.create_page_app()
    return app


@asynccontextmanager
async def _run_lifespan(app: FastAPI) -> AsyncIterator[None]:
    server: ServerState = app.state.memorist

    async def expire_incognito_chats() -> None:
        while True:
            await asyncio.sleep(_EXPIRY_INTERVAL_SECONDS)
            server.incognito_chats.delete_expired_sessions()

    # Upkeep serves every user, whichever account starts it.
    await ensure_upkeep(await open_account("server", server.settings))
    expiry_task = asyncio.create_task(expire_incognito_chats())
    app.state.mcp_transport = mcp.create_transport(server.settings)
    async with app.state.mcp_transport.run():
        yield
    expiry_task.cancel()
    await server.background_turns.cancel_turns()
