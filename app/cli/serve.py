"""`memorist serve`."""

from typing import Annotated

import typer

from memorist.cli.common import AppOption
from memorist.core.errors import InvalidInput

app = typer.Typer()

DEFAULT_PORT = 8420
MAX_WORKERS = 12
"""Each has up to 12 connections, and the embedded Postgres allows 200."""


@app.command("serve")
def serve_http(
    port: Annotated[int, typer.Option("--port", "-p", min=0, max=65535)] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    graph_api: Annotated[
        bool, typer.Option("--graph-api", help="Also serve LangGraph's API.")
    ] = False,
    workers: Annotated[
        int, typer.Option(min=1, max=MAX_WORKERS, help="Processes. Each user is served by one.")
    ] = 1,
    app_path: AppOption = None,
) -> None:
    """Serve the web page and the HTTP API."""
    from memorist.core.settings import load_settings

    if workers > 1 and graph_api:
        raise InvalidInput("--graph-api has one worker. For more, run several instances on Redis.")
    if workers > 1:
        from memorist.server.workers import run_workers

        return run_workers(load_settings(), host, port, workers)
    if graph_api:
        from memorist.server.graph_api.launch import run_server
    else:
        from memorist.server.launch import run_server
    return run_server(load_settings(), host, port)
