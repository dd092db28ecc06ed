"""Starts a run of the agent graph, for a new message or for a resume."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from memorist.chat.streaming import stream_events
from memorist.core.errors import InvalidInput, StorageError
from memorist.core.events import Event, Reply, Text
from memorist.core.limits import MAX_ARGUMENT_NESTING, exceeds_depth
from memorist.core.loops import run_shielded
from memorist.core.types import Conversation
from memorist.graph.agent import AgentGraph
from memorist.graph.resume import get_forget_interrupt, open_resume
from memorist.nodes.attachments import get_blocks
from memorist.nodes.context import TurnContext
from memorist.store import checkpoints
from memorist.tools.client import CLIENT_CALLS_KEY
from memorist.tools.confirmation import is_expired, may_be_answer, parse_answer
from memorist.tools.forget_replies import EXPIRED_REPLY, UNANSWERED_NOTICE
from memorist.tools.forgetting import forget

RunInput = HumanMessage | Command[Any]


def build_config(conversation: Conversation) -> RunnableConfig:
    return {"configurable": {"thread_id": str(conversation.id)}}


def validate_resume(command: Command[Any], *, has_attachments: bool) -> Command[Any]:
    """Return `command` if it only resumes."""
    if command.resume is None or command.update or command.goto or has_attachments:
        raise InvalidInput(
            "Pass Command(resume=VALUE) with a value other than None, and no update, goto or "
            "attachments."
        )
    if exceeds_depth(command.resume, MAX_ARGUMENT_NESTING):
        raise InvalidInput(
            f"The resume value is nested more than {MAX_ARGUMENT_NESTING} levels deep. Flatten it."
        )
    return command


async def stream_run(
    graph: AgentGraph, context: TurnContext, request: RunInput, window: Sequence[AnyMessage] = ()
) -> AsyncGenerator[Event]:
    """Yield the events of a run. A message can answer only the `forget` tool's question.

    `window` holds stored turns to add to the state before `request`.
    """
    config, notice, reply = build_config(context.conversation), "", None
    if isinstance(request, HumanMessage) and (question := await _fetch_question(graph, context)):
        answer = (
            None if get_blocks(request) else parse_answer(request.text, question.get("keys", []))
        )
        if not is_expired(question, context.started_at):
            if answer is not None or (may_be_answer(request.text) and not get_blocks(request)):
                request = Command(resume="unconfirmed" if answer is None else answer)
        elif answer is not None:
            await _delete_checkpoints(context)
            yield Text(EXPIRED_REPLY)
            yield Reply(EXPIRED_REPLY)
            return
        if isinstance(request, HumanMessage):
            yield Text(notice := UNANSWERED_NOTICE)

    async def delete_unstored_turn() -> None:
        """A failed, cancelled or unstored turn must not stay in the checkpoint."""
        if reply is None and isinstance(request, Command):
            return  # The run may be resumed again.
        if reply and reply.details.get(CLIENT_CALLS_KEY):
            return  # The client's results continue the turn.
        if reply is None or not (reply.id or reply.interrupts):
            with suppress(StorageError):  # The next turn or forget deletes it.
                await run_shielded(_delete_checkpoints(context))

    async with AsyncExitStack() as stack:
        if not context.options.incognito:
            stack.push_async_callback(delete_unstored_turn)
        graph_input: Any = {"messages": [*window, request]}
        if isinstance(request, Command):
            state = await graph.aget_state(config)
            context = await stack.enter_async_context(open_resume(context, state))
            graph_input = _address_resume(request, state)
        events = stream_events(
            graph,
            graph_input,
            allow_tracing=not context.options.incognito,
            config=config,
            context=context,
            durability="exit",
        )
        async for event in await stack.enter_async_context(aclosing(events)):
            if isinstance(event, Reply):
                event = reply = replace(event, text=notice + event.text)
            yield event


async def _fetch_question(graph: AgentGraph, context: TurnContext) -> dict[str, Any] | None:
    """Return the value of the `forget` tool's pending interrupt, if any."""
    tool = context.tools.get(forget.name)
    if context.options.incognito or not (tool and tool.policy.ends_turn):
        return None
    async with context.account.db.connection() as conn:
        if not await checkpoints.has_interrupt(conn, context.conversation.id):
            return None
    return get_forget_interrupt(await graph.aget_state(build_config(context.conversation)))


async def _delete_checkpoints(context: TurnContext) -> None:
    checkpointer = await checkpoints.open_checkpointer(context.account.db)
    await checkpointer.adelete_thread(str(context.conversation.id))


def _address_resume(command: Command[Any], state: StateSnapshot) -> Command[Any]:
    """Key the value by the first interrupt's id, since LangGraph reads `{}` as no value."""
    return Command(resume={state.interrupts[0].id: command.resume})
