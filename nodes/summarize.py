"""The `summarize` node: requests a summary before pruning removes the oldest turns."""

from collections.abc import Sequence

from langgraph.runtime import Runtime

from memorist.core.events import Summarizing
from memorist.memory.upkeep.jobs import run_conversation_upkeep
from memorist.nodes.context import TurnContext
from memorist.nodes.events import emit_event
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.token_budget import SUMMARIZE_THRESHOLD
from memorist.nodes.window import Turn
from memorist.store import upkeep


async def summarize(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Run the conversation's upkeep, or schedule it. Upkeep records and retries its failures."""
    context = runtime.context
    emit_event(runtime, Summarizing())
    if context.options.upkeep == "inline":
        await run_conversation_upkeep(context.account, context.conversation.id)
    else:
        async with context.account.db.connection() as conn:
            await upkeep.request_upkeep(conn, context.conversation.id)
    return {}


def is_summary_due(context: TurnContext, window: Sequence[Turn], watermark: int) -> bool:
    """Return whether the turns after `watermark` exceed `SUMMARIZE_THRESHOLD` or were pruned."""
    options = context.options
    if options.incognito or not (options.summary_memory or options.user_analysis_memory):
        return False
    if (window[0].position or 0) > watermark + 1:
        return True
    token_count = sum(turn.token_count for turn in window if (turn.position or 0) > watermark)
    return token_count > context.token_budget.window_capacity * SUMMARIZE_THRESHOLD
