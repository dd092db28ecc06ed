"""Runs one tool call on LangGraph's `ToolNode`, and reduces its output to one result."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.graph import END
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.runtime import Runtime
from langgraph.types import Command
from pydantic_core import from_json

from memorist.core.errors import StorageError
from memorist.core.text import sanitize_text
from memorist.core.tokens import count_tokens, truncate_to_tokens
from memorist.nodes.context import TurnContext
from memorist.nodes.state import StateUpdate
from memorist.tools.registry import Tool

MIN_RESULT_TOKENS = 64
_TRUNCATION_NOTICE_TOKENS = 20


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    failed: bool = False
    is_reply: bool = False
    """The tool has `return_direct`, or returned `Command(goto=END)`."""
    update: StateUpdate = field(default_factory=dict)
    """The update of the tool's `Command`, without `messages` and `agent`."""
    handoff: str | None = None
    """The `agent` of that update."""


async def run_tool_call(call: ToolCall, runtime: Runtime[TurnContext]) -> ToolResult:
    """Run `call`. A failure is a result, so that the model can act on it."""
    context = runtime.context
    if (tool := context.tools.get(call["name"])) is None:
        names = ", ".join(context.tools)
        return ToolResult(f"Error: there is no such tool. The tools are: {names}.", failed=True)
    try:
        output = await tool.node.ainvoke([_fit_to_schema(call, tool)], runtime=runtime)
        return _parse_output(output, context, return_direct=tool.runnable.return_direct)
    except Exception as error:  # A caller's tool can raise anything.
        if isinstance(error, GraphBubbleUp | StorageError) or is_invalid_resume(error):
            raise
        return ToolResult(sanitize_text(f"Error: {_describe_error(error)}"), failed=True)


def _fit_to_schema(call: ToolCall, tool: Tool) -> dict[str, Any]:
    """Parse a JSON string where the schema has an object or array, and do the reverse."""
    arguments = dict(call["args"])
    properties = tool.schema["function"]["parameters"].get("properties", {})
    for name, value in call["args"].items():
        schema = properties.get(name)
        options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
        types = {str(option.get("type")) for option in options} - {"null"}
        if isinstance(value, str) and types and types <= {"object", "array"}:
            with suppress(ValueError):
                arguments[name] = from_json(value)
        elif isinstance(value, dict | list) and types == {"string"}:
            arguments[name] = json.dumps(value, ensure_ascii=False)
    return {**call, "args": arguments, "type": "tool_call"}


def truncate_result(text: str, max_tokens: int) -> str:
    """Return a tool's result within `max_tokens`, with a notice if it was longer."""
    if (token_count := count_tokens(text)) <= max_tokens:
        return text
    prefix = truncate_to_tokens(text, max_tokens - _TRUNCATION_NOTICE_TOKENS)
    return f"{prefix}\n[Cut short: the whole result is {token_count} tokens.]"


def _parse_output(output: Any, context: TurnContext, *, return_direct: bool) -> ToolResult:
    """Merge a `ToolNode`'s updates. Their messages become one, since a turn has a fixed shape."""
    messages: list[BaseMessage] = []
    update: StateUpdate = {}
    for item in output if isinstance(output, list) else [output]:
        if isinstance(item, Command):
            if item.graph or item.goto not in ((), [], END, [END], "call_model", ["call_model"]):
                raise ValueError("a tool's Command can go only to END or call_model.")
            return_direct |= item.goto in (END, [END])
        update |= (item.update or {}) if isinstance(item, Command) else item
        messages += convert_to_messages(update.pop("messages", []))
    texts = ["[]" if message.content == [] else message.text for message in messages]
    text = sanitize_text("\n\n".join(filter(None, texts)))
    failed = any(isinstance(item, ToolMessage) and item.status == "error" for item in messages)
    if (handoff := update.pop("agent", None)) is not None and handoff not in context.team:
        raise ValueError(f"no hand-off leads to the agent {handoff}.")
    is_reply = return_direct and not failed and bool(text.strip())
    return ToolResult(text, failed, is_reply, update, handoff)


def _describe_error(error: Exception) -> str:
    if isinstance(error, ToolInvocationError) and error.filtered_errors:
        return "; ".join(
            f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.filtered_errors
        )
    return str(error) or type(error).__name__
