"""Loads the operator's agents from the module that `MEMORIST_APP` names.

The name is read only from the environment, so no request can set it, and child processes (Studio's
server, the upkeep worker) inherit it.
"""

import functools
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from memorist.core.errors import InvalidInput
from memorist.core.text import to_single_line
from memorist.core.types import StoredAgent

APP_VARIABLE = "MEMORIST_APP"
APP_DIRECTORY_VARIABLE = "MEMORIST_APP_DIR"


@runtime_checkable
class AppAgent(Protocol):
    """The part of `Agent` that the lower layers use."""

    name: str
    config: Any
    """An `AgentConfig`, or None for `Agent.named`."""

    @property
    def handoff_agents(self) -> Sequence["AppAgent"]: ...

    def to_stored_agent(self) -> StoredAgent: ...

    def pin_model_names(self) -> None: ...


def get_app_agents() -> Mapping[str, AppAgent]:
    """Return the app's agents and their hand-offs by name, in order. The first call imports it."""
    if not (path := os.environ.get(APP_VARIABLE, "").strip()):
        return {}
    if not os.environ.get(APP_DIRECTORY_VARIABLE):
        os.environ[APP_DIRECTORY_VARIABLE] = str(Path.cwd())  # Child processes run elsewhere.
    return _load_app(path, os.environ[APP_DIRECTORY_VARIABLE])


@functools.cache
def _load_app(path: str, directory: str) -> dict[str, AppAgent]:
    value = _import_attribute(path, directory)
    queue: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not queue or not all(isinstance(item, AppAgent) and item.config for item in queue):
        raise InvalidInput(f"The app {path} must be a list of Agent objects, not {value!r:.80}.")
    agents: dict[str, AppAgent] = {}
    for agent in queue:
        if agent.name not in agents:
            agents[agent.name] = agent
            agent.pin_model_names()
            queue += [target for target in agent.handoff_agents if target.config]
        elif agents[agent.name] is not agent:
            raise InvalidInput(f"The app {path} has two agents named {agent.name}. Rename one.")
    return agents


def _import_attribute(path: str, directory: str) -> object:
    module_name, _, attribute = path.partition(":")
    if not (module_name and attribute) or "/" in module_name or module_name.endswith(".py"):
        raise InvalidInput(f"The app must be MODULE:ATTRIBUTE, such as support:agents, not {path}.")
    sys.path.insert(0, str(Path(directory).resolve()))
    try:
        return attrgetter(attribute)(importlib.import_module(module_name))
    except Exception as error:
        cause = to_single_line(f"{type(error).__name__}: {error}", 300).rstrip(".")
        raise InvalidInput(
            f"The app {path} can't be loaded from {directory} ({cause}). Correct it or its name."
        ) from error
