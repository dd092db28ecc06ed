"""The data files in `.langgraph_api/`. Memorist reads none, but older ones can hold run inputs."""

from pathlib import Path

from memorist.core.errors import StorageError
from memorist.core.settings import Settings

_APP_PATH = b"graph_api/mount.py:app"


def get_studio_directory(settings: Settings) -> Path:
    """The working directory of `memorist studio`."""
    return settings.home / "studio"


def delete_studio_files(settings: Settings) -> None:
    """Delete the files in the Studio directory and, in a clone, in the working directory."""
    directories = [get_studio_directory(settings)]
    if _has_memorist_config(Path()):
        directories.append(Path())
    try:
        for directory in directories:
            if (data_directory := directory / ".langgraph_api").exists():
                for path in filter(Path.is_file, data_directory.iterdir()):
                    path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"Studio's data in {error.filename} could not be deleted ({error.strerror}), and may "
            "hold message text. Delete it, then repeat the command."
        ) from error


def _has_memorist_config(directory: Path) -> bool:
    """Another project's `.langgraph_api/` must not be touched."""
    try:
        return _APP_PATH in (directory / "langgraph.json").read_bytes()
    except OSError:
        return False
