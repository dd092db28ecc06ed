"""Locates Ollama, and starts and stops one that Memorist manages."""

import hashlib
import os
import re
import shutil
import signal
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from yarl import URL

from memorist.core.daemons import Daemon, poll_until
from memorist.core.errors import InvalidInput, ModelError, SetupError
from memorist.core.programs import ensure_installed, has_cuda
from memorist.core.progress import print_notice
from memorist.core.settings import Settings

PORT = 11434
START_TIMEOUT = 30


def ensure_ollama_url(settings: Settings) -> str:
    """Return OLLAMA_HOST if it is set, or else the local URL, starting Ollama if none runs."""
    if settings.ollama_host:
        return _parse_host(settings.ollama_host)
    server = _get_daemon(settings)
    if not _is_listening(PORT):
        if sys.platform == "win32":
            raise ModelError("Ollama is not running. Install it from ollama.com and start it.")
        with server.lock_control():
            if not _is_listening(PORT):
                shutil.rmtree(server.directory / "homes", ignore_errors=True)
                (server.directory / "homes").mkdir()
                # Unloading a model discards its prompt cache, so keep it loaded between turns.
                start_ollama(settings, server, PORT, {"OLLAMA_KEEP_ALIVE": "30m", **os.environ})
                print_notice("Started Ollama. `memorist db stop` stops it.")
    # The lease directory exists only if Memorist started the server.
    with suppress(OSError):
        _get_lease_path(settings).symlink_to(settings.home)
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return f"http://127.0.0.1:{PORT}"


def release_server(settings: Settings) -> bool:
    """Release this home's lease, and return True if that stopped the managed Ollama."""
    server, lease = _get_daemon(settings), _get_lease_path(settings)
    if not lease.is_symlink():
        return False
    with server.lock_control():
        lease.unlink(missing_ok=True)
        return not any(home.exists() for home in lease.parent.iterdir()) and stop_ollama(server)


def start_ollama(
    settings: Settings, server: Daemon, port: int, environment: Mapping[str, str]
) -> None:
    """Start Ollama on `port`, and wait until it listens. Requires `server.lock_control`."""
    stop_ollama(server)  # Model runners outlive a killed server.
    overrides = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    process_group = server.launch_process(
        [_find_executable(settings), "serve"], {**environment, **overrides}
    )
    (server.directory / "group").write_text(str(process_group))
    poll_until(lambda: _is_listening(port) or not server.is_running(), START_TIMEOUT)
    if not _is_listening(port):
        raise ModelError(
            f"Ollama did not start: {server.read_log_tail()}. "
            "Start it with `ollama serve`, or set OLLAMA_HOST."
        )


def stop_ollama(server: Daemon) -> bool:
    """Stop a server that `start_ollama` started, and return whether it was running."""
    if not server.is_running():
        return False
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(int((server.directory / "group").read_text()), signal_number)
        if poll_until(lambda: not server.is_running(), 10):
            break
    return True


def _parse_host(host: str) -> str:
    """Parse OLLAMA_HOST as Ollama does: without a scheme, the default port is 11434."""
    host = host.strip().strip("\"'")
    address = re.sub(r"^:(?=\d)", "127.0.0.1:", host)
    with suppress(ValueError, IndexError):  # yarl raises IndexError for "[]@".
        url = URL(address if "://" in address else f"ollama://{address}")
        if url.scheme == "ollama":
            url = url.with_scheme("http").with_port(url.port or PORT)
        if url.scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", url.raw_host or ""):
            return str(url).rstrip("/")
    raise InvalidInput("OLLAMA_HOST is malformed. Write it as HOST, HOST:PORT or a URL.")


def _find_executable(settings: Settings) -> Path:
    def get_specs() -> list[str]:
        build = "*" if sys.platform != "linux" else "cuda*" if has_cuda() else "cpu*"
        return [f"ollama >=0.24 {build}"]

    try:
        return Path(
            shutil.which("ollama") or ensure_installed(settings, "ollama", get_specs) / "ollama"
        )
    except SetupError as error:
        # Callers that can do without an embedder treat this like an Ollama that is down.
        raise ModelError(str(error)) from error


def _get_daemon(settings: Settings) -> Daemon:
    return Daemon(settings.cache / "ollama")


def _get_lease_path(settings: Settings) -> Path:
    name = hashlib.sha256(os.fsencode(settings.home)).hexdigest()[:16]
    return _get_daemon(settings).directory / "homes" / name


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(2)
        return client.connect_ex(("127.0.0.1", port)) == 0
