"""`memorist studio`."""

import os
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from memorist.cli.common import AppOption
from memorist.core.errors import SetupError

app = typer.Typer()


@app.command("studio")
def run_studio(
    user: Annotated[
        str | None,
        typer.Option("--user", "-u", help="Whose memory Studio uses. Default: a sandbox user's."),
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 2024,
    browser: Annotated[bool, typer.Option(help="Open Studio, at smith.langchain.com.")] = True,
    app_path: AppOption = None,
) -> None:
    """Step through the graphs in LangGraph Studio."""
    if find_spec("langgraph_api") is None or find_spec("langgraph_cli") is None:
        raise SetupError("Studio's server is not installed. Run `pip install 'memorist[studio]'`.")
    import asyncio

    from memorist.core.limits import validate_name
    from memorist.core.settings import load_settings
    from memorist.models.presets import resolve_model_name
    from memorist.server.graph_api.config import write_config
    from memorist.server.launch import bind_socket
    from memorist.store.database import open_database
    from memorist.store.studio_files import get_studio_directory

    # If `port` is in use the server picks another, and clients would reach the wrong process.
    bind_socket("127.0.0.1", port).close()
    settings = load_settings()
    # The server runs in another working directory, so it needs absolute paths.
    os.environ.update(MEMORIST_HOME=str(settings.home), MEMORIST_CACHE=str(settings.cache))
    if user is not None:
        os.environ["MEMORIST_STUDIO_USER"] = validate_name(user, "user id")

    async def prepare_dependencies() -> None:
        """Install before the server starts, so that progress and errors reach the terminal."""
        await open_database(settings)
        await resolve_model_name(settings, "chat")
        await resolve_model_name(settings, "embed")

    asyncio.run(prepare_dependencies())
    os.environ.update(LANGGRAPH_CLI_NO_ANALYTICS="1", LANGGRAPH_NO_VERSION_CHECK="true")
    os.chdir(write_config(get_studio_directory(settings)).parent)
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-reload", "--port", str(port)]
    os.execv(sys.executable, command + ["--no-browser"] * (not browser))
