"""In-process storage for an incognito chat."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from memorist.chat.runs import RunInput, stream_run
from memorist.core.errors import Conflict
from memorist.core.events import Event, Reply
from memorist.core.types import Message
from memorist.graph.agent import AgentGraph
from memorist.graph.resume import NOT_PAUSED_MESSAGE
from memorist.nodes import paused_turn
from memorist.nodes.context import TurnContext
from memorist.nodes.window import convert_transcript, flatten_turns


class IncognitoStore(InMemorySaver):
    """A checkpointer that retains only the latest checkpoint, and the messages for `history`."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[Message] = []
        self._has_paused_subgraph = False

    def put(self, config: RunnableConfig, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self._has_paused_subgraph |= bool(config["configurable"]["checkpoint_ns"])
        if not self._has_paused_subgraph:
            self.delete_thread(config["configurable"]["thread_id"])
        return super().put(config, checkpoint, metadata, checkpoint["channel_versions"])

    async def stream_run(
        self, graph: AgentGraph, context: TurnContext, request: RunInput
    ) -> AsyncGenerator[Event]:
        """Yield the events of a run, and keep `messages` as the graph keeps a transcript."""
        is_message = isinstance(request, HumanMessage)
        window: list[AnyMessage] = []
        if self.messages and paused_turn.is_paused(self.messages[-1]):
            result = paused_turn.DECLINED_RESULT if is_message else paused_turn.RESUMED_RESULT
            self.messages[-1] = paused_turn.close_pending_call(self.messages[-1], result)
            if is_message:
                yield paused_turn.get_last_tool_use(self.messages[-1])
                declined = [
                    replace(message, id=-message.position) for message in self.messages[-2:]
                ]
                window = flatten_turns(convert_transcript(declined, include_tool_calls=False))
        elif not is_message:
            raise Conflict(NOT_PAUSED_MESSAGE)
        async with aclosing(stream_run(graph, context, request, window)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    self._store_turn(context, request, event)
                yield event

    def _store_turn(self, context: TurnContext, request: RunInput, reply: Reply) -> None:
        """Add the turn to `messages`, with the id 0 because it is not in the transcript."""
        self._has_paused_subgraph &= bool(reply.interrupts)
        thread_id, now = context.conversation.id, context.account.now()
        position = context.conversation.length + len(self.messages) + 1
        if isinstance(request, HumanMessage):
            self.messages += [
                Message(0, thread_id, position, "user", request.text, context.started_at),
                Message(0, thread_id, position + 1, "assistant", "", now),
            ]
        self.messages[-1] = replace(self.messages[-1], content=reply.text, details=reply.details)
