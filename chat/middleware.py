"""`MemoryMiddleware`: Memorist's memory for an agent from LangChain's `create_agent`."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from cachetools import LRUCache, TTLCache
from langchain_core.messages import SystemMessage
from langchain_core.runnables import ensure_config
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Command

from memorist.chat import external_turn
from memorist.chat.agent import Agent
from memorist.chat.external_turn import PendingTurn
from memorist.core.errors import InvalidInput, SetupError
from memorist.core.loops import run_sync
from memorist.core.options import Options
from memorist.core.settings import Settings, Storage
from memorist.core.types import DEFAULT_AGENT
from memorist.graph.context import load_turn_context
from memorist.memory.account import Clock, get_system_time
from memorist.memory.memory import Memory
from memorist.models.loading import ModelObject, is_model_object
from memorist.nodes.context import AgentConfig, TurnContext
from memorist.tools.external import adapt_tool, ensure_thread_conversation
from memorist.tools.forget_replies import UNSTORED_NOTICE
from memorist.tools.forgetting import forget, skip_storing

try:
    from langchain.agents.middleware import types as langchain
except ImportError as error:
    raise SetupError(
        "MemoryMiddleware needs the langchain package. Install memorist[langchain]."
    ) from error

_TURN_KEY = "memorist_turn"
_MAX_MODELS = 64
_MAX_RUNNING_TURNS = 256
_CONTEXT_SECONDS = 600
# The caller's graph owns the window and the checkpoints.
_UNSUPPORTED_OPTIONS = {
    "full_session_memory",
    "num_last_messages",
    "feed_tool_call_results",
    "incognito",
}

Request = langchain.ModelRequest[Any]
Response = langchain.ModelResponse[Any]


class MemoryState(langchain.AgentState[Any]):
    memorist_turn: NotRequired[Annotated[PendingTurn | None, langchain.PrivateStateAttr]]


class MemoryMiddleware(langchain.AgentMiddleware[MemoryState, Any]):
    """Recalls before each model call, and stores each finished turn.

    The user is the run's `context.user_id`, and the conversation its `thread_id`. `agent` is the
    scope of recall. `options` are `Chat`'s memory options. See docs/middleware.md.
    """

    state_schema = MemoryState

    def __init__(
        self,
        *,
        agent: str = DEFAULT_AGENT,
        summary_model: str | ModelObject | None = None,
        forget_tool: bool = True,
        storage: Storage | None = None,
        settings: Settings | None = None,
        clock: Clock = get_system_time,
        **options: Any,
    ) -> None:
        if unsupported := _UNSUPPORTED_OPTIONS & options.keys():
            raise InvalidInput(f"MemoryMiddleware has no option {min(unsupported)}. Leave it out.")
        self.options = Options.from_arguments(**options)
        self._agent = Agent(summary_model=summary_model, name=agent)
        self._summary_model = summary_model
        self._agents_by_model = LRUCache[int, Agent](_MAX_MODELS)
        self._contexts: TTLCache[object, TurnContext] = TTLCache(
            _MAX_RUNNING_TURNS, _CONTEXT_SECONDS
        )
        """The context of each running turn's last model call, which saves reading it again."""
        self._cache_lock = threading.Lock()  # `invoke` and `ainvoke` run on different threads.
        self._storage, self._settings, self._clock = storage, settings, clock
        sync_skip_storing = skip_storing.model_copy(update={"func": lambda: UNSTORED_NOTICE})
        tools = [adapt_tool(forget, self._open_tool_context), sync_skip_storing]
        self.tools = tools if forget_tool else []

    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Response]
    ) -> langchain.ExtendedModelResponse[Any]:
        request, command = run_sync(self._add_memory(request))
        return langchain.ExtendedModelResponse(handler(request), command)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> langchain.ExtendedModelResponse[Any]:
        request, command = await self._add_memory(request)
        return langchain.ExtendedModelResponse(await handler(request), command)

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        return run_sync(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any]:
        """Store the turn. An interrupt skips this hook, so a paused turn is stored when it ends."""
        if pending := state.get("memorist_turn"):
            with self._cache_lock:
                context = self._contexts.pop(_get_context_key(runtime.context, pending), None)
            context = context or await self._load_context(runtime.context, pending)
            await external_turn.finish_turn(context, pending, state["messages"])
        return {_TURN_KEY: None}

    async def _add_memory(self, request: Request) -> tuple[Request, Command[Any] | None]:
        """Return `request` with the user's memory, and the state update for a new turn."""
        user_context, state = request.runtime.context, request.state
        _get_user_id(user_context)
        previous: Any = state.get(_TURN_KEY)
        pending = external_turn.find_pending_turn(state["messages"], previous)
        if pending is None:
            return request, None
        if pending is not previous:
            pending["model"] = self._get_model_name(request.model)
        context = await self._load_context(user_context, pending)
        with self._cache_lock:
            self._contexts[_get_context_key(user_context, pending)] = context
        prompt = await external_turn.prepare_prompt(context, pending, request.messages)
        # A model without tool calling would reject the request.
        hidden_tools = [] if context.model.native_tools else self.tools
        request = request.override(
            messages=prompt.messages,
            system_message=_append_text(request.system_message, prompt.system_suffix),
            tools=[tool for tool in request.tools if all(tool is not t for t in hidden_tools)],
        )
        is_new = pending is not previous
        return request, Command(update={_TURN_KEY: prompt.pending}) if is_new else None

    def _get_model_name(self, model: Any) -> str | None:
        """Return the name under which upkeep finds `model`. The cache keeps the model alive."""
        if not is_model_object(model):
            model = self._summary_model
        with self._cache_lock:
            agent = self._agents_by_model.get(id(model)) or Agent(model)
            self._agents_by_model[id(model)] = agent
        return agent.config.model if agent.config else None

    async def _load_context(self, user_context: Any, pending: PendingTurn) -> TurnContext:
        user_id = _get_user_id(user_context)
        memory = Memory(user_id, storage=self._storage, settings=self._settings, clock=self._clock)
        account = await memory.get_account()
        self._settings = account.settings
        agent: AgentConfig = await self._agent.load_config(account.db)
        conversation = await ensure_thread_conversation(
            account, agent.name, pending["default_session_id"]
        )
        agent = replace(agent, system_prompt="", model=pending["model"])
        return await load_turn_context(account, agent, self.options, conversation)

    async def _open_tool_context(self, runtime: ToolRuntime[Any, Any]) -> TurnContext:
        if not (pending := runtime.state.get(_TURN_KEY)):
            raise InvalidInput("This run has no user message, so nothing was changed.")
        return await self._load_context(runtime.context, pending)


def _get_context_key(user_context: Any, pending: PendingTurn) -> object:
    """Return the key of a turn's context, whose connections belong to one event loop."""
    thread_id = ensure_config().get("configurable", {}).get("thread_id")
    user_id = _get_user_id(user_context)
    return asyncio.get_running_loop(), user_id, thread_id, *pending["request_ids"]


def _get_user_id(user_context: Any) -> str:
    is_mapping = isinstance(user_context, Mapping)
    user_id = user_context.get("user_id") if is_mapping else getattr(user_context, "user_id", None)
    if user_id is None:
        raise InvalidInput(
            "MemoryMiddleware needs the run's context.user_id. Give create_agent a context_schema "
            'with that field, and invoke the agent with context=Context(user_id="NAME").'
        )
    return user_id  # type: ignore[no-any-return]  # `Memory` validates it.


def _append_text(message: SystemMessage | None, text: str) -> SystemMessage | None:
    if not text or message is None:
        return SystemMessage(text) if text else message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{message.content}\n\n{text}"})
    blocks = [*message.content, {"type": "text", "text": text}]
    return message.model_copy(update={"content": blocks})
