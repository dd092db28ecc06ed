"""`memorist setup`."""

from typing import Annotated, Literal

import typer

from memorist.cli.common import print_output

app = typer.Typer()


@app.command("setup")
def install_dependencies(
    models: Annotated[
        Literal["default", "small"] | None,
        typer.Option(help="The preset to use from now on. small comes from Hugging Face."),
    ] = None,
) -> None:
    """Install and start Postgres, and Ollama with its models if any model needs it."""
    import asyncio

    from memorist.core.settings import load_settings
    from memorist.models.presets import install_models
    from memorist.store.database import open_database

    async def install_all() -> None:
        settings = load_settings()
        await open_database(settings)
        model_names = await install_models(settings, models)
        print_output(
            f"Ready, with {model_names['chat']} for chat and {model_names['embed']} for search."
        )

    asyncio.run(install_all())
