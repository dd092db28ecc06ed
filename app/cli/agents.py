"""`memorist agents`."""

from typing import Annotated, Any

import typer

from memorist.cli.common import (
    AppOption,
    JsonOption,
    print_json,
    print_notice,
    print_output,
    print_table,
    run_with_database,
)

app = typer.Typer(help="List, add, edit and remove stored agents.", no_args_is_help=True)

PromptOption = Annotated[
    str | None, typer.Option("--system-prompt", "--prompt", help="Its persona.")
]
ModelOption = Annotated[
    str | None, typer.Option(help="An Ollama name, openai/NAME or anthropic/NAME.")
]
ContextOption = Annotated[
    int | None, typer.Option("--max-context-tokens", "--context", help="Its context size.")
]
ToolsOption = Annotated[
    list[str] | None, typer.Option("--tool", "--tools", help="Repeat it, or use commas.")
]
HandoffsOption = Annotated[
    list[str] | None, typer.Option("--handoff", help="An agent that can take over. Repeat it.")
]


@app.command("list")
def list_agents(as_json: JsonOption = False, app_path: AppOption = None) -> None:
    """List the agents."""
    from memorist.memory import agents as stored_agents

    agents = run_with_database(stored_agents.list_agents)
    if as_json:
        return print_json(agents)
    rows = [
        (
            agent.name,
            agent.model or "default",
            agent.max_context_tokens or "default",
            ", ".join(agent.handoffs),
            ", ".join(agent.tools),
        )
        for agent in agents
    ]
    return print_table(["NAME", "MODEL", "CONTEXT", "HAND-OFFS", "TOOLS"], rows)


@app.command("show")
def show_agent(name: str, as_json: JsonOption = False, app_path: AppOption = None) -> None:
    """Show an agent, with its system prompt."""
    from memorist.memory import agents as stored_agents

    agent = run_with_database(lambda db: stored_agents.get_agent(db, name))
    if as_json:
        return print_json(agent)
    return print_output(
        f"name: {agent.name}\nmodel: {agent.model or 'default'}\n"
        f"context: {agent.max_context_tokens or 'default'}\ntools: {', '.join(agent.tools)}\n"
        f"hand-offs: {', '.join(agent.handoffs)}\n\n{agent.system_prompt}"
    )


@app.command("add")
def add_agent(
    name: str,
    system_prompt: PromptOption = None,
    model: ModelOption = None,
    context: ContextOption = None,
    tools: ToolsOption = None,
    handoffs: HandoffsOption = None,
) -> None:
    """Add an agent."""
    from memorist.chat import stored_agents
    from memorist.core.types import StoredAgent
    from memorist.memory.agents import DEFAULT_PROMPT

    fields = _collect_fields(system_prompt or DEFAULT_PROMPT, model, context, tools, handoffs)
    run_with_database(lambda db: stored_agents.add_agent(db, StoredAgent(name, **fields)))
    print_notice(f"Added {name}.")


@app.command("edit")
def edit_agent(
    name: str,
    system_prompt: PromptOption = None,
    model: ModelOption = None,
    context: ContextOption = None,
    tools: ToolsOption = None,
    handoffs: HandoffsOption = None,
) -> None:
    """Change an agent. --model "", --context 0, --tool "" and --handoff "" restore defaults."""
    from memorist.chat import stored_agents
    from memorist.core.errors import InvalidInput

    if not (changes := _collect_fields(system_prompt, model, context, tools, handoffs)):
        raise InvalidInput(
            "Nothing to change. Give --prompt, --model, --context, --tool or --handoff."
        )
    run_with_database(lambda db: stored_agents.update_agent(db, name, **changes))
    print_notice(f"Changed {name}.")


@app.command("remove")
def remove_agent(
    name: str,
    force: Annotated[bool, typer.Option("--force", help="Even if it has conversations.")] = False,
) -> None:
    """Remove an agent. Its conversations are kept."""
    from memorist.memory import agents as stored_agents

    run_with_database(lambda db: stored_agents.remove_agent(db, name, force=force))
    print_notice(f"Removed {name}.")


def _collect_fields(
    system_prompt: str | None,
    model: str | None,
    context: int | None,
    tools: list[str] | None,
    handoffs: list[str] | None,
) -> dict[str, Any]:
    """Return the `StoredAgent` fields whose options were given. Empty values select defaults."""
    fields: dict[str, Any] = {}
    if system_prompt is not None:
        fields["system_prompt"] = system_prompt
    if model is not None:
        fields["model"] = model or None
    if context is not None:
        fields["max_context_tokens"] = context or None
    if tools is not None:
        fields["tools"] = ",".join(tools).replace(",", " ").split()
    if handoffs is not None:
        fields["handoffs"] = [name for name in handoffs if name]
    return fields
