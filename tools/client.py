"""Tools that an HTTP client executes. The model's calls go to the client, which sends results."""

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from memorist.core.errors import TooLarge
from memorist.core.text import to_single_line
from memorist.core.tokens import count_tokens
from memorist.tools.policy import ToolPolicy

logger = logging.getLogger(__name__)

CLIENT_CALLS_KEY = "client_calls"
"""In `Reply.details` and a response's metadata: the calls that the client must execute."""

_CONTEXT_FRACTION = 0.5
"""The maximum share of the context for the schemas of a client's tools."""

_ALIAS_PREFIX = "client_"
_SHORT_DESCRIPTION_CHARS = 80

Function = dict[str, Any]
"""A tool's `name`, `description` and `parameters`, as in OpenAI's API."""


@dataclass(frozen=True, slots=True)
class ClientTool:
    """The part of a `Tool` that a model call needs."""

    name: str
    schema: dict[str, Any]
    token_count: int
    policy: ToolPolicy = field(default_factory=ToolPolicy)


@dataclass(frozen=True, slots=True)
class ClientRound:
    """One response's calls, and the client's result for each."""

    text: str
    calls: Sequence[ToolCall]
    results: Sequence[str]


@dataclass(frozen=True, slots=True)
class ClientTools:
    """The client's tools, and the rounds that it has completed in the current turn."""

    functions: Sequence[Function] = ()
    rounds: Sequence[ClientRound] = ()
    is_required: bool = False
    """Whether the model must call one of `functions`."""
    allows_parallel_calls: bool = True
    request_id: UUID = field(default_factory=uuid4)
    """The id of the user's message, which is the same in every request of one turn."""

    def build_toolset(
        self, reserved_names: Collection[str], context_tokens: int
    ) -> "ClientToolset":
        """Return the tools under names that are not reserved, with schemas that fit the context."""
        used_names = {call["name"] for round_ in self.rounds for call in round_.calls}
        names = {function["name"] for function in self.functions} | used_names
        aliases = {name: name for name in names}
        for name in sorted(names.intersection(reserved_names)):
            while aliases[name] in names or aliases[name] in reserved_names:
                aliases[name] = _ALIAS_PREFIX + aliases[name]
            names.add(aliases[name])
        functions = [function | {"name": aliases[function["name"]]} for function in self.functions]
        max_tokens = int(context_tokens * _CONTEXT_FRACTION)
        tools = _fit_tools(functions, max_tokens)
        if omitted_count := len(functions) - len(tools):
            message = (
                f"{omitted_count} of the client's {len(functions)} tools can't be offered: their "
                f"schemas exceed {max_tokens:,} tokens. Send fewer tools, or increase the context."
            )
            if self.is_required and not tools:
                raise TooLarge(message)
            logger.warning(message)
        return ClientToolset(tools, aliases, self.is_required)


@dataclass(frozen=True, slots=True)
class ClientToolset:
    """A client's tools as the model sees them. `aliases` maps the client's names to the model's."""

    tools: Sequence[ClientTool]
    aliases: Mapping[str, str]
    is_required: bool

    def to_messages(self, round_: ClientRound, id_prefix: str) -> list[AIMessage | ToolMessage]:
        calls = [
            ToolCall(name=self.aliases[call["name"]], args=call["args"], id=call["id"])
            for call in round_.calls
        ]
        results = [
            ToolMessage(text, name=call["name"], tool_call_id=call["id"], id=f"{id_prefix}-{index}")
            for index, (call, text) in enumerate(zip(calls, round_.results, strict=True))
        ]
        return [AIMessage(round_.text, tool_calls=calls, id=id_prefix), *results]

    def extract_calls(self, response: AIMessage) -> AIMessage:
        """Move the calls of these tools from `response.tool_calls` to its metadata."""
        names = {alias: name for name, alias in self.aliases.items()}
        calls = [c | {"name": names[c["name"]]} for c in response.tool_calls if c["name"] in names]
        if not calls:
            return response
        return response.model_copy(
            update={
                "tool_calls": [call for call in response.tool_calls if call["name"] not in names],
                "response_metadata": response.response_metadata | {CLIENT_CALLS_KEY: calls},
            }
        )


def get_client_calls(response: BaseMessage) -> list[ToolCall]:
    return list(response.response_metadata.get(CLIENT_CALLS_KEY, []))


def _fit_tools(functions: Sequence[Function], max_tokens: int) -> list[ClientTool]:
    """Shorten the schemas if they exceed `max_tokens`, then omit each tool that does not fit."""
    tools = [_create_tool(function) for function in functions]
    if sum(tool.token_count for tool in tools) > max_tokens:
        tools = [_create_tool(_shorten_function(function)) for function in functions]
    offered_tools, free_tokens = [], max_tokens
    for tool in tools:
        if tool.token_count <= free_tokens:
            offered_tools.append(tool)
            free_tokens -= tool.token_count
    return offered_tools


def _shorten_function(function: Function) -> Function:
    description = to_single_line(function["description"].split(". ")[0], _SHORT_DESCRIPTION_CHARS)
    return function | {
        "description": description,
        "parameters": _remove_annotations(function["parameters"]),
    }


def _remove_annotations(schema: Any) -> Any:
    """Remove descriptions, titles and defaults. A property with such a name is an object."""
    if isinstance(schema, list):
        return [_remove_annotations(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _remove_annotations(value)
        for key, value in schema.items()
        if key not in ("description", "title", "default") or isinstance(value, dict)
    }


def _create_tool(function: Function) -> ClientTool:
    schema = {"type": "function", "function": function}
    return ClientTool(
        function["name"], schema, count_tokens(json.dumps(schema, ensure_ascii=False))
    )
