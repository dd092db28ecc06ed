"""The `tool_exec` node: runs the tools that the model called.

A resume runs a node again from its start. So each call is one step of the graph, and a call that
finished is in the checkpoint before the next can interrupt.
"""

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime

from memorist.core.events import INTERRUPTS_KEY, Reply, Text, ToolUse
from memorist.nodes.context import TurnContext
from memorist.nodes.events import ResponseWriter, emit_event
from memorist.nodes.handoff import hand_off
from memorist.nodes.paused_turn import get_interrupt_values, store_pause, store_progress
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.tool_call import MIN_RESULT_TOKENS, ToolResult, run_tool_call, truncate_result
from memorist.nodes.window import HANDOFF_KEY, Turn, replace_messages, split_window
from memorist.store import users
from memorist.tools.forgetting import is_storing_skipped, skip_storing

_UNSTORED_KEY = "unstored"
_REPLY_KEY = "reply"
_UNSTORED_PAUSE_ERROR = (
    "Error: this needs approval, which a message that is not stored can't wait for. "
    "Tell the user to ask for it in another message."
)


async def tool_exec(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Run the round's next tool call, and add its result."""
    context = runtime.context
    window, current = split_window(state["messages"])
    call = min(current.pending_calls, key=lambda call: _get_call_order(context, call))
    try:
        result = await _run_call(call, current, runtime)
    except GraphInterrupt as pause:
        values = get_interrupt_values(pause.args[0])
        if _is_final_call(context, call):
            details = {INTERRUPTS_KEY: values, "agent": context.agent.name}
            reply = Reply(values[0]["question"], None, details, asks=True)
        else:
            reply = await store_pause(state, context, current, call, values)
        emit_event(runtime, Text(reply.text))
        emit_event(runtime, reply)
        raise

    message = _build_message(call, result, _get_max_result_tokens(context, current))
    emit_event(runtime, ToolUse(call["name"], call["args"], message.text, result.failed))
    if _is_final_call(context, call) and not result.failed:
        return await _end_turn(result.text, message, runtime)
    current = Turn([*current.messages, message])
    await store_progress(state, context, current)
    update = result.update | {"messages": [message]}
    if current.pending_calls:
        return update
    # The round's calls belong to the agent that made them, so a hand-off applies after the last.
    if any(HANDOFF_KEY in message.response_metadata for message in current.round_results):
        update |= await hand_off(current.handoffs[-1], window, current, runtime)
    return update | {"messages": [message, *_write_direct_reply(current, runtime)]}


def is_unstored_reply(message: AnyMessage) -> bool:
    """Return whether `message` is a tool's reply that ends the turn without storing it."""
    return bool(message.response_metadata.get(_UNSTORED_KEY))


async def _run_call(call: ToolCall, current: Turn, runtime: Runtime[TurnContext]) -> ToolResult:
    """Run `call`. It can't pause a turn that must not be stored, since a pause stores the turn."""
    try:
        return await run_tool_call(call, runtime)
    except GraphInterrupt:
        if _is_final_call(runtime.context, call) or not is_storing_skipped(current.tool_uses):
            raise
        return ToolResult(_UNSTORED_PAUSE_ERROR, failed=True)


def _get_call_order(context: TurnContext, call: ToolCall) -> tuple[bool, bool]:
    return _is_final_call(context, call), call["name"] != skip_storing.name


def _is_final_call(context: TurnContext, call: ToolCall) -> bool:
    """Return whether `call` ends the turn, and so runs last in its round."""
    return call["name"] in context.tools and context.tools[call["name"]].policy.ends_turn


def _get_max_result_tokens(context: TurnContext, current: Turn) -> int:
    """Divide half of the free tokens among the round's calls, and reserve the rest."""
    before_round = Turn(current.messages[: len(current.messages) - len(current.round_results)])
    budget = context.token_budget
    free_tokens = budget.get_free_tokens(before_round) - budget.get_recall_tokens(before_round)
    return max(free_tokens // 2 // len(current.responses[-1].tool_calls), MIN_RESULT_TOKENS)


def _build_message(call: ToolCall, result: ToolResult, max_tokens: int) -> ToolMessage:
    """Return the result's message, truncated to `max_tokens` unless it is the reply."""
    metadata = {_REPLY_KEY: result.is_reply, HANDOFF_KEY: result.handoff}
    return ToolMessage(
        result.text if result.is_reply else truncate_result(result.text, max_tokens),
        name=call["name"],
        tool_call_id=call["id"],
        status="error" if result.failed else "success",
        response_metadata={key: value for key, value in metadata.items() if value},
    )


def _write_direct_reply(current: Turn, runtime: Runtime[TurnContext]) -> list[AIMessage]:
    """Stream and return the reply of a finished round whose tools answer the user directly."""
    texts = [m.text for m in current.round_results if m.response_metadata.get(_REPLY_KEY)]
    if not texts:
        return []
    writer, text = ResponseWriter(runtime), "\n\n".join(texts)
    writer.write_delta(Text(text))
    return [AIMessage(text, id=writer.message_id)]


async def _end_turn(text: str, result: ToolMessage, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Reply with `text`. After a forget, clear the state too, because servers store it."""
    account = runtime.context.account
    emit_event(runtime, Text(text))
    async with account.db.connection() as conn:
        forget_version = await users.fetch_forget_version(conn, account.user_id)
    emit_event(runtime, Reply(text, None, {"agent": runtime.context.agent.name}))
    reply = AIMessage(text, response_metadata={_UNSTORED_KEY: True})
    if forget_version != runtime.context.forget_version:
        return {"messages": replace_messages([Turn([reply])]), "recalled": []}
    return {"messages": [result, reply]}
