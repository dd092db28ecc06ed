"""Tool calling through schema-constrained output, in which "no tool" is one of the choices."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from pydantic import BaseModel, Field, Json
from pydantic_core import from_json

from memorist.core.errors import ModelError
from memorist.core.events import Retraction, StreamDelta, Text
from memorist.core.schemas import build_object_schema
from memorist.core.text import sanitize_text, to_single_line
from memorist.memory.recall.rendering import BLOCK_HEADER
from memorist.models.chat import ChatModel, DeltaCallback, build_tool_call, is_truncated
from memorist.tools.client import ClientTool
from memorist.tools.measurements import RECORD_PREFIX
from memorist.tools.memory import search_memory
from memorist.tools.privacy_requests import isolate_request
from memorist.tools.registry import MEMORY_TOOL_NAMES, Tool

_NO_TOOL = "none"
_USAGE = (
    'Answer in JSON: {"tool": NAME, "arguments": {...}} if a tool applies, '
    'or else {"tool": "none", "reply": TEXT}. Reply in the language of the user\'s message.'
)
_RARE_USAGE = (
    'Most messages need no tool. Answer in JSON: {"tool": "none", "reply": TEXT}, '
    'or {"tool": NAME, "arguments": {...}}.'
)
_REPLY_INSTRUCTION = "Now reply to the user as the assistant, in the language that they wrote in."
_REQUIRED_USAGE = 'Call one tool. Answer in JSON: {"tool": NAME, "arguments": {...}}.'


class _EmulatedResponse(BaseModel):
    tool: str = _NO_TOOL
    arguments: dict[str, Any] | Json[dict[str, Any]] = Field(default_factory=dict)
    reply: str = ""


async def generate_with_tools(
    model: ChatModel,
    messages: Sequence[BaseMessage],
    tools: Sequence[Tool | ClientTool],
    on_delta: DeltaCallback,
    user_text: str = "",
) -> AIMessage:
    """Return the message that native tool calling would return: one tool call, or the reply.

    `user_text` is the user's own words, if the last of `messages` is their message.
    """
    if tools:
        # A small model overuses the memory tools, but overlooks an agent's own.
        usage = _RARE_USAGE if all(tool.name in MEMORY_TOOL_NAMES for tool in tools) else _USAGE
        visible_messages, choices = _hide_finished_work(messages, tools)
        rendered = _render_tool_messages(visible_messages, include_calls=True)
        prompt = _add_instructions(rendered, tools, usage)
        if call := await _request_privacy_call(model, prompt, choices, user_text):
            return call
        response = await _request_choice(model, prompt, choices, on_delta)
        if any(_is_repeated_call(call, messages) for call in response.tool_calls):
            response = await _request_choice(model, prompt, [], on_delta)
        if response.text or response.tool_calls:
            return response
    prompt = _render_tool_messages(messages, include_calls=False)
    return await model.generate_response(prompt, on_delta=on_delta)


async def generate_required_call(
    model: ChatModel, messages: Sequence[BaseMessage], tools: Sequence[Tool | ClientTool]
) -> AIMessage:
    """Return a call of one of `tools`. Ollama's native tool calling can't require one."""
    rendered = _render_tool_messages(messages, include_calls=True)
    message = await model.generate_response(
        _add_instructions(rendered, tools, _REQUIRED_USAGE),
        schema={"anyOf": _build_schema(tools, has_reply=False)["anyOf"][1:]},
        temperature=model.sampling.temperature or 0,
    )
    response = _parse_response(message.text, model.name)
    if response.tool not in {tool.name for tool in tools}:
        raise ModelError(f"The model {model.name} did not make the required tool call. Try again.")
    call = build_tool_call(response.tool, response.arguments)
    return message.model_copy(update={"content": "", "tool_calls": [call]})


async def _request_choice(
    model: ChatModel,
    prompt: Sequence[BaseMessage],
    tools: Sequence[Tool | ClientTool],
    on_delta: DeltaCallback,
) -> AIMessage:
    """Let the model call one of `tools` or reply. The result is empty if it needs a plain call."""
    # The user's format and stop sequences apply to the reply, so it can't be nested in this JSON.
    has_reply = not (model.sampling.schema or model.sampling.stop)
    parser = _ReplyStreamParser(on_delta if has_reply else lambda delta: None)
    message = await model.generate_response(
        prompt,
        schema=_build_schema(tools, has_reply=has_reply),
        temperature=model.sampling.temperature or 0,
        keep_sampling=has_reply,
        on_delta=parser.feed_delta,
    )
    if is_truncated(message):
        return message.model_copy(update={"content": sanitize_text(parser.emitted_text)})
    response = _parse_response(message.text, model.name)
    calls = (
        [] if response.tool == _NO_TOOL else [build_tool_call(response.tool, response.arguments)]
    )
    reply = response.reply if has_reply and response.reply.strip() else ""
    parser.finish_reply(reply)
    return message.model_copy(update={"content": sanitize_text(reply), "tool_calls": calls})


async def _request_privacy_call(
    model: ChatModel,
    prompt: Sequence[BaseMessage],
    tools: Sequence[Tool | ClientTool],
    user_text: str,
) -> AIMessage | None:
    """Return the call for an isolated part of `user_text`, if any. The cache stays valid."""
    text, names = isolate_request(user_text, prompt[-1].text)
    if not (text and model.misreads_requests and any(tool.name in names for tool in tools)):
        return None
    # Another tool's arguments would take seconds to write, and be discarded.
    schema = _build_schema([tool for tool in tools if tool.name in names], has_reply=False)
    schema["anyOf"][0]["properties"]["tool"]["enum"] += [
        t.name for t in tools if t.name not in names
    ]
    message = await model.generate_response(
        [*prompt[:-1], HumanMessage(text)], schema=schema, temperature=0
    )
    response = _parse_response(message.text, model.name)
    call = build_tool_call(response.tool, response.arguments)
    update = {"content": "", "tool_calls": [call]}
    return message.model_copy(update=update) if response.tool in names else None


def _build_schema(tools: Sequence[Tool | ClientTool], *, has_reply: bool) -> dict[str, Any]:
    reply_field = {"reply": {"type": "string"}} if has_reply else {}
    choices = [build_object_schema(tool={"enum": [_NO_TOOL]}, **reply_field)]
    for tool in tools:
        parameters = tool.schema["function"]["parameters"]
        if tool.policy.notices:  # A small model omits optional arguments, even those of a write.
            parameters = build_object_schema(**parameters["properties"])
        choices.append(build_object_schema(tool={"enum": [tool.name]}, arguments=parameters))
    return {"anyOf": choices}


def _is_repeated_call(call: ToolCall, messages: Sequence[BaseMessage]) -> bool:
    """Return whether the current turn has made `call`, which a small model repeats indefinitely."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage):
            break
        for earlier in getattr(message, "tool_calls", ()):
            if (earlier["name"], earlier["args"]) == (call["name"], call["args"]):
                return True
    return False


class _ReplyStreamParser:
    """Extracts the `reply` field from partial JSON, and forwards its deltas to `on_delta`."""

    def __init__(self, on_delta: DeltaCallback) -> None:
        self.emitted_text = ""
        self._on_delta = on_delta
        self._raw_text = ""

    def feed_delta(self, delta: StreamDelta) -> None:
        if isinstance(delta, Retraction):
            self._raw_text = ""
            self.finish_reply("")
        elif not isinstance(delta, Text):
            self._on_delta(delta)
        else:
            self._raw_text += delta.text
            if not self._raw_text.startswith(("{", "`")):  # The provider ignores the schema.
                self._emit_new_text(self._raw_text.rstrip())
                return
            with suppress(ValueError):
                partial = from_json(self._raw_text, allow_partial="trailing-strings")
                self._emit_new_text(_EmulatedResponse.model_validate(partial).reply)

    def finish_reply(self, reply: str) -> None:
        if not reply.startswith(self.emitted_text):  # The JSON can have two `reply` keys.
            self._on_delta(Retraction())
            self.emitted_text = ""
        self._emit_new_text(reply)

    def _emit_new_text(self, reply: str) -> None:
        if reply != self.emitted_text and reply.startswith(self.emitted_text):
            self._on_delta(Text(sanitize_text(reply.removeprefix(self.emitted_text))))
            self.emitted_text = reply


def _parse_response(text: str, model_name: str) -> _EmulatedResponse:
    body = text.removeprefix("```json").strip("`\n ")
    if not body.startswith("{"):
        return _EmulatedResponse(reply=text)  # The provider ignores the schema.
    with suppress(ValueError, RecursionError):
        return _EmulatedResponse.model_validate(json.loads(body, strict=False))
    raise ModelError(f"The model {model_name} wrote a broken tool call. Try again.")


def _hide_finished_work(
    messages: Sequence[BaseMessage], tools: Sequence[Tool | ClientTool]
) -> tuple[Sequence[BaseMessage], list[Tool | ClientTool]]:
    """Return the messages to show, and the tools to choose from, without what has been done.

    A small model searches again for what was recalled. It also repeats or misreports the result of
    a write, with which the reply starts anyway, and then ignores the rest of the user's message.
    """
    start = max((i for i, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
    called_names = {m.name for m in messages[start:] if isinstance(m, ToolMessage)}
    hidden_names = {search_memory.name} if BLOCK_HEADER in messages[start].text else set()
    write_names = {tool.name for tool in tools if tool.policy.notices} & called_names
    if write_names and write_names == called_names:
        # Without the call that it expects to make, the model would pick any similar tool.
        built_ins = [tool for tool in tools if isinstance(tool, Tool) and tool.is_built_in]
        other_names = {tool.name for tool in built_ins if not tool.name.startswith(RECORD_PREFIX)}
        hidden_names = write_names | other_names
        if not _is_number_corrected(messages[start + 1 :]):
            messages = messages[: start + 1]
    return messages, [tool for tool in tools if tool.name not in hidden_names]


def _is_number_corrected(steps: Sequence[BaseMessage]) -> bool:
    """Return whether a write stored another number than its call's, which the model must see."""
    results = " ".join(m.text for m in steps if isinstance(m, ToolMessage) and m.status != "error")
    calls = (call for step in steps for call in getattr(step, "tool_calls", ()))
    numbers = (v for call in calls for v in call["args"].values() if isinstance(v, int | float))
    return bool(results) and any(
        str(number).removesuffix(".0") not in results for number in numbers
    )


def _render_tool_messages(
    messages: Sequence[BaseMessage], *, include_calls: bool
) -> list[BaseMessage]:
    """Convert tool calls and results to alternating messages, for a template without tools."""
    rendered: list[BaseMessage] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            result = f"[{message.name} result: {message.text}]"
            if isinstance(rendered[-1], HumanMessage):
                rendered[-1] = _append_text(rendered[-1], result)
            else:
                rendered.append(HumanMessage(result))
        elif not (isinstance(message, AIMessage) and message.tool_calls):
            rendered.append(message)
        elif include_calls:
            calls = (
                {"tool": call["name"], "arguments": call["args"]} for call in message.tool_calls
            )
            rendered.append(AIMessage("\n".join(json.dumps(c, ensure_ascii=False) for c in calls)))
    if isinstance(messages[-1], ToolMessage):
        rendered[-1] = _append_text(rendered[-1], _REPLY_INSTRUCTION)
    return rendered


def _append_text(message: BaseMessage, text: str) -> BaseMessage:
    """Return `message` with `text` as a new paragraph, and with its images."""
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{message.content}\n\n{text}"})
    blocks = [*message.content, {"type": "text", "text": f"\n\n{text}"}]
    return message.model_copy(update={"content": blocks})


def _add_instructions(
    messages: list[BaseMessage], tools: Sequence[Tool | ClientTool], usage: str
) -> list[BaseMessage]:
    """Describe `tools` in the system message, where the server caches the text."""
    signatures = [_format_signature(tool.schema["function"]) for tool in tools]
    instructions = "\n".join(["Tools:", *signatures, usage])
    if isinstance(messages[0], SystemMessage):
        return [_append_text(messages[0], instructions), *messages[1:]]
    return [SystemMessage(instructions), *messages]


def _format_signature(function: dict[str, Any]) -> str:
    properties = function["parameters"].get("properties", {})
    # A schema can also be a boolean.
    parameters = {name: s if isinstance(s, dict) else {} for name, s in properties.items()}
    names = [
        f"{name}: {'|'.join(map(str, schema['enum']))}" if "enum" in schema else name
        for name, schema in parameters.items()
    ]
    description = function.get("description", "") + "".join(
        f" {name}: {schema['description']}"
        for name, schema in parameters.items()
        if "description" in schema
    )
    return f"- {function['name']}({', '.join(names)}): {to_single_line(description)}"
