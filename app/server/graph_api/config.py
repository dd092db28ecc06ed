"""Writes langgraph.json for an install, which has the package but not the repository's root.

The package's copy is a link to the root file, so that there is one source.
"""

import json
from importlib import resources
from pathlib import Path
from typing import Any

from memorist.core.files import write_atomically

_DIRECTORY = Path(__file__).parent
_CONFIG_TEXT = (_DIRECTORY / "langgraph.json").read_text(encoding="utf-8")

STUDIO_ORIGINS: list[str] = json.loads(_CONFIG_TEXT)["http"]["cors"]["allow_origins"]


def write_config(directory: Path) -> Path:
    """Write langgraph.json, with the installed files' paths, to `directory`. Return its path."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    config = json.loads(_CONFIG_TEXT, object_hook=_resolve_paths)
    path = directory / "langgraph.json"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(config, indent=2), encoding="utf-8")
    return path


def _resolve_paths(section: dict[str, Any]) -> dict[str, Any]:
    """Make the repository paths in `section` absolute. Aegra accepts no module names."""
    directories = {
        "./graph": resources.files("memorist.graph"),
        "./app/server/graph_api": _DIRECTORY,
    }
    for key, value in section.items():
        parent, _, filename = str(value).rpartition("/")
        if parent in directories:
            section[key] = str(directories[parent] / filename)
    return section
