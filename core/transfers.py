"""Directories for uploads and downloads, under the home directory, where an erase finds them."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from memorist.core.settings import Settings


@contextmanager
def create_transfer_directory(settings: Settings, user_id: str) -> Iterator[Path]:
    """Yield a private directory. Its lock file is held until the block or the process ends."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    _get_root(settings).mkdir(mode=0o700, exist_ok=True)
    directory = _get_root(settings) / f"{_hash_user_id(user_id)}-{uuid4().hex}"
    try:
        with _create_lock(directory):
            directory.mkdir()
            yield directory
    finally:
        _delete_directory(directory)


def delete_abandoned_transfers(settings: Settings) -> None:
    """Delete the directories that a killed process left."""
    for directory in filter(Path.is_dir, _get_root(settings).glob("*")):
        with suppress(Timeout), _create_lock(directory):
            _delete_directory(directory)


def delete_user_transfers(settings: Settings, user_id: str) -> None:
    """Delete the user's directories, even those in use, and all abandoned ones."""
    for directory in filter(Path.is_dir, _get_root(settings).glob(f"{_hash_user_id(user_id)}-*")):
        _delete_directory(directory)
    delete_abandoned_transfers(settings)


def _get_root(settings: Settings) -> Path:
    return settings.home / "transfers"


def _hash_user_id(user_id: str) -> str:
    return hashlib.sha256(user_id.encode()).hexdigest()[:16]


def _create_lock(directory: Path) -> FileLock:
    return FileLock(directory.with_suffix(".lock"), blocking=False, thread_local=False)


def _delete_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.with_suffix(".lock").unlink(missing_ok=True)
