"""Starts the graph API."""

import asyncio
import os
import sys
from functools import partial
from importlib.util import find_spec
from urllib.parse import quote

from memorist.core.errors import SetupError
from memorist.core.settings import Settings
from memorist.server.graph_api.asyncpg_options import build_asyncpg_options
from memorist.server.graph_api.config import write_config
from memorist.store.database import open_database
from memorist.store.server_runs import SEARCH_PATH


def _require_aegra() -> None:
    if sys.version_info < (3, 12):
        raise SetupError(
            "The graph API needs Python 3.12 or later, and this is 3.11. Install "
            "`memorist[graph-api]` on a newer Python, or run `memorist serve` without --graph-api."
        )
    if find_spec("aegra_api") is None:
        raise SetupError("The graph API is not installed. Run `pip install 'memorist[graph-api]'`.")


def run_server(settings: Settings, host: str, port: int) -> None:
    """Run langgraph.json on Aegra until interrupted."""
    _require_aegra()
    from memorist.graph.serving import set_server_settings

    set_server_settings(settings)
    url = asyncio.run(open_database(settings)).url
    asyncpg_options = build_asyncpg_options(url)
    options = quote(f"-csearch_path={SEARCH_PATH}")
    redis_url = os.environ.get("MEMORIST_REDIS_URL", "")
    # Aegra reads its settings when it is imported.
    os.environ.pop("LANGSMITH_LANGGRAPH_API_VARIANT", None)
    os.environ.update(
        AEGRA_CONFIG=str(write_config(settings.home / "graph-api")),
        AEGRA_CHECKPOINT_DURABILITY="exit",
        DATABASE_URL=f"{url}{'&' if '?' in url else '?'}options={options}",
        REDIS_BROKER_ENABLED=str(bool(redis_url)),
        REDIS_URL=redis_url,
        CRON_ENABLED="false",
        LOG_LEVEL="CRITICAL",
        # Its defaults would let two instances take all 100 of a stock Postgres's connections.
        SQLALCHEMY_POOL_SIZE="5",
        SQLALCHEMY_MAX_OVERFLOW="5",
        LANGGRAPH_MIN_POOL_SIZE="1",
        LANGGRAPH_MAX_POOL_SIZE="5",
    )
    from memorist.server import launch
    from memorist.server.graph_api.aegra_adapter import create_app

    launch.run_server(settings, host, port, partial(create_app, asyncpg_options=asyncpg_options))
