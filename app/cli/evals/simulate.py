"""`memorist eval simulate`."""

from typing import Annotated

import typer

from memorist.cli.common import AppOption, JsonOption
from memorist.cli.evals.batch import (
    BatchCommand,
    CompareOption,
    ConcurrencyOption,
    FailUnderOption,
    JudgeOption,
    ModelOption,
    OutOption,
    ResumeOption,
    SeedOption,
    UploadOption,
)
from memorist.core.errors import InvalidInput
from memorist.core.text import replace_control_characters, to_single_line

app = typer.Typer()


@app.command("simulate")
def run_simulation(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            help="Built-in names, TOML files or directories. Default: all built-in ones."
        ),
    ] = None,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Say the scenarios' own words, with no user model.")
    ] = False,
    turns: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Show one free conversation this long.")
    ] = None,
    context: Annotated[
        int | None, typer.Option(help="With --turns: the context size. 1024 soon shows pruning.")
    ] = None,
    compare: CompareOption = "hybrid",
    model: ModelOption = None,
    user_model: Annotated[str | None, typer.Option(help="Who plays the user.")] = None,
    judge: JudgeOption = None,
    seed: SeedOption = 0,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each scenario.")] = 1,
    url: Annotated[str | None, typer.Option(help="Test the agent behind this server.")] = None,
    key: Annotated[str, typer.Option(envvar="MEMORIST_API_KEY", help="The server's key.")] = "",
    concurrency: ConcurrencyOption = 1,
    out: OutOption = None,
    resume: ResumeOption = False,
    upload: UploadOption = False,
    fail_under: FailUnderOption = None,
    as_json: JsonOption = False,
    app_path: AppOption = None,
) -> None:
    """Have a simulated user find out whether the agent remembers."""
    import asyncio

    from memorist.core.limits import validate_context_tokens
    from memorist.core.settings import load_settings
    from memorist.evals.configurations import Configuration, parse_configurations
    from memorist.evals.simulation.runner import Simulation
    from memorist.evals.simulation.scenario import create_free_scenario, find_scenarios

    configurations = parse_configurations(compare)
    if url and not key.strip():
        raise InvalidInput("--url needs a key. Give --key, or set MEMORIST_API_KEY.")
    if url and (model or context or configurations != [Configuration()]):
        raise InvalidInput("A server has its own model, context and recall mode. Leave them out.")
    batch_only = scenarios or configurations[1:] or judge or seeds > 1 or out or resume or upload
    if turns and (batch_only or as_json or fail_under is not None):
        raise InvalidInput("--turns shows one conversation and scores nothing. Give it alone.")
    if context and not turns:
        raise InvalidInput("--context goes with --turns. A scenario's file sets its own.")
    settings = load_settings(model=model)
    simulation = Simulation(settings, scripted, user_model, judge, url, key)
    if turns:
        free_scenario = create_free_scenario(turns, validate_context_tokens(context))
        return asyncio.run(
            simulation.run_conversation(
                free_scenario, seed, configurations[0], _ConversationPrinter()
            )
        )
    selected_scenarios, seed_range = find_scenarios(scenarios or []), range(seed, seed + seeds)
    setup = {
        "User": "scripted" if scripted else f"played by {user_model or 'the model'}",
        "Scenarios": ", ".join(selected_scenarios),
        "Seeds": f"{seed} to {seed_range[-1]}" if seeds > 1 else str(seed),
    }
    command = BatchCommand(
        "simulate", configurations, concurrency, out, resume, upload, fail_under, as_json
    )
    setup["Agent"] = url or settings.model or "the preset's model"
    return command.run_and_report(
        lambda batch: simulation.run_scenarios(batch, selected_scenarios, seed_range),
        "passed",
        setup,
    )


class _ConversationPrinter:
    """Prints a simulated conversation as it streams, with the agent's events dimmed."""

    def __init__(self) -> None:
        self._is_streaming = False

    def __call__(self, kind: str, text: str) -> None:
        text = replace_control_characters(text)
        if kind == "delta":
            typer.echo(
                text if self._is_streaming else f"{typer.style('Agent:', bold=True)} {text}",
                nl=False,
            )
        elif self._is_streaming:
            typer.echo()
        if kind == "user":
            typer.echo(f"\n{typer.style('User:', bold=True)} {text}")
        elif kind == "note":
            typer.secho(f"  [{to_single_line(text, 160)}]", dim=True)
        self._is_streaming = kind == "delta"
