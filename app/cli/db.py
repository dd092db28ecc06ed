"""`memorist db`."""

import typer

from memorist.cli.common import print_notice, print_output

app = typer.Typer(help="Reach or stop the database.", no_args_is_help=True)


@app.command("url")
def print_url() -> None:
    """Print a URL for psql, pg_dump or psycopg. It starts the embedded Postgres."""
    from memorist.core.settings import load_settings
    from memorist.store.postgres import embedded

    settings = load_settings()
    print_output(settings.database_url or embedded.start_postgres(settings))


@app.command("stop")
def stop_services() -> None:
    """Stop what Memorist left running: upkeep, the embedded Postgres and its Ollama.

    A pending purge of forgotten text runs first.
    """
    from memorist.core.settings import load_settings
    from memorist.memory.upkeep.worker import stop_worker
    from memorist.models import ollama_server
    from memorist.store.postgres import embedded, purge

    settings = load_settings()
    stop_worker(settings)
    try:
        if purge.run_pending_purge(settings):
            print_notice("Purged forgotten text from Postgres's files.")
    finally:
        was_running = embedded.stop_postgres(settings)
    print_notice("Stopped Postgres." if was_running else "No embedded Postgres was running.")
    if ollama_server.release_server(settings):
        print_notice("Stopped Ollama.")
