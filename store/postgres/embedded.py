"""The embedded Postgres: one server per directory, reachable only through a private socket."""

import hashlib
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from memorist.core.daemons import Daemon, poll_until
from memorist.core.errors import StorageError
from memorist.core.files import write_atomically
from memorist.core.programs import ensure_installed
from memorist.core.settings import Settings
from memorist.core.text import to_single_line

MAJOR_VERSION = "18"
STATE_CHANGE_TIMEOUT = 120

_SOCKET = ".s.PGSQL.5432"
_MAX_SOCKET_PATH_BYTES = 103  # On macOS; Linux allows 107.
# The caller's locale, time zone and PG* variables must not affect the server.
_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}
_SIGNATURE = "# Memorist rewrites this file"
_CONFIGURATION = f"""\
{_SIGNATURE} at each start. Change a setting with ALTER SYSTEM.
listen_addresses = ''
unix_socket_directories = '.'
unix_socket_permissions = 0700
# In the data directory: /dev/shm is readable by every process of `nobody`, root's server's user.
dynamic_shared_memory_type = mmap
fsync = on
timezone = 'UTC'
# psql finds Memorist's tables by name, and makes new ones apart from them.
search_path = 'public, memorist'

# Statements, their errors and the errors' details can all quote what users wrote.
log_min_messages = fatal
log_min_error_statement = panic
log_error_verbosity = terse
log_checkpoints = off

# Small, per-user queries on an SSD. Starting workers would cost more than they save.
max_connections = 200
shared_buffers = 256MB
work_mem = 16MB
random_page_cost = 1.1
max_parallel_workers = 0
max_parallel_workers_per_gather = 0
io_method = sync
jit = off
wal_level = minimal
max_wal_senders = 0
min_wal_size = 32MB
max_wal_size = 512MB
"""


def start_postgres(settings: Settings) -> str:
    """Return the server's URL, after installing, creating and starting it as needed."""
    _require_support()
    server, data_directory = (
        Daemon(settings.postgres_directory),
        settings.postgres_directory / "data",
    )
    try:
        socket_directory = _get_socket_directory(data_directory)
        if not _is_ready(socket_directory):
            server.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with server.lock_control():
                _ensure_running(settings, server, data_directory, socket_directory)
    except OSError as error:
        raise StorageError(
            f"The embedded Postgres can't use {server.directory}: {error}. "
            "Set MEMORIST_HOME to a writable directory."
        ) from error
    return _format_url(socket_directory)


def get_running_url(settings: Settings) -> str | None:
    """Return the server's URL, or None if it accepts no connections. It starts nothing."""
    socket_directory = _get_socket_directory(settings.postgres_directory / "data")
    return _format_url(socket_directory) if _is_ready(socket_directory) else None


def stop_postgres(settings: Settings) -> bool:
    """Shut the server down cleanly, and return whether it was running."""
    server, data_directory = (
        Daemon(settings.postgres_directory),
        settings.postgres_directory / "data",
    )
    if not data_directory.exists():
        return False
    with server.lock_control():
        was_running = server.is_running()
        if was_running:
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):
                os.kill(int(_read_pid_file(data_directory)[0]), signal.SIGINT)
            if not poll_until(lambda: not server.is_running(), STATE_CHANGE_TIMEOUT):
                raise StorageError(f"The embedded Postgres did not stop. See {server.log_file}.")
        if (socket_directory := _get_socket_directory(data_directory)) != data_directory:
            shutil.rmtree(socket_directory.parent)
        return was_running


def replace_database_name(url: str, name: str) -> str:
    """Return the URL of the database `name` on the same server as `url`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}/{quote(name, safe='')}?{parts.query}".rstrip("?")


def find_executable(settings: Settings, name: str) -> Path:
    """Return the path of a Postgres executable, such as `pg_dump`, installing it if missing."""
    specs = [f"postgresql {MAJOR_VERSION}.*", "pgvector >=0.8,<1"]
    return ensure_installed(settings, f"postgresql-{MAJOR_VERSION}", lambda: specs) / name


def _format_url(socket_directory: Path) -> str:
    return f"postgresql://memorist@/postgres?host={quote(os.fsencode(socket_directory))}&port=5432"


def _require_support() -> None:
    if sys.platform == "win32":
        raise StorageError(
            "The embedded Postgres does not run on Windows. "
            "Use WSL, or set MEMORIST_DATABASE_URL to a Postgres that has pgvector."
        )
    if os.geteuid() == 0 and sys.platform != "linux":
        raise StorageError("Postgres refuses to run as root. Run Memorist without sudo.")


def _ensure_running(
    settings: Settings, server: Daemon, data_directory: Path, socket_directory: Path
) -> None:
    def is_ready_or_stopped() -> bool:
        return _is_ready(socket_directory) or not server.is_running()

    # The server may be recovering or shutting down, or backends may briefly outlive it.
    if poll_until(is_ready_or_stopped, STATE_CHANGE_TIMEOUT) and not _is_ready(socket_directory):
        _launch_server(settings, server, data_directory)
        poll_until(is_ready_or_stopped, STATE_CHANGE_TIMEOUT)
    if not _is_ready(socket_directory):
        raise StorageError(
            f"The embedded Postgres did not start: {server.read_log_tail()}. "
            f"See {server.log_file}, or set MEMORIST_DATABASE_URL to another server."
        )


def _launch_server(settings: Settings, server: Daemon, data_directory: Path) -> None:
    # Under root, `nobody` owns the data, and only this directory's mode excludes that user.
    if not data_directory.exists():
        server.directory.chmod(0o700)
        _create_cluster(settings, data_directory)
    configuration = data_directory / "postgresql.conf"
    if not (configuration.exists() and configuration.read_bytes().startswith(_SIGNATURE.encode())):
        raise StorageError(f"{data_directory} was not made by Memorist. Choose another directory.")
    if (version := (data_directory / "PG_VERSION").read_text().strip()) != MAJOR_VERSION:
        raise StorageError(
            f"{data_directory} was written by Postgres {version}, not {MAJOR_VERSION}. "
            "Back it up with the Memorist that wrote it, and restore that into a new home."
        )
    server.directory.chmod(0o700)
    # The server is not running, but Postgres would trust a reused process id in these files.
    for stale_name in ("postmaster.pid", f"{_SOCKET}.lock"):
        (data_directory / stale_name).unlink(missing_ok=True)
    if configuration.read_text() != _CONFIGURATION:
        _write_configuration(data_directory)
    server.launch_process(_build_command(settings, "postgres", data_directory), _ENVIRONMENT)


def _create_cluster(settings: Settings, data_directory: Path) -> None:
    """Run initdb in a temporary directory and rename it, so that creation is atomic."""
    for incomplete_directory in data_directory.parent.glob("unfinished-*"):
        shutil.rmtree(incomplete_directory, ignore_errors=True)
    temporary_path = Path(tempfile.mkdtemp(prefix="unfinished-", dir=data_directory.parent))
    options = ["--username=memorist", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8"]
    locale = ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    result = subprocess.run(
        [*_build_command(settings, "initdb", temporary_path), *options, *locale],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd=os.sep,
        env=_ENVIRONMENT,
    )
    if result.returncode:
        raise StorageError(
            f"The embedded Postgres could not be created: {to_single_line(result.stderr, 400)}. "
            "Try another MEMORIST_HOME or user, or set MEMORIST_DATABASE_URL to another server."
        )
    _write_configuration(temporary_path)
    temporary_path.rename(data_directory)


def _write_configuration(data_directory: Path) -> None:
    with write_atomically(data_directory / "postgresql.conf") as temporary_path:
        temporary_path.write_text(_CONFIGURATION)
        temporary_path.chmod(0o644)  # Under sudo, the directory's owner needs read access.


def _build_command(settings: Settings, name: str, data_directory: Path) -> list[str | Path]:
    command: list[str | Path] = [find_executable(settings, name), "-D", data_directory]
    if os.geteuid() == 0:
        return [
            sys.executable,
            "-I",
            "-S",
            Path(__file__).with_name("drop_privileges.py"),
            data_directory,
            *command,
        ]
    return command


def _get_socket_directory(data_directory: Path) -> Path:
    """Return `data_directory`, or a symlink to it if its path is invalid for a socket client."""
    if len(os.fsencode(data_directory / _SOCKET)) <= _MAX_SOCKET_PATH_BYTES and "," not in str(
        data_directory
    ):
        return data_directory
    # The name is deterministic, so that a URL stays valid across restarts.
    digest = hashlib.sha256(os.fsencode(data_directory)).hexdigest()[:16]
    link_directory = Path(f"/tmp/memorist-{os.geteuid()}-{digest}")
    link_directory.mkdir(mode=0o700, exist_ok=True)
    metadata = link_directory.lstat()
    if (
        metadata.st_uid != os.geteuid()
        or not stat.S_ISDIR(metadata.st_mode)
        or metadata.st_mode & 0o077
    ):
        raise StorageError(
            f"{link_directory} is not a private directory of yours. "
            "Remove it, or shorten MEMORIST_HOME."
        )
    with suppress(FileExistsError):
        (link_directory / "data").symlink_to(data_directory)
    return link_directory / "data"


def _is_ready(socket_directory: Path) -> bool:
    try:
        if _read_pid_file(socket_directory)[7:8] != ["ready"]:
            return False
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(socket_directory / _SOCKET))
    except (FileNotFoundError, ConnectionError):
        return False
    return True


def _read_pid_file(data_directory: Path) -> list[str]:
    """Return the lines of postmaster.pid: the first is the process id, the eighth the state."""
    lines = (data_directory / "postmaster.pid").read_text(errors="replace").split("\n")
    return [line.strip() for line in lines]
