"""The agent graph's nodes and edges."""

import functools
from typing import Literal

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from memorist.nodes.call_model import call_model
from memorist.nodes.context import TurnContext
from memorist.nodes.handoff import run_as_active_agent
from memorist.nodes.persist import persist
from memorist.nodes.prune_history import prune_history
from memorist.nodes.retrieve_summary import retrieve_summary
from memorist.nodes.state import InputState, State, SummaryState
from memorist.nodes.summarize import summarize
from memorist.nodes.tool_exec import is_unstored_reply, tool_exec
from memorist.nodes.window import split_window

AgentGraph = CompiledStateGraph[State, TurnContext, InputState, State]

# Each tool call is a step. `call_model` ends a loop at `MAX_TOOL_ROUNDS`.
_RECURSION_LIMIT = 10_000


@functools.cache
def get_agent_graph() -> AgentGraph:
    """Return the graph without a checkpointer. `graph.context.open_turn` yields its context."""
    graph = StateGraph(State, context_schema=TurnContext, input_schema=InputState)
    graph.add_node(run_as_active_agent(retrieve_summary, starts_turn=True))
    for node in (prune_history, call_model, tool_exec, persist, summarize):
        graph.add_node(run_as_active_agent(node))

    graph.add_edge(START, "retrieve_summary")
    graph.add_edge("retrieve_summary", "prune_history")
    graph.add_edge("prune_history", "call_model")
    graph.add_conditional_edges("call_model", route_model_output)
    graph.add_conditional_edges("tool_exec", route_tool_output)
    graph.add_conditional_edges("persist", route_stored_turn)
    graph.add_edge("summarize", END)
    return graph.compile(name="agent").with_config(recursion_limit=_RECURSION_LIMIT)


# The routers are async because LangGraph runs a synchronous one in a worker thread.
async def route_model_output(state: State) -> Literal["tool_exec", "persist"]:
    """Run the model's tool calls, or store its reply."""
    message = state["messages"][-1]
    return "tool_exec" if isinstance(message, AIMessage) and message.tool_calls else "persist"


async def route_tool_output(
    state: State,
) -> Literal["tool_exec", "call_model", "persist", "__end__"]:
    """Run the round's next call. Then send the results to the model, unless a tool replied."""
    message = state["messages"][-1]
    if isinstance(message, AIMessage):
        return "__end__" if is_unstored_reply(message) else "persist"
    return "tool_exec" if split_window(state["messages"])[1].pending_calls else "call_model"


async def route_stored_turn(state: SummaryState) -> Literal["summarize", "__end__"]:
    """Summarize the conversation if it is due."""
    return "summarize" if state.get("summary_due") else "__end__"
