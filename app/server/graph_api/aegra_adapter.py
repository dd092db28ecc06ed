"""The adapter for Aegra. Import it only after `launch` has set the environment."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import redis
from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.core.redis_manager import redis_manager
from aegra_api.services.broker import broker_manager
from aegra_api.settings import settings as aegra
from fastapi import FastAPI, HTTPException, Request
from langgraph.errors import InvalidUpdateError
from sqlalchemy import Engine, event

from memorist.core.errors import MemoristError, SetupError
from memorist.core.settings import Settings
from memorist.server.graph_api.notifications import GRACE_SECONDS, subscribe_to_channel
from memorist.server.problems import to_problem
from memorist.store import server_runs
from memorist.store.checkpoints import open_checkpointer
from memorist.store.database import open_database

_ORPHANED_RUN_ERROR = "The server stopped during this run. Send the message again."


def create_app(settings: Settings, asyncpg_options: dict[str, Any]) -> FastAPI:
    """Return Memorist's app with Aegra's routes."""
    # Aegra logs a warning, and then serves everyone as one user.
    if get_auth_instance() is None:
        raise SetupError(
            "The graph API's authentication failed to load, so the server was not started. "
            "Reinstall `memorist[graph-api]`."
        )
    if aegra.redis.REDIS_BROKER_ENABLED:
        _require_redis()
    event.listen(Engine, "do_connect", partial(_replace_connect_options, asyncpg_options))
    from aegra_api import main

    app: FastAPI = main.app
    _install_error_handler(app)
    aegra_lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        db = await open_database(settings)
        await open_checkpointer(db)
        async with await db.open_connection() as conn, AsyncExitStack() as stack:
            async with server_runs.lock_startup(conn):
                await stack.enter_async_context(aegra_lifespan(app))
                if not aegra.redis.REDIS_BROKER_ENABLED:  # With Redis, Aegra runs them again.
                    await server_runs.fail_orphaned_runs(conn, _ORPHANED_RUN_ERROR)
            async with subscribe_to_channel(
                db, server_runs.CLEARED_RUNS_CHANNEL, _delete_run_events
            ):
                yield

    app.router.lifespan_context = lifespan
    return app


def _install_error_handler(app: FastAPI) -> None:
    """Map client errors to a 4xx. Aegra answers any failed state read or update with a 500."""
    default_handler: Any = app.exception_handlers[HTTPException]

    async def handle_error(request: Request, error: Any) -> Any:
        cause = error.__cause__
        while isinstance(cause, HTTPException):
            cause = cause.__cause__
        if error.status_code == 500:
            if isinstance(cause, MemoristError):
                problem = to_problem(cause)
                error = HTTPException(problem.status, problem.detail)
            elif isinstance(cause, ValueError | InvalidUpdateError):
                error = HTTPException(422, error.detail)
            elif isinstance(cause, TypeError) and "'metadata'" in str(cause):
                error = HTTPException(422, "This server can't filter history. Leave out metadata.")
        return await default_handler(request, error)

    app.exception_handlers[HTTPException] = handle_error


def _require_redis() -> None:
    try:
        with redis.Redis.from_url(aegra.redis.REDIS_URL, socket_connect_timeout=5) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        raise SetupError(
            f"Redis can't be reached ({type(error).__name__}). Start it, or correct "
            "MEMORIST_REDIS_URL. One instance needs no Redis."
        ) from None


def _replace_connect_options(
    asyncpg_options: dict[str, Any], dialect: Any, record: Any, args: Any, params: dict[str, Any]
) -> None:
    """Aegra drops some of the URL's libpq parameters, and passes asyncpg others that it rejects."""
    params.clear()
    # As in Aegra, no statements are cached, for PgBouncer.
    params.update(asyncpg_options, prepared_statement_cache_size=0)


async def _delete_run_events(run_id: str) -> None:
    """Aegra keeps a run's stream for ten minutes, so that a client can reconnect."""
    await asyncio.sleep(GRACE_SECONDS)
    broker_manager.remove_broker(run_id)
    if aegra.redis.REDIS_BROKER_ENABLED:
        with suppress(redis.RedisError):  # It expires by itself.
            key = f"{aegra.redis.REDIS_CHANNEL_PREFIX}cache:{run_id}"
            await redis_manager.get_client().delete(key)
