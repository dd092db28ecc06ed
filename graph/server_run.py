"""One run of the agent graph on a graph server: its context, replays, retries and forgets."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.types import Command

from memorist.core.errors import Conflict, StorageError
from memorist.core.loops import run_shielded
from memorist.core.options import Options
from memorist.core.types import Conversation, Message
from memorist.graph import serving
from memorist.graph.agent import AgentGraph, get_agent_graph
from memorist.graph.context import open_turn
from memorist.graph.resume import open_resume
from memorist.graph.team import load_agent
from memorist.memory.account import Account
from memorist.nodes.context import AgentConfig, TurnContext
from memorist.nodes.state import InputState, State, StateUpdate
from memorist.nodes.tool_exec import is_unstored_reply
from memorist.nodes.window import convert_transcript, replace_messages
from memorist.store import server_runs, users
from memorist.store.checkpoints import Checkpointer, open_checkpointer, prune_checkpoints

_FORGET_CONFLICT_MESSAGE = (
    "Something was forgotten during this run, so its output was dropped. "
    "The conversation shows whether the reply was stored."
)


class _BoundGraph(AgentGraph):
    """A graph that runs with `turn_context`, in place of the client's `context`.

    A server passes the client's JSON as `context`, and starts every run through `astream`.
    """

    def __init__(self, *, turn_context: TurnContext, **graph_fields: Any) -> None:
        super().__init__(**graph_fields)
        self.turn_context = turn_context

    async def astream(  # type: ignore[override]
        self, input: Any, config: RunnableConfig, **kwargs: Any
    ) -> AsyncIterator[Any]:
        context = self.turn_context
        async with AsyncExitStack() as stack:
            if isinstance(input, Command) and input.resume is not None and not context.is_replay:
                thread_id = str(context.conversation.id)
                checkpointer = await open_checkpointer(context.account.db)
                graph = get_agent_graph().copy({"checkpointer": checkpointer})
                state = await graph.aget_state({"configurable": {"thread_id": thread_id}})
                context = await stack.enter_async_context(open_resume(context, state))
            kwargs["context"] = context
            stream: Any = super().astream(input, config, **kwargs)
            async for part in await stack.enter_async_context(aclosing(stream)):
                yield part


@asynccontextmanager
async def open_server_run(
    account: Account, client_options: serving.ClientOptions, config: RunnableConfig
) -> AsyncIterator[AgentGraph]:
    """Lock the thread, and yield the graph for the run that `config` describes."""
    agent, conversation = await _resolve_thread(account, client_options.agent, config)
    is_studio, run_id = serving.is_studio_server(), str(config["configurable"]["run_id"])
    overrides: dict[str, Any] = {"upkeep": "inline"} if is_studio else {}
    options = Options(**client_options.model_dump(exclude={"agent"}) | overrides)
    checkpointer = await open_checkpointer(account.db)
    async with open_turn(account, agent, options, conversation, keep_history=is_studio) as context:
        context = replace(context, is_replay=await _is_replay(checkpointer, config))
        attempts = await _record_attempt(context, run_id)
        forget_version = attempts[0].forget_version if attempts else context.forget_version
        has_forgotten = False
        try:
            if forget_version != context.forget_version:
                await checkpointer.adelete_thread(str(conversation.id))
                raise Conflict(_FORGET_CONFLICT_MESSAGE)
            if stored := await _fetch_stored_turn(context, attempts):
                yield _build_result_graph(stored)
            else:
                yield _BoundGraph(turn_context=context, **vars(get_agent_graph()))
        finally:
            with suppress(StorageError):  # The run has failed for the same reason.
                has_forgotten = await run_shielded(_finish_run(context, run_id, forget_version))
        if has_forgotten and not _is_forget_reply(await _fetch_state_messages(context)):
            # The server would store the final state, which may contain the forgotten text.
            raise Conflict(_FORGET_CONFLICT_MESSAGE)


async def _resolve_thread(
    account: Account, agent_name: str | None, config: RunnableConfig
) -> tuple[AgentConfig, Conversation]:
    """Return the thread's conversation with `agent_name`'s config, or else its own agent's."""
    thread_id = await serving.validate_thread_id(account, config["configurable"]["thread_id"])
    if agent_name is None:
        conversation = await serving.claim_thread(account, thread_id)
        agent = await load_agent(account.db, conversation.agent)
    else:
        agent = await load_agent(account.db, agent_name)
        conversation = await serving.claim_thread(account, thread_id, agent.name)
    return agent, conversation


async def _is_replay(checkpointer: Checkpointer, config: RunnableConfig) -> bool:
    """Return whether the run starts from an earlier or an edited checkpoint."""
    configurable = config["configurable"]
    thread_id = str(configurable["thread_id"])
    latest = await checkpointer.aget_tuple({"configurable": {"thread_id": thread_id}})
    if latest is None:
        return False
    # Chat clients send the latest checkpoint's id with every message.
    is_earlier = configurable.get("checkpoint_id") not in (None, latest.checkpoint["id"])
    return is_earlier or latest.metadata.get("source") in ("update", "fork")


async def _record_attempt(context: TurnContext, run_id: str) -> list[server_runs.RunAttempt]:
    """Record this attempt of the run, and return the earlier ones, whose instances crashed."""
    attempt = server_runs.RunAttempt(context.started_at, context.forget_version)
    async with context.account.db.connection() as conn:
        return await server_runs.record_attempt(conn, context.account.user_id, run_id, attempt)


async def _fetch_stored_turn(
    context: TurnContext, attempts: list[server_runs.RunAttempt]
) -> list[Message]:
    """Return the messages that one of the earlier `attempts` stored before its crash."""
    if not attempts:
        return []
    async with context.account.db.connection() as conn:
        return await server_runs.fetch_attempt_messages(
            conn, context.account.user_id, context.conversation.id, attempts
        )


def _build_result_graph(stored: list[Message]) -> AgentGraph:
    """Return a graph that outputs `stored`, with no head, so the next turn rebuilds the window."""

    async def report_turn(state: State) -> StateUpdate:
        turns = convert_transcript(stored, include_tool_calls=False)
        return {"messages": replace_messages(turns), "head": None}

    graph = StateGraph(State, context_schema=TurnContext, input_schema=InputState)
    return graph.add_node("persist", report_turn).set_entry_point("persist").compile(name="agent")


async def _finish_run(context: TurnContext, run_id: str, forget_version: int | None) -> bool:
    """Mark the run as finished, and return whether `forget_version` is outdated.

    The run is redacted in that case, and if its message is not to be stored.
    """
    user_id, thread_id = context.user_id, context.conversation.id
    is_discarded = _is_discarded_turn(await _fetch_state_messages(context))
    async with context.account.db.transaction() as conn:
        latest_version = await users.fetch_forget_version(conn, user_id, wait=True)
        has_forgotten = latest_version != forget_version
        redact = has_forgotten or is_discarded
        await server_runs.mark_run_finished(conn, user_id, run_id, redact=redact)
        if is_discarded:
            await server_runs.clear_thread_name(conn, user_id, thread_id)
        if is_discarded and serving.is_studio_server():
            await prune_checkpoints(conn, user_id, thread_id, forget_version)
            await server_runs.invalidate_studio_runs(conn, user_id)
    return has_forgotten


async def _fetch_state_messages(context: TurnContext) -> list[AnyMessage]:
    checkpointer = await open_checkpointer(context.account.db)
    thread_id = str(context.conversation.id)
    checkpoint = await checkpointer.aget({"configurable": {"thread_id": thread_id}})
    return list(checkpoint["channel_values"].get("messages", [])) if checkpoint else []


def _is_forget_reply(messages: list[AnyMessage]) -> bool:
    """Return whether a run's final `messages` are only the reply of its own `forget` call."""
    return len(messages) == 1 and is_unstored_reply(messages[0])


def _is_discarded_turn(messages: list[AnyMessage]) -> bool:
    """Return whether a run's final `messages` are only the reply of a `skip_storing` turn."""
    is_only_reply = len(messages) == 1 and isinstance(messages[0], AIMessage)
    return is_only_reply and not _is_forget_reply(messages)
