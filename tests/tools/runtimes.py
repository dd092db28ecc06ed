"""Builds the `ToolRuntime` of a turn, to call a built-in tool without the graph."""

from types import SimpleNamespace
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.prebuilt import ToolRuntime


def build_runtime(account, message, previous_exchanges=(), conversation_id=None):
    messages = []
    for request, reply in previous_exchanges:
        messages += [HumanMessage(request), AIMessage(reply)]
    messages.append(HumanMessage(message, id=str(uuid4())))
    conversation = SimpleNamespace(id=conversation_id or uuid4(), agent="assistant")
    return ToolRuntime(
        state={"messages": messages},
        context=SimpleNamespace(account=account, conversation=conversation),
        config={},
        stream_writer=lambda payload: None,
        tool_call_id=None,
        store=None,
    )
