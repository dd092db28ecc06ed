"""Starts the benchmark's child processes: commands, the API server and model servers."""

import asyncio
import os
import re
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from memorist.core.errors import MemoristError
from memorist.core.loops import run_shielded
from memorist.core.settings import Settings
from memorist.core.text import to_single_line

MEMORIST_COMMAND = (sys.executable, "-m", "memorist")

_INHERITED_SETTINGS = ("home", "cache", "database_url", "database_folder", "model", "embed_model")
_START_TIMEOUT = 120
_REQUEST_TIMEOUT = 900


@dataclass(frozen=True, slots=True)
class ServerProcess:
    http: httpx.AsyncClient
    pid: int
    name = "memorist-bench-server"
    """The Postgres `application_name` of its connections."""

    @property
    def url(self) -> str:
        return str(self.http.base_url)

    async def get_resident_bytes(self) -> int:
        return 1024 * int(await run_command("ps", "-o", "rss=", "-p", str(self.pid)))


def build_environment(settings: Settings) -> dict[str, str]:
    """Return a child's environment, with `settings` in place of all `MEMORIST_` variables."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("MEMORIST_")}
    fields = {name: getattr(settings, name) for name in _INHERITED_SETTINGS}
    overrides = {f"MEMORIST_{name.upper()}": str(value) for name, value in fields.items() if value}
    return inherited | overrides | {"OLLAMA_HOST": str(settings.ollama_host)}


async def run_command(*command: str, env: dict[str, str] | None = None) -> str:
    """Run `command` and return its stdout, or raise `MemoristError` if it fails."""
    async with _spawn_process(*command, env=env, stdout=PIPE, stderr=PIPE) as process:
        stdout, stderr = await process.communicate()
    if process.returncode:
        reason = to_single_line(stderr.decode()[-300:])
        raise MemoristError(f"{' '.join(command)} failed: {reason}")
    return stdout.decode()


@asynccontextmanager
async def start_model_server(*upstream_url: str) -> AsyncIterator[str]:
    """Yield the URL of a mock Ollama, or of a timing proxy if `upstream_url` is given."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        command = (
            sys.executable,
            "-m",
            f"{__package__}.model_server",
            str(descriptor),
            *upstream_url,
        )
        async with _spawn_process(*command, pass_fds=[descriptor]), create_http_client(url) as http:
            await http.get("/api/tags", timeout=_START_TIMEOUT)
            yield url


@asynccontextmanager
async def start_server(settings: Settings, *arguments: str) -> AsyncIterator[ServerProcess]:
    """Run `memorist serve` on a free port until exit."""
    log_path = settings.home / "serve.log"
    with log_path.open("wb") as file:
        env = build_environment(settings) | {"PGAPPNAME": ServerProcess.name}
        options = {"env": env, "stdout": DEVNULL, "stderr": file}
        command = (*MEMORIST_COMMAND, "serve", "--port", "0", *arguments)
        async with (
            _spawn_process(*command, **options) as process,
            create_http_client(await _wait_for_url(process, log_path)) as http,
        ):
            await http.get("/api/health")
            yield ServerProcess(http, process.pid)


def create_http_client(url: str) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=url, timeout=_REQUEST_TIMEOUT, trust_env=False, verify=False)


async def _wait_for_url(process: Process, log_path: Path) -> str:
    for _ in range(_START_TIMEOUT * 10):
        if match := re.search(r"is at (http://[\d.]+:\d+),", log_path.read_text()):
            return match[1]
        if process.returncode is not None:
            break
        await asyncio.sleep(0.1)
    raise MemoristError(f"The server did not start: {to_single_line(log_path.read_text()[-300:])}")


@asynccontextmanager
async def _spawn_process(*command: str, **options: Any) -> AsyncIterator[Process]:
    process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, **options)
    try:
        yield process
    finally:
        # On SIGTERM, a server would leave a detached upkeep worker running.
        with suppress(ProcessLookupError):
            process.kill()
        await run_shielded(process.wait())
