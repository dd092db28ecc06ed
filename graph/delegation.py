"""A delegate: an agent that another agent calls as a tool."""

from dataclasses import replace
from typing import Annotated, cast
from uuid import uuid4

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool, StructuredTool

from memorist.core.app import AppAgent
from memorist.core.errors import InvalidInput
from memorist.graph.agent import get_agent_graph
from memorist.graph.context import open_turn
from memorist.graph.team import describe_agent, load_agent
from memorist.nodes.context import TurnContext
from memorist.tools.names import to_tool_name
from memorist.tools.runtime import TurnRuntime

MAX_DELEGATION_DEPTH = 3


def create_delegate_tool(agent: AppAgent) -> BaseTool:
    """Return the tool `ask_NAME`, which runs `agent` as a subgraph so that it can interrupt."""

    async def ask_agent(
        request: Annotated[str, "The whole task. The agent does not see this conversation."],
        runtime: TurnRuntime,
    ) -> str:
        if (
            runtime.config["configurable"]["checkpoint_ns"].count("tool_exec:")
            > MAX_DELEGATION_DEPTH
        ):
            raise InvalidInput(f"Delegates are nested more than {MAX_DELEGATION_DEPTH} deep.")
        caller = cast(TurnContext, runtime.context)
        config = agent.config or await load_agent(caller.account.db, agent.name)
        # Incognito, because `request` is a model's text: it must not become the user's memory.
        options = caller.options.model_copy(update={"incognito": True})
        conversation = replace(
            caller.conversation, id=uuid4(), agent=agent.name, head=None, length=0, summary=""
        )
        async with open_turn(
            caller.account, replace(config, handoffs=()), options, conversation
        ) as context:
            state = await get_agent_graph().ainvoke(
                {"messages": [HumanMessage(request)]}, context=context
            )
        return str(state["messages"][-1].text)

    description = describe_agent(agent.config) if agent.config else ""
    return StructuredTool.from_function(
        coroutine=ask_agent,
        name=to_tool_name(f"ask_{agent.name}"),
        description=f"Give a task to the agent {agent.name}, and get its answer. {description}",
    )
