"""Adapts the memory tools to a caller's graph, whose runtime context is not Memorist's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import HumanMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from memorist.core.errors import InvalidInput, NotFound
from memorist.core.limits import validate_name
from memorist.core.loops import run_sync
from memorist.core.types import Conversation
from memorist.memory.account import Account
from memorist.memory.fingerprints import DELETED_PREFIX, load_fingerprinter, resolve_aliases
from memorist.store import conversations, forgetting, users
from memorist.tools.forgetting import forget
from memorist.tools.memory import remember, search_memory

CallerRuntime = ToolRuntime[Any, Any]

_NO_RUNTIME = cast(CallerRuntime, None)
"""The runtime of a tool that is invoked directly. `ToolNode` injects only a non-optional type."""


@dataclass(frozen=True, slots=True)
class _ExternalContext:
    account: Account
    conversation: Conversation
    model: None = None
    """The caller's model is unknown, so a tool that needs one loads the configured model."""
    proposed_forget_keys: frozenset[str] | None = None


def create_memory_tools(
    get_account: Callable[[], Awaitable[Account]], agent: str, default_session_id: str
) -> list[BaseTool]:
    """Return `search_memory`, `remember` and `forget` for the user of `get_account`."""

    async def open_context(runtime: CallerRuntime) -> _ExternalContext:
        account = await get_account()
        conversation = await ensure_thread_conversation(account, agent, default_session_id)
        return _ExternalContext(account, conversation)

    return [adapt_tool(tool, open_context) for tool in (search_memory, remember, forget)]


def adapt_tool(tool: BaseTool, open_context: Callable[[CallerRuntime], Awaitable[Any]]) -> BaseTool:
    """Return a sync and async copy of the built-in `tool`, with `open_context`'s context."""
    function = cast(Any, tool).coroutine

    async def call_tool(runtime: CallerRuntime = _NO_RUNTIME, **arguments: Any) -> Any:
        try:
            state = {"messages": _get_messages(runtime, arguments)}
            # A resume here can't recall which doubtful matches its question showed, so none go.
            context = replace(await open_context(runtime), proposed_forget_keys=frozenset())
            turn_runtime = ToolRuntime(
                state=state,
                context=context,
                config=ensure_config(),
                stream_writer=lambda chunk: None,
                tool_call_id=runtime.tool_call_id if runtime else None,
                store=None,
            )
            return await function(**arguments, runtime=turn_runtime)
        except (InvalidInput, NotFound) as error:
            raise ToolException(str(error)) from error

    def call_tool_sync(runtime: CallerRuntime = _NO_RUNTIME, **arguments: Any) -> Any:
        return run_sync(call_tool(runtime, **arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=cast(Any, tool.args_schema),
        func=call_tool_sync,
        coroutine=call_tool,
        handle_tool_error=True,
    )


async def ensure_thread_conversation(
    account: Account, agent: str, default_session_id: str
) -> Conversation:
    """Return the conversation that is named after the running graph's `thread_id`.

    One that a forget has renamed is continued, since its tombstones hide the thread's old turns.
    """
    thread_id = ensure_config().get("configurable", {}).get("thread_id")
    name = validate_name(default_session_id if thread_id is None else str(thread_id), "thread id")
    async with account.db.connection() as conn:
        if conversation := await conversations.fetch_by_session_id(conn, account.user_id, name):
            return conversation
        async with conn.transaction():
            await users.lock_user(conn, account.user_id)
            fingerprinter = await load_fingerprinter(account)
            alias = (await resolve_aliases(conn, account.user_id, fingerprinter, [name]))[name]
            renamed = await conversations.fetch_by_session_id(conn, account.user_id, alias)
            if alias != name and renamed and renamed.agent == agent:
                if not alias.startswith(DELETED_PREFIX):
                    return renamed
                await forgetting.rename_conversation(conn, account.user_id, renamed.id, name)
            return await conversations.ensure_conversation(conn, account.user_id, name, agent)


def _get_messages(runtime: CallerRuntime | None, arguments: dict[str, Any]) -> list[Any]:
    """Return the caller's messages. Without a user message, the arguments stand in for one."""
    state = runtime.state if runtime else {}
    messages = (
        state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    )
    if isinstance(messages, list) and any(isinstance(item, HumanMessage) for item in messages):
        return messages
    return [HumanMessage(" ".join(map(str, arguments.values())), id=str(uuid4()))]
