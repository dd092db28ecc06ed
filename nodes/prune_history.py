"""The `prune_history` node: keeps the window within its token budget."""

from langgraph.runtime import Runtime

from memorist.core.events import Pruning
from memorist.nodes.context import TurnContext
from memorist.nodes.events import emit_event
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.window import remove_turns, split_window


async def prune_history(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Remove the oldest whole turns. They stay recallable, so this waits for no summary."""
    window, current = split_window(state["messages"])
    excess_count = len(window) - len(runtime.context.token_budget.trim_window(window, current))
    if not excess_count:
        return {}
    emit_event(runtime, Pruning(excess_count))
    return {"messages": remove_turns(window[:excess_count])}
