"""Converts a client's tools, calls and results from and to OpenAI's format."""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal, Self
from uuid import UUID, uuid4

from langchain_core.messages import ToolCall
from pydantic import BaseModel, Field

from memorist.core.errors import ModelError
from memorist.core.limits import MAX_NAME_CHARS, MAX_SCHEMA_NESTING, exceeds_depth
from memorist.core.text import sanitize_json, sanitize_text
from memorist.models.chat import build_tool_call
from memorist.server.problems import InvalidParameter
from memorist.tools.client import ClientTools, Function

MAX_TOOLS = 1000

# A call's id holds `ClientTools.request_id` and an index, within OpenAI's limit of 40 characters.
_CALL_ID = re.compile("call_([0-9a-f]{32})[0-9a-f]{3,}")


class FunctionDefinition(BaseModel):
    name: str = Field(min_length=1, max_length=MAX_NAME_CHARS)
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ToolDefinition(BaseModel):
    type: Literal["function"] = "function"
    function: FunctionDefinition

    def to_function(self) -> Function:
        parameters = {"type": "object", "properties": {}} | (self.function.parameters or {})
        properties = parameters["properties"]
        if exceeds_depth(parameters, MAX_SCHEMA_NESTING) or not isinstance(properties, dict):
            raise InvalidParameter(
                "tools",
                f"The parameters of {self.function.name} must be a JSON schema of an object, "
                f"nested at most {MAX_SCHEMA_NESTING} levels deep.",
            )
        function: Function = sanitize_json(
            {
                "name": self.function.name,
                "description": self.function.description or "",
                "parameters": parameters,
            }
        )
        return function


ToolChoice = Literal["none", "auto", "required"] | ToolDefinition


class FunctionCall(BaseModel):
    name: str = ""
    arguments: str | dict[str, Any] = Field(default="", description="A JSON object, as text.")


class OpenAIToolCall(BaseModel):
    id: str = ""
    type: str = "function"
    function: FunctionCall = Field(default_factory=FunctionCall)

    @classmethod
    def from_calls(cls, calls: Sequence[ToolCall], tools: ClientTools) -> list[Self]:
        calls = calls if tools.allows_parallel_calls else calls[:1]
        first_index = sum(len(round_.calls) for round_ in tools.rounds)
        return [
            cls(
                id=f"call_{tools.request_id.hex}{index:03x}",
                function=FunctionCall(
                    name=call["name"], arguments=json.dumps(call["args"], ensure_ascii=False)
                ),
            )
            for index, call in enumerate(calls, first_index)
        ]

    def to_call(self) -> ToolCall:
        arguments = self.function.arguments
        try:
            parsed = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
            if isinstance(parsed, dict):
                return build_tool_call(self.function.name, parsed, self.id)
        except (ValueError, RecursionError, ModelError):
            pass
        raise InvalidParameter(
            "messages", f"The arguments of the tool call {self.id:.60} must be a JSON object."
        )


def select_functions(tools: Sequence[ToolDefinition], choice: ToolChoice | None) -> list[Function]:
    """Return the functions that `choice` lets the model call. The last of equal names counts."""
    functions = {f["name"]: f for f in (tool.to_function() for tool in tools)}
    if isinstance(choice, ToolDefinition):
        name = sanitize_text(choice.function.name)
        functions = {name: functions[name]} if name in functions else {}
    if not functions and choice not in (None, "none", "auto"):
        raise InvalidParameter(
            "tool_choice", "tool_choice requires a tool that tools lacks. Add it."
        )
    return [] if choice == "none" else list(functions.values())


def parse_request_id(calls: Sequence[OpenAIToolCall]) -> UUID:
    """Return the `request_id` in the id of the last of `calls`, or else a new one."""
    match = _CALL_ID.fullmatch(calls[-1].id) if calls else None
    return UUID(match[1]) if match else uuid4()
