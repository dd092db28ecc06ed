"""Installs programs from conda-forge into the user's cache."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from memorist.core.errors import SetupError
from memorist.core.loops import run_sync
from memorist.core.progress import ask_confirmation, print_notice, show_progress
from memorist.core.settings import Settings
from memorist.core.text import to_single_line

LARGE_DOWNLOAD_MB = 500


def ensure_installed(settings: Settings, name: str, get_specs: Callable[[], Sequence[str]]) -> Path:
    """Return the `bin` directory of `name`, installing the conda `get_specs()` on first use."""
    prefix = settings.cache / "programs" / name
    # Written last, so an interrupted installation is repeated.
    marker_file = prefix / ".complete"
    if not marker_file.exists():
        with lock_download(settings, name):
            if not marker_file.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install_packages(name, get_specs(), prefix, settings.cache / "conda")
                marker_file.touch()
    return prefix / "bin"


@contextmanager
def lock_download(settings: Settings, name: str) -> Iterator[None]:
    """Serialize downloads of `name` across processes, with a notice to those that wait."""
    from filelock import FileLock, Timeout

    (settings.cache / "locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(settings.cache / "locks" / name)
    try:
        acquired_lock = lock.acquire(timeout=2)
    except Timeout:
        print_notice(f"Waiting for another Memorist process, which is fetching {name}.")
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def has_cuda() -> bool:
    """Return whether an NVIDIA driver supports conda-forge's CUDA builds."""
    from rattler import Version, VirtualPackage

    packages = (package.into_generic() for package in VirtualPackage.detect())
    return any(p.name.normalized == "__cuda" and p.version >= Version("12") for p in packages)


def _install_packages(name: str, specs: Sequence[str], prefix: Path, cache: Path) -> None:
    import rattler

    try:
        virtual_packages = rattler.VirtualPackage.detect()
        gateway = rattler.Gateway(cache / "index")
        records = run_sync(
            rattler.solve(["conda-forge"], specs, gateway, virtual_packages=virtual_packages)
        )
        megabytes = sum(record.size or 0 for record in records) // 10**6
        print_notice(f"Fetching {name} from conda-forge ({megabytes} MB) into {prefix}.")
        if megabytes < LARGE_DOWNLOAD_MB or ask_confirmation("Download it now?"):
            with show_progress(f"Installing {name}"):
                run_sync(rattler.install(records, prefix, cache / "packages", show_progress=False))
            return
    except Exception as error:  # Rattler's exceptions have no common base class.
        raise SetupError(
            f"{name} could not be installed from conda-forge: {to_single_line(str(error), 200)}. "
            "Check the network and the free disk space, then try again."
        ) from error
    raise SetupError(f"{name} was not downloaded. Run `memorist setup` when you are ready.")
