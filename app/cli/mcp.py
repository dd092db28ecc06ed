"""`memorist mcp`."""

import typer

from memorist.cli.common import UserOption

app = typer.Typer()


@app.command("mcp")
def serve_mcp(user: UserOption = None) -> None:
    """Serve one user's memory to an MCP client, on stdin and stdout."""
    from memorist.core.settings import load_settings
    from memorist.memory.memory import Memory
    from memorist.server.mcp import create_server

    memory = Memory(user, settings=load_settings())
    create_server(lambda _: memory).run("stdio")
