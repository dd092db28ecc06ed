"""Resolves an agent's name, and the team of agents that its hand-offs reach."""

import functools
from dataclasses import replace

from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.types import Command

from memorist.core.app import get_app_agents
from memorist.core.errors import InvalidInput
from memorist.core.text import to_single_line
from memorist.memory import agents
from memorist.nodes.context import AgentConfig
from memorist.store.database import Database
from memorist.tools.names import to_tool_name
from memorist.tools.registry import Tool, resolve_tools
from memorist.tools.runtime import TurnRuntime

_MAX_DESCRIPTION_CHARS = 200
# Without it, a small model claims to have done what only another agent can do.
_HANDOFF_INSTRUCTION = (
    "A reply performs no action. When the user asks for an action, you must call the tool that "
    "performs it, or the transfer tool of the agent that can."
)


async def load_agent(db: Database, name: str) -> AgentConfig:
    """Return the loaded or stored agent `name`."""
    if agent := get_app_agents().get(name):
        config: AgentConfig = agent.config
        return config
    return AgentConfig.from_stored(await agents.get_agent(db, name))


async def load_members(db: Database, entry: AgentConfig) -> dict[str, AgentConfig]:
    """Return `entry` and the agents that its hand-offs reach, by name."""
    members = {entry.name: entry}
    queue = list(entry.handoffs)
    while queue:
        # Objects go first, since a name refers to an object of the team before a stored agent.
        target = min(queue, key=lambda target: target.config is None)
        queue.remove(target)
        if target.name not in members:
            members[target.name] = target.config or await load_agent(db, target.name)
            queue += members[target.name].handoffs
    return members


async def load_team(db: Database, entry: AgentConfig) -> dict[str, AgentConfig]:
    """Return `load_members`, each with its hand-off tools."""
    members = await load_members(db, entry)
    team: dict[str, AgentConfig] = {}
    for name, member in members.items():
        tools = (*member.tools, *_create_handoff_tools(member, members))
        instructions = [entry.instructions, _HANDOFF_INSTRUCTION if member.handoffs else ""]
        team[name] = replace(
            member, instructions="\n\n".join(filter(None, instructions)), tools=tools
        )
    return team


def describe_agent(agent: AgentConfig) -> str:
    """Return what another agent's model reads about `agent`: its description, or its tools'."""
    if agent.description:
        return agent.description
    parts = [tool.runnable.description.partition("\n\n")[0] for tool in agent.tools]
    abilities = " ".join(to_single_line(part, _MAX_DESCRIPTION_CHARS) for part in parts)
    sections = [f"Only it can: {abilities}"] if abilities else []
    if agent.system_prompt not in ("", agents.DEFAULT_PROMPT):
        role = to_single_line(agent.system_prompt, _MAX_DESCRIPTION_CHARS)
        sections.append(f'Its role: "{role}"')
    return " ".join(sections)


def _create_handoff_tools(agent: AgentConfig, members: dict[str, AgentConfig]) -> list[Tool]:
    names = dict.fromkeys(target.name for target in agent.handoffs)
    tools = [_create_handoff_tool(name, describe_agent(members[name])) for name in names]
    if len({tool.name for tool in [*agent.tools, *tools]}) < len(agent.tools) + len(tools):
        raise InvalidInput(
            f"A hand-off of {agent.name} has the tool name of another tool or hand-off. Rename one."
        )
    return tools


@functools.lru_cache(maxsize=256)
def _create_handoff_tool(name: str, description: str) -> Tool:
    async def transfer_conversation(runtime: TurnRuntime) -> Command[None]:
        result = ToolMessage(f"Transferred to {name}.", tool_call_id=runtime.tool_call_id)
        return Command(update={"agent": name, "messages": [result]})

    usage = f"Call this, instead of replying, if the request is for the agent {name}."
    tool = StructuredTool.from_function(
        coroutine=transfer_conversation,
        name=to_tool_name(f"transfer_to_{name}"),
        description=f"{usage} {description}".strip(),
    )
    return resolve_tools([tool])[0]
