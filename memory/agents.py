"""Reads stored and loaded agents, and removes stored ones."""

from memorist.core.app import get_app_agents
from memorist.core.errors import Conflict, NotFound
from memorist.core.limits import validate_name
from memorist.core.text import format_count
from memorist.core.types import DEFAULT_AGENT, StoredAgent
from memorist.store import agents, upkeep
from memorist.store.database import Database

DEFAULT_PROMPT = (
    "You are a helpful assistant who remembers earlier conversations with the user. "
    "Answer briefly and directly."
)


async def list_agents(db: Database) -> list[StoredAgent]:
    """Return the app's agents in their order, and then the stored ones by name."""
    loaded = get_app_agents()
    async with db.connection() as conn:
        stored = [agent for agent in await agents.list_agents(conn) if agent.name not in loaded]
    return [*(agent.to_stored_agent() for agent in loaded.values()), *stored]


def get_default_agent_name() -> str:
    """Return the agent of a new conversation that names none: the app's first, or `assistant`."""
    return next(iter(get_app_agents()), DEFAULT_AGENT)


async def validate_app(db: Database) -> None:
    """Raise if a loaded agent has a stored agent's name, or hands off to an unknown name."""
    for name, agent in get_app_agents().items():
        async with db.connection() as conn:
            if await agents.fetch_agent(conn, name):
                raise Conflict(
                    f"The app's agent {name} has the name of a stored agent. "
                    "Give it another with Agent(name=...), or remove the stored one."
                )
        for target in agent.handoff_agents:
            await get_agent(db, target.name)


def require_stored(name: str) -> None:
    if name in get_app_agents():
        raise Conflict(f"The agent {name} is defined in the app's code. Change it there.")


async def get_agent(db: Database, name: str) -> StoredAgent:
    if loaded := get_app_agents().get(validate_name(name, "agent name")):
        return loaded.to_stored_agent()
    async with db.connection() as conn:
        agent = await agents.fetch_agent(conn, name)
    if agent is None:
        raise NotFound(f"There is no agent named {name}. `memorist agents list` shows them all.")
    return agent


async def remove_agent(db: Database, name: str, *, force: bool = False) -> None:
    """Delete the agent `name`. Its conversations stay searchable, and resume if it is re-added."""
    require_stored(name)
    agent = await get_agent(db, name)
    if name == DEFAULT_AGENT:
        raise Conflict(f"{name} is the default agent, so it can't be removed. Edit it instead.")
    async with db.connection() as conn:
        if not force and (count := await agents.count_conversations(conn, name)):
            raise Conflict(
                f"The agent {name} has {format_count(count, 'conversation')}. "
                "Add --force to remove it all the same; the conversations are kept."
            )
        await agents.delete_agent(conn, name)
        await upkeep.replace_agent_model(conn, agent, None, None)
