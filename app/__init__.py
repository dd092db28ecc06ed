"""A chat agent that remembers, on your own machine.

Exports are imported lazily, so that the command line and `Memory` start without LangGraph.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memorist.chat.agent import Agent
    from memorist.chat.chat import Chat
    from memorist.chat.middleware import MemoryMiddleware as MemoryMiddleware
    from memorist.core.attachments import Attachment
    from memorist.core.errors import MemoristError
    from memorist.memory.memory import Memory
    from memorist.memory.records import WEIGHT, Tracker

# Without `MemoryMiddleware`, so that `import *` needs no extra.
__all__ = ["WEIGHT", "Agent", "Attachment", "Chat", "MemoristError", "Memory", "Tracker"]

_MODULE_BY_NAME = {
    "Agent": "chat.agent",
    "Attachment": "core.attachments",
    "Chat": "chat.chat",
    "MemoristError": "core.errors",
    "Memory": "memory.memory",
    "MemoryMiddleware": "chat.middleware",
    "Tracker": "memory.records",
    "WEIGHT": "memory.records",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'memorist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"memorist.{_MODULE_BY_NAME[name]}"), name)
