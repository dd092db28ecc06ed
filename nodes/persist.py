"""The `persist` node: writes the finished turn to the transcript."""

from langgraph.runtime import Runtime

from memorist.core.events import TRUNCATED_KEY, Reply
from memorist.memory.forgetting import ForgetTarget, forget_target
from memorist.models.chat import is_truncated
from memorist.nodes.context import TurnContext
from memorist.nodes.events import emit_event
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.summarize import is_summary_due
from memorist.nodes.turn_storage import FinishedTurn, store_turn
from memorist.nodes.window import Turn, replace_messages, split_window
from memorist.store.messages import fetch_latest_messages
from memorist.store.postgres.purge import request_purge
from memorist.tools.client import CLIENT_CALLS_KEY, get_client_calls
from memorist.tools.forgetting import is_storing_skipped


async def persist(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Store the turn exactly once, append it to the window, and emit its `Reply`."""
    context = runtime.context
    window, current = split_window(state["messages"])
    turn = FinishedTurn.from_state(state, context, current)
    details = turn.details
    if calls := get_client_calls(current.messages[-1]):
        # The request with the client's results finishes the turn.
        emit_event(runtime, Reply(current.exchange[1], None, details | {CLIENT_CALLS_KEY: calls}))
        return {"summary_due": False}
    if is_storing_skipped(current.tool_uses):
        return await _discard_turn(current, runtime)
    conversation, reply_id = context.conversation, None
    position = conversation.length + 1
    update: StateUpdate = {}
    if not context.options.incognito:
        stored = await store_turn(context, turn)
        conversation, reply_id = stored.conversation, stored.reply.id
        position = stored.reply.position - 1
        # After a concurrent write, a head of None makes the next turn rebuild the window.
        update["head"] = reply_id if stored.is_contiguous else None

    if is_truncated(current.messages[-1]):
        details = details | {TRUNCATED_KEY: True}
    emit_event(runtime, Reply(current.exchange[1], reply_id, details))

    include_tool_calls = context.options.feed_tool_call_results
    window.append(
        stored_turn := current.mark_stored(position, include_tool_calls=include_tool_calls)
    )
    summary_due = is_summary_due(context, window, conversation.watermark)
    # A message with a known id replaces it, which is quicker than replacing the whole window.
    is_complete = len(stored_turn.messages) == len(current.messages)
    messages = stored_turn.messages if is_complete else replace_messages(window)
    return update | {"messages": messages, "summary_due": summary_due}


async def _discard_turn(current: Turn, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Keep only the reply in the state, which is a server's output. The next turn rebuilds it."""
    context = runtime.context
    if paused_reply := context.paused_reply:  # The pause stored the turn.
        async with context.account.db.connection() as conn:
            [request] = await fetch_latest_messages(
                conn, context.user_id, paused_reply.conversation_id, 1, paused_reply.position
            )
        await forget_target(context.account, ForgetTarget(message=request.id))
    async with request_purge(context.account.settings):  # For the reply's checkpoint.
        emit_event(runtime, Reply(current.exchange[1]))
    messages = replace_messages([Turn(current.messages[-1:])])
    return {"messages": messages, "recalled": [], "head": None, "summary_due": False}
