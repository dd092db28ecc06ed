"""Prepares the agents that a scenario names, for a run on a scratch database."""

from dataclasses import replace

from memorist.chat.agent import Agent
from memorist.core.settings import Settings
from memorist.evals.configurations import get_seeded_model
from memorist.graph.team import load_agent, load_members
from memorist.models.loading import is_object_name
from memorist.store import agents
from memorist.store.database import open_database


async def copy_stored_agents(source: Settings, scratch: Settings) -> None:
    async with (await open_database(source)).connection() as conn:
        stored_agents = await agents.list_agents(conn)
    async with (await open_database(scratch)).connection() as conn:
        for agent in stored_agents:
            if not await agents.insert_agent(conn, agent):
                await agents.update_agent(conn, agent)


async def create_seeded_agent(
    settings: Settings, name: str, model_name: str | None, context_tokens: int | None, seed: int
) -> Agent:
    """Copy the agent `name` and its hand-offs, with seeded models. Arguments override theirs."""
    db = await open_database(settings)
    members = await load_members(db, await load_agent(db, name))
    copies: dict[str, Agent] = {}
    for member in members.values():
        model = model_name or member.model
        seeded = model if is_object_name(model) else await get_seeded_model(settings, model, seed)
        copies[member.name] = Agent(seeded, name=member.name)
    for member in members.values():
        copy = copies[member.name]
        copy.config = replace(
            member,
            model=(await copy.load_config(db)).model,
            context_tokens=context_tokens or member.context_tokens,
            handoffs=tuple(copies[target.name] for target in member.handoffs),
        )
    return copies[name]
