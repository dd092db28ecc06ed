"""Validates and saves stored agents."""

from dataclasses import replace
from typing import Any

from memorist.core.errors import Conflict, InvalidInput
from memorist.core.limits import validate_context_tokens, validate_name, validate_text
from memorist.core.types import StoredAgent
from memorist.memory.agents import get_agent, require_stored
from memorist.store import agents, upkeep
from memorist.store.database import Database
from memorist.tools.registry import resolve_tools


async def add_agent(db: Database, agent: StoredAgent) -> StoredAgent:
    agent = await _validate_agent(db, agent, known_handoffs=[])
    async with db.connection() as conn:
        if not await agents.insert_agent(conn, agent):
            raise Conflict(f"There is already an agent named {agent.name}. Edit it instead.")
    return agent


async def update_agent(db: Database, name: str, **changes: Any) -> StoredAgent:
    stored = await get_agent(db, name)
    agent = await _validate_agent(db, replace(stored, **changes), stored.handoffs)
    async with db.transaction() as conn:
        await agents.update_agent(conn, agent)
        await upkeep.replace_agent_model(conn, stored, agent.model, agent.max_context_tokens)
    return agent


async def _validate_agent(
    db: Database, agent: StoredAgent, known_handoffs: list[str]
) -> StoredAgent:
    """`known_handoffs` are not looked up, since they can name an app that is not loaded now."""
    require_stored(agent.name)
    if not agent.name.strip("."):  # A browser resolves such a segment before it sends the URL.
        raise InvalidInput("The agent name must not be empty or only dots. Choose another.")
    if agent.name in agent.handoffs:
        raise InvalidInput(f"The agent {agent.name} can't hand off to itself. Name another agent.")
    for name in set(agent.handoffs) - set(known_handoffs):
        await get_agent(db, name)
    return StoredAgent(
        name=validate_name(agent.name, "agent name"),
        system_prompt=validate_text(agent.system_prompt, "system prompt"),
        model=validate_name(agent.model, "model name") if agent.model else None,
        max_context_tokens=validate_context_tokens(agent.max_context_tokens),
        tools=[tool.name for tool in resolve_tools(agent.tools)],
        handoffs=list(dict.fromkeys(agent.handoffs)),
    )
