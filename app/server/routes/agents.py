"""Routes for stored agents. All users can list them, and only admins can change them."""

from pydantic import Field

from memorist.chat import stored_agents
from memorist.core.types import StoredAgent
from memorist.memory import agents
from memorist.server.auth import AdminRoute, Caller, create_router
from memorist.server.schemas import Name, RequestBody
from memorist.tools.registry import get_named_tools

router = create_router("agents")
admin_router = create_router("agents", AdminRoute)


class AgentFields(RequestBody):
    system_prompt: str = agents.DEFAULT_PROMPT
    model: str | None = Field(None, description="Null for the server's default.")
    max_context_tokens: int | None = None
    tools: list[Name] = Field([], description="Names from `/api/tools`.")
    handoffs: list[Name] = Field([], description="The agents that it can hand a conversation to.")


class NewAgent(AgentFields):
    name: str


@router.get("/agents")
async def list_agents(caller: Caller) -> list[StoredAgent]:
    """The `loaded` ones come first. They are defined in code, and can't be changed here."""
    return await agents.list_agents(caller.account.db)


@router.get("/tools")
async def list_tools() -> list[str]:
    """The tools that an agent may list. Every agent also has the memory tools."""
    return list(get_named_tools())


@admin_router.post("/agents", status_code=201)
async def add_agent(agent: NewAgent, caller: Caller) -> StoredAgent:
    """For admins."""
    return await stored_agents.add_agent(caller.account.db, StoredAgent(**dict(agent)))


@admin_router.patch("/agents/{name:path}")
async def edit_agent(name: str, changes: AgentFields, caller: Caller) -> StoredAgent:
    """For admins. A field that is left out stays as it is."""
    return await stored_agents.update_agent(
        caller.account.db, name, **changes.model_dump(exclude_unset=True)
    )


@admin_router.delete("/agents/{name:path}", status_code=204)
async def remove_agent(name: str, caller: Caller, force: bool = False) -> None:
    """For admins. One that has conversations needs `force`; they are kept."""
    await agents.remove_agent(caller.account.db, name, force=force)
