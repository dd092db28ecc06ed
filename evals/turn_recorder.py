"""Runs one turn and records its events, token counts and model prompt."""

import asyncio
import json
import time
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Literal, TypeVar

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langsmith import tracing_context

from memorist.chat.chat import Chat, ChatInput
from memorist.core.events import Pruning, Recall, Reply, Summarizing, Text, ToolUse
from memorist.core.text import format_count
from memorist.core.types import Usage
from memorist.evals.reporting.results import TurnRecord
from memorist.memory.recall.rendering import load_quotes

T = TypeVar("T")

TurnListener = Callable[[Literal["user", "note", "delta", "reply"], str], None]
"""Receives the kind and text of each event in a running conversation."""


def ignore_event(kind: str, text: str) -> None:
    """Discard the event. This is the `TurnListener` of batch runs."""


class _PromptRecorder(AsyncCallbackHandler):
    def __init__(self, turn: TurnRecord) -> None:
        self._turn = turn
        turn.prompt = ""

    async def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        if kwargs["metadata"].get("langgraph_node") == "call_model":
            self._turn.prompt = "\n\n".join(f"[{m.type}] {m.text}" for m in messages[0])


async def run_isolated(coroutine: Coroutine[Any, Any, T], *callbacks: AsyncCallbackHandler) -> T:
    """Run `coroutine` untraced and in a new context, so that it is not treated as a subgraph."""

    async def run_untraced() -> T:
        var_child_runnable_config.set({"callbacks": list(callbacks)})
        with tracing_context(enabled=False):
            return await coroutine

    return await asyncio.create_task(run_untraced(), context=Context())


def format_input(message: ChatInput) -> str:
    return message if isinstance(message, str) else f"/resume {json.dumps(message.resume)}"


async def record_turn(
    chat: Chat, message: ChatInput, listener: TurnListener = ignore_event
) -> TurnRecord:
    """Send `message` to `chat`, report each event to `listener` and return the turn's record."""
    account = await chat.memory.get_account()
    turn = TurnRecord(
        user=chat.user_id,
        conversation=chat.session_id,
        day=account.now().date(),
        message=format_input(message),
    )
    await run_isolated(_record_events(chat, message, turn, listener), _PromptRecorder(turn))
    return turn


async def _record_events(
    chat: Chat, message: ChatInput, turn: TurnRecord, listener: TurnListener
) -> None:
    account = await chat.memory.get_account()
    start_time, reply_time = time.perf_counter(), None
    async for event in chat.events(message):
        match event:
            case Text(text):
                listener("delta", text)
            case Recall(recalled):
                for quote in await load_quotes(account, recalled):
                    turn.recalled.append(quote.text)
                    listener("note", f"recalled a {quote.source.kind}: {quote.text}")
            case Pruning(turns):
                turn.pruned = turns
                listener("note", f"pruned {format_count(turns, 'turn')} from the window")
            case ToolUse():
                turn.tools.append(event)
                listener("note", f"{event.name}({event.arguments}) → {event.result}")
            case Summarizing():
                reply_time = time.perf_counter()  # Latency excludes upkeep.
                listener("note", "summarizing")
            case Reply(text, _, metadata):
                usage = Usage(**metadata.get("usage", {}))
                turn.reply, turn.agent = text, event.agent
                turn.handoffs = metadata.get("handoffs", [])
                if event.interrupts and not event.asks:
                    turn.pending_call = ToolUse(**metadata["tool_calls"][-1])
                turn.input_tokens = usage.input_tokens
                turn.output_tokens = usage.output_tokens
    turn.seconds = (reply_time or time.perf_counter()) - start_time
