"""Defines built-in tools, and the `ToolRuntime` through which they read their turn."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, get_origin, runtime_checkable
from uuid import UUID, uuid5

from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.tools import BaseTool, StructuredTool, create_schema_from_function
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field, create_model

from memorist.core.types import Conversation
from memorist.memory.account import Account
from memorist.models.chat import ChatModel
from memorist.tools.policy import Dialogue, ToolPolicy


@runtime_checkable
class ToolContext(Protocol):
    """The part of the graph's `TurnContext` that built-in tools use."""

    @property
    def account(self) -> Account: ...

    @property
    def conversation(self) -> Conversation: ...

    @property
    def model(self) -> ChatModel: ...

    @property
    def proposed_forget_keys(self) -> frozenset[str] | None: ...


TurnRuntime = ToolRuntime[ToolContext, MessagesState]
"""The type of a built-in tool's `runtime` parameter, which the model can neither see nor set."""


def get_dialogue(runtime: TurnRuntime) -> Dialogue:
    return Dialogue.from_messages(runtime.state["messages"], runtime.context.account)


def get_turn_id(conversation_id: UUID, request: AnyMessage) -> UUID:
    """Return the id of the turn that `request` starts. It is stable across retries and replays."""
    return uuid5(conversation_id, str(request.id))


def get_current_turn_id(runtime: TurnRuntime) -> UUID:
    messages = reversed(runtime.state["messages"])
    request = next(message for message in messages if isinstance(message, HumanMessage))
    return get_turn_id(runtime.context.conversation.id, request)


def create_tool(
    function: Callable[..., Awaitable[str]], policy: ToolPolicy, name: str, description: str = ""
) -> BaseTool:
    """Return a built-in tool. `function` raises `InvalidInput` to make the model try again."""
    return StructuredTool.from_function(
        coroutine=function,
        name=name,
        description=description or None,
        # As a field of the schema, the runtime would be serialized on every call.
        args_schema=create_schema_from_function(name, function, include_injected=False),
        metadata={"policy": policy},
    )


def exclude_runtime_from_dump(tool: BaseTool) -> BaseTool:
    """Stop LangChain from serializing a `ToolRuntime` argument, which is slow and warns."""
    schema = tool.args_schema
    if not (
        isinstance(tool, StructuredTool)
        and isinstance(schema, type)
        and issubclass(schema, BaseModel)
    ):
        return tool
    fields: dict[str, Any] = {
        name: (field.annotation, Field(exclude=True))
        for name, field in schema.model_fields.items()
        if (get_origin(field.annotation) or field.annotation) is ToolRuntime
    }
    if not fields:
        return tool
    return tool.model_copy(
        update={"args_schema": create_model(schema.__name__, __base__=schema, **fields)}
    )


def get_policy(tool: BaseTool) -> ToolPolicy | None:
    """Return the policy of a tool from `create_tool`, or None for a caller's tool."""
    policy = (tool.metadata or {}).get("policy")
    return policy if isinstance(policy, ToolPolicy) else None
