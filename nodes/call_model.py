"""The `call_model` node: one chat-model call."""

from langchain_core.messages import AIMessage
from langgraph.runtime import Runtime

from memorist.core.events import Text
from memorist.core.limits import MAX_TOOL_ROUNDS
from memorist.core.types import Quote, parse_recall_references
from memorist.memory.recall.rendering import load_quotes
from memorist.nodes.client_rounds import count_own_responses, get_deferred_response
from memorist.nodes.context import TurnContext
from memorist.nodes.events import ResponseWriter
from memorist.nodes.generation import generate_response
from memorist.nodes.prompt import Prompt
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.window import Turn, remove_turns, split_window
from memorist.store import conversations

TOOL_LIMIT_REPLY = (
    f"I stopped after {MAX_TOOL_ROUNDS} rounds of tool calls without reaching an answer. "
    "Please ask again, perhaps one step at a time."
)


async def call_model(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
    """Add the model's next message: the reply, or the tool calls that lead to it."""
    context = runtime.context
    window, current = split_window(state["messages"])
    if context.client_tools.functions and (deferred := get_deferred_response(current)):
        return {"messages": [deferred]}
    system_prompt = context.format_system_prompt(await _load_summary(context))
    quotes = await _take_quotes(state, context)
    today = context.account.now().date()
    prompt = Prompt(
        system_prompt,
        window,
        current,
        quotes,
        today,
        context.model.has_vision,
        state.get("asks_about_user", False),
    )

    writer = ResponseWriter(runtime)
    generation = await generate_response(prompt, context, writer.write_delta)
    response = _finalize_response(generation.response, current, writer)
    response = context.client_toolset.extract_calls(response)
    return {"messages": [*remove_turns(generation.dropped_turns), response]}


async def _take_quotes(state: State, context: TurnContext) -> list[Quote]:
    """Return the recalled quotes. Later calls load them again, since a forget may intervene."""
    references, quotes = parse_recall_references(state), context.recalled_quotes.copy()
    context.recalled_quotes.clear()
    is_current = references == [quote.source for quote in quotes]
    return quotes if is_current else await load_quotes(context.account, references)


async def _load_summary(context: TurnContext) -> str:
    """Return the conversation's summary, which a replay's new branch may have invalidated."""
    conversation = context.conversation
    if context.is_replay:
        async with context.account.db.connection() as conn:
            conversation = await conversations.require_conversation(
                conn, conversation.user_id, conversation.id
            )
    return conversation.summary


def _finalize_response(response: AIMessage, current: Turn, writer: ResponseWriter) -> AIMessage:
    """Give `response` the id of its streamed chunks, and end a tool loop at `MAX_TOOL_ROUNDS`."""
    if response.tool_calls and count_own_responses(current) >= MAX_TOOL_ROUNDS:
        writer.write_delta(Text(TOOL_LIMIT_REPLY))
        response = response.model_copy(update={"content": TOOL_LIMIT_REPLY, "tool_calls": []})
    return response.model_copy(update={"id": writer.message_id})
