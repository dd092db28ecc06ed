"""Checks a resume against the checkpoint and the transcript, for every interface."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from langgraph.errors import is_invalid_resume
from langgraph.types import StateSnapshot
from pydantic import ValidationError

from memorist.core.errors import Conflict, InvalidInput
from memorist.nodes import paused_turn
from memorist.nodes.context import TurnContext
from memorist.nodes.window import split_window
from memorist.tools.confirmation import is_expired
from memorist.tools.forget_replies import EXPIRED_REPLY
from memorist.tools.forgetting import forget
from memorist.tools.runtime import get_turn_id

NOT_PAUSED_MESSAGE = "Nothing in this conversation waits for approval. Send a message instead."


def get_forget_interrupt(state: StateSnapshot) -> dict[str, Any] | None:
    """Return the value of the `forget` tool's interrupt, the only one that a message answers."""
    if not state.interrupts:
        return None
    _, current = split_window(state.values["messages"])
    if any(call["name"] != forget.name for call in current.pending_calls):
        return None  # `forget` runs last in its round.
    value = state.interrupts[0].value
    return value if isinstance(value, dict) and "question" in value else None


@asynccontextmanager
async def open_resume(context: TurnContext, state: StateSnapshot) -> AsyncIterator[TurnContext]:
    """Yield the context of a run that resumes `state`. Raise `Conflict` if nothing is pending.

    The approval is consumed in the transcript before the tool runs. So after a crash or a
    cancellation, which can leave the checkpoint paused, a second resume is refused.
    """
    reply = await paused_turn.fetch_paused_reply(context) if not context.options.incognito else None
    question = get_forget_interrupt(state)
    if question and is_expired(question, context.started_at):
        raise Conflict(EXPIRED_REPLY)
    if question:
        yield replace(context, proposed_forget_keys=frozenset(question.get("proposed_keys", ())))
        return
    if state.interrupts and context.options.incognito:
        yield context
        return
    if reply is None:
        raise Conflict(NOT_PAUSED_MESSAGE)
    if not state.interrupts or reply.turn != get_turn_id(
        context.conversation.id, split_window(state.values["messages"])[1].request
    ):
        expired = paused_turn.close_pending_call(reply, paused_turn.EXPIRED_RESULT)
        await paused_turn.save_reply(context, expired)
        raise Conflict(
            f"The approval of {paused_turn.get_last_tool_use(reply).name} expired, as it does "
            "when something is forgotten or restored, so the call did not go on. Ask for it again."
        )
    resumed = paused_turn.close_pending_call(reply, paused_turn.RESUMED_RESULT)
    await paused_turn.save_reply(context, resumed)
    try:
        yield replace(context, paused_reply=reply)
    except ValidationError as error:
        if not is_invalid_resume(error):
            raise
        await paused_turn.save_reply(context, reply)
        problem = error.errors()[0]
        location = ".".join(map(str, ("resume", *problem["loc"])))
        raise InvalidInput(f"{location} is not valid: {problem['msg']}. Resume again.") from None
