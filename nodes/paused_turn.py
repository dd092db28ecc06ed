"""The transcript's record of a turn that an interrupt paused.

The turn is stored when it pauses, so history, forgetting and export cover it. Its reply is
rewritten until the turn ends. Until then the reply's details have the key `interrupts`, and while
that list is not empty, the last of their `tool_calls` is the pending call.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from langchain_core.messages import ToolCall
from langgraph.types import Interrupt
from pydantic_core import to_jsonable_python

from memorist.core.events import INTERRUPTS_KEY, Reply, ToolUse
from memorist.core.text import sanitize_json
from memorist.core.types import Message
from memorist.memory import transcript
from memorist.nodes.context import TurnContext
from memorist.nodes.state import State
from memorist.nodes.turn_storage import FinishedTurn, store_turn
from memorist.nodes.window import Turn
from memorist.store import messages, users

PENDING_RESULT = "Waiting for approval."
DECLINED_RESULT = "Declined: the user sent another message instead of approving it."
EXPIRED_RESULT = "Not approved: the request for approval expired."
RESUMED_RESULT = "Resumed, but the turn stopped before its result. It may have run."


def get_interrupt_values(interrupts: Sequence[Interrupt[Any]]) -> list[Any]:
    """Return the values of `interrupts` as JSON that Postgres can store."""
    values = [interrupt.value for interrupt in interrupts]
    return list(sanitize_json(to_jsonable_python(values, inf_nan_mode="null", fallback=str)))


async def store_pause(
    state: State, context: TurnContext, current: Turn, call: ToolCall, values: list[Any]
) -> Reply:
    """Store the turn with `call` pending on the interrupt `values`, and return its reply."""
    lines = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
    text = f"{call['name']} needs approval: " + "\n\n".join(lines)
    turn = FinishedTurn.from_state(state, context, current)
    pending_call = asdict(ToolUse(call["name"], call["args"], PENDING_RESULT))
    tool_calls = [*turn.details.get("tool_calls", []), pending_call]
    details = turn.details | {"tool_calls": tool_calls, INTERRUPTS_KEY: values}
    if context.options.incognito:
        return Reply(text, None, details)
    turn = replace(turn, exchange=(current.request.text, text), details=details)
    return Reply(text, (await store_turn(context, turn)).reply.id, details)


async def store_progress(state: State, context: TurnContext, current: Turn) -> None:
    """Record a resumed turn's finished calls, which a failure later in the turn must not hide."""
    if context.paused_reply:
        details = FinishedTurn.from_state(state, context, current).details
        reply = _set_details(context.paused_reply, details | {INTERRUPTS_KEY: []})
        await save_reply(context, reply)


async def fetch_paused_reply(context: TurnContext) -> Message | None:
    """Return the conversation's last message if it waits for a resume."""
    conversation = context.conversation
    async with context.account.db.connection() as conn:
        latest = await messages.fetch_latest_messages(
            conn, conversation.user_id, conversation.id, 1
        )
    return next((m for m in latest if m.id == conversation.head and is_paused(m)), None)


def is_paused(reply: Message) -> bool:
    details = reply.details or {}
    return bool(details.get(INTERRUPTS_KEY) and details.get("tool_calls"))


def close_pending_call(reply: Message, result: str) -> Message:
    """Return the paused `reply` with `result` as the failure of its pending call."""
    details = reply.details or {}
    *finished_calls, pending_call = details["tool_calls"]
    tool_calls = [*finished_calls, pending_call | {"result": result, "failed": True}]
    return _set_details(reply, details | {"tool_calls": tool_calls, INTERRUPTS_KEY: []})


def get_last_tool_use(reply: Message) -> ToolUse:
    return ToolUse(**(reply.details or {})["tool_calls"][-1])


async def save_reply(context: TurnContext, reply: Message) -> None:
    """Overwrite the stored message with `reply`, unless a forget occurred during the run."""
    user_id = context.account.user_id
    async with context.account.db.transaction() as conn:
        if await users.fetch_forget_version(conn, user_id, wait=True) == context.forget_version:
            await transcript.replace_reply(conn, user_id, reply)


def _set_details(reply: Message, details: dict[str, Any]) -> Message:
    """Return `reply` with `details`, and with their tool results as its text."""
    text = "\n\n".join(f"{use['name']}: {use['result']}" for use in details["tool_calls"])
    return replace(reply, content=text, details=details)
