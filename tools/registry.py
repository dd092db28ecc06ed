"""Resolves names, functions and trackers to tools, and selects the tools of a turn."""

import functools
import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolNode

from memorist.core.errors import InvalidInput
from memorist.core.options import Options
from memorist.core.tokens import count_tokens
from memorist.memory.records import WEIGHT, Tracker
from memorist.tools.forgetting import forget, incognito_forget, skip_storing
from memorist.tools.measurements import create_tracker_tools
from memorist.tools.memory import remember, search_memory
from memorist.tools.policy import ToolPolicy
from memorist.tools.runtime import exclude_runtime_from_dump, get_policy

ToolLike = str | BaseTool | Tracker | Callable[..., Any]
"""A built-in tool's name, a LangChain tool, a tracker or a plain function."""

MEMORY_TOOL_NAMES = frozenset(t.name for t in (search_memory, remember, forget, skip_storing))


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool with its JSON schema and `ToolNode`, which are too slow to build on every turn."""

    name: str
    runnable: BaseTool
    node: ToolNode
    schema: dict[str, Any]
    token_count: int
    policy: ToolPolicy

    @classmethod
    def from_runnable(cls, runnable: BaseTool) -> Self:
        schema, policy = convert_to_openai_tool(runnable), get_policy(runnable)
        token_count = count_tokens(json.dumps(schema, ensure_ascii=False))
        node = ToolNode([exclude_runtime_from_dump(runnable)], handle_tool_errors=False)
        return cls(runnable.name, runnable, node, schema, token_count, policy or ToolPolicy())

    @property
    def is_built_in(self) -> bool:
        return get_policy(self.runnable) is not None


@functools.cache
def get_named_tools() -> dict[str, Tool]:
    """Return the tools that a stored agent can list, by name."""
    return {tool.name: Tool.from_runnable(tool) for tool in create_tracker_tools(WEIGHT)}


def resolve_tools(items: Iterable[ToolLike]) -> tuple[Tool, ...]:
    """Return the tools for `items`. Raise `InvalidInput` for a non-tool or a duplicate name."""
    tools = tuple(tool for item in items for tool in _resolve_item(item))
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise InvalidInput(f"Two tools are named {name}; rename or remove one.")
    return tools


def select_tools(agent_tools: Iterable[Tool], options: Options) -> dict[str, Tool]:
    """Return the memory tools that `options` enable, and `agent_tools`, by name."""
    is_enabled = {
        search_memory.name: options.recall == "hybrid",
        remember.name: options.user_analysis_memory,
    }
    memory_tools = [
        tool for tool in _get_memory_tools(options.incognito) if is_enabled.get(tool.name, True)
    ]
    return {
        tool.name: tool
        for tool in (*memory_tools, *agent_tools)
        if not (options.incognito and tool.policy.writes_memory)
    }


@functools.cache
def _get_memory_tools(is_incognito: bool) -> tuple[Tool, ...]:
    return resolve_tools(
        [search_memory, remember, incognito_forget if is_incognito else forget, skip_storing]
    )


def _resolve_item(item: ToolLike) -> list[Tool]:
    if isinstance(item, BaseTool):
        return [Tool.from_runnable(item)]
    if isinstance(item, Tracker):
        return [Tool.from_runnable(tool) for tool in create_tracker_tools(item)]
    if isinstance(item, str) and item in get_named_tools():
        return [get_named_tools()[item]]
    if callable(item) and getattr(item, "__name__", "").isidentifier():
        is_async = inspect.iscoroutinefunction(item)
        tool = StructuredTool.from_function(
            func=None if is_async else item,
            coroutine=item if is_async else None,
            description=inspect.getdoc(item) or item.__name__.replace("_", " "),
        )
        return [Tool.from_runnable(tool)]
    raise InvalidInput(
        f"{item!r} is not a tool. The built-in ones are {', '.join(get_named_tools())}; "
        "in Python, pass a named function, a LangChain tool or a Tracker."
    )
