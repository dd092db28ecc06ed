"""The `retrieve_summary` node: updates the window, and recalls from outside it."""

from dataclasses import replace

from langgraph.runtime import Runtime
from pydantic_core import to_jsonable_python

from memorist.core.events import Recall
from memorist.core.tokens import MESSAGE_OVERHEAD
from memorist.core.types import Conversation
from memorist.memory import transcript
from memorist.memory.recall.pipeline import RecallRequest, RecallResult, recall_memories
from memorist.nodes import paused_turn
from memorist.nodes.attachment_budget import fit_request, fit_window
from memorist.nodes.attachments import build_user_message, parse_attachments
from memorist.nodes.client_rounds import add_client_rounds
from memorist.nodes.context import TurnContext
from memorist.nodes.events import emit_event
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.window import (
    Turn,
    convert_transcript,
    flatten_turns,
    replace_messages,
    split_window,
)
from memorist.store import attachments, branches, messages
from memorist.tools.runtime import get_turn_id

_MAX_ATTACHMENT_AGE = 40
"""A rebuilt window has the attachments of this many messages, which bounds its memory."""


async def retrieve_summary(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Recall the summary, facts and passages that are relevant to the user's message."""
    context = runtime.context
    window, current = split_window(state["messages"])
    current = add_client_rounds(await _validate_request(current, context), current, context)
    conversation = context.conversation
    if context.is_replay:
        conversation = await _rewind_conversation(state, context, current)

    update: StateUpdate = {"head": conversation.head, "forgets": context.forget_version}
    if any(state.get(key) != value for key, value in update.items()):
        await _decline_pending_call(replace(context, conversation=conversation), runtime)
        window = await _rebuild_window(context, current)
    else:
        window = await fit_window(window, current, context)
    if flatten_turns([*window, current]) != state["messages"]:
        update["messages"] = replace_messages([*window, current])

    return update | await update_recall(runtime, context, conversation, window, current)


async def update_recall(
    runtime: Runtime[TurnContext],
    context: TurnContext,
    conversation: Conversation,
    window: list[Turn],
    current: Turn,
) -> StateUpdate:
    """Recall for `current` as the agent of `context`, and emit the `Recall` event."""
    result = await recall_for_turn(context, conversation, window, current)
    context.recalled_quotes[:] = result.quotes
    references = [quote.source for quote in result.quotes]
    emit_event(runtime, Recall(references))
    return {
        "recalled": to_jsonable_python(references),
        "asks_about_user": result.asks_about_user,
    }


async def recall_for_turn(
    context: TurnContext, conversation: Conversation, window: list[Turn], current: Turn
) -> RecallResult:
    """Return quotes for `current` from outside the part of `window` that the model will see."""
    max_tokens = context.token_budget.get_recall_tokens(current)
    if not max_tokens:
        return RecallResult([])
    # Use the window after pruning, or the pruned turns would be neither visible nor recalled.
    visible_turns = context.select_visible_turns(window, current)
    request = RecallRequest(
        query=current.request.text,
        max_tokens=max_tokens,
        mode=context.options.recall,
        agent=context.agent.name,
        conversation_id=conversation.id,
        window_start=visible_turns[0].position if visible_turns else conversation.length + 1,
        previous_exchange=window[-1].exchange if window else (),
        include_summaries=context.options.summary_memory,
        include_facts=context.options.user_analysis_memory,
    )
    return await recall_memories(context.account, request)


async def _validate_request(current: Turn, context: TurnContext) -> Turn:
    """Return a turn of only the sanitized user message. Raise if it exceeds the budget."""
    request = current.request
    request = build_user_message(request.text, parse_attachments(request), id=request.id)
    current = await fit_request(Turn([request]), context)
    if context.token_budget.get_free_tokens(current) < 0:
        raise context.token_budget.build_overflow_error(current)
    return current


async def _rewind_conversation(state: State, context: TurnContext, current: Turn) -> Conversation:
    """Move the head back to the replayed checkpoint, so that recall skips the later turns."""
    conversation = context.conversation
    turn_id = get_turn_id(conversation.id, current.request)
    async with context.account.db.transaction() as conn:
        parent_id = await branches.fetch_turn_parent(conn, conversation, turn_id)
        return await transcript.switch_branch(conn, conversation, state.get("head", parent_id))


async def _decline_pending_call(context: TurnContext, runtime: Runtime[TurnContext]) -> None:
    """Decline the call that waits for approval. A pause moves the head, so it makes a rebuild."""
    if context.options.incognito or context.conversation.head is None:
        return
    if reply := await paused_turn.fetch_paused_reply(context):
        reply = paused_turn.close_pending_call(reply, paused_turn.DECLINED_RESULT)
        await paused_turn.save_reply(context, reply)
        emit_event(runtime, paused_turn.get_last_tool_use(reply))


async def _rebuild_window(context: TurnContext, current: Turn) -> list[Turn]:
    """Read the window from the transcript. An import, crash or forget makes a checkpoint stale."""
    budget, conversation = context.token_budget, context.conversation
    max_messages = budget.context_tokens // MESSAGE_OVERHEAD
    async with context.account.db.connection() as conn:
        latest = await messages.fetch_latest_messages(
            conn, conversation.user_id, conversation.id, max_messages
        )
        recent_attachments = await attachments.fetch_attachments(
            conn, conversation.user_id, latest[-_MAX_ATTACHMENT_AGE:]
        )
    window = convert_transcript(
        latest,
        include_tool_calls=context.options.feed_tool_call_results,
        attachments=recent_attachments,
    )
    return budget.trim_window(await fit_window(window, current, context), current)
