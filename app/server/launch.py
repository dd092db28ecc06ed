"""Starts the server: binds the port, checks the models, creates an admin and sets up logging."""

import asyncio
import errno
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import uvicorn
from fastapi import FastAPI

from memorist.core.errors import Conflict, MemoristError, SetupError
from memorist.core.progress import print_notice
from memorist.core.settings import Settings, get_login_name
from memorist.memory import access
from memorist.models.presets import resolve_model_name
from memorist.server.app import create_app
from memorist.server.problems import format_redacted_traceback, logger
from memorist.store.database import open_database

_SHUTDOWN_TIMEOUT_SECONDS = 5
_BACKLOG = 2048
_ALLOCATIONS_PER_COLLECTION = 20_000
"""More than a request makes, so that the objects of running requests are rarely traversed."""
_THREAD_SWITCH_SECONDS = 0.0001


def run_server(
    settings: Settings,
    host: str,
    port: int,
    app_factory: Callable[[Settings], FastAPI] = create_app,
) -> None:
    """Serve the app that `app_factory` returns, until interrupted."""
    # Uvicorn re-raises the signal after it stops. The default action would skip the exit handler
    # that starts a worker to finish upkeep.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    async def prepare_and_serve(app: FastAPI) -> None:
        await prepare_server(settings, get_socket_url(listener))
        start_listening(listener)
        await serve_app(app, [listener])

    with bind_socket(host, port) as listener, suppress(KeyboardInterrupt):
        run_on_server_loop(prepare_and_serve(app_factory(settings)))


def run_on_server_loop(coroutine: Coroutine[None, None, None]) -> None:
    """Like `asyncio.run`, but on uvloop where it is installed."""
    with asyncio.Runner(
        loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()
    ) as runner:
        runner.run(coroutine)


def bind_socket(host: str, port: int) -> socket.socket:
    """Bind `port` without listening, so that a conflict is reported before the slow setup."""
    try:
        family, socket_type, protocol, _, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        )
        listener = socket.socket(family, socket_type, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Choose another with --port.") from None
        raise SetupError(
            f"Can't listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    return listener


def get_socket_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def prepare_server(settings: Settings, url: str) -> None:
    """Set up the database and the models and, if nobody is an admin, print a sign-in link."""
    db = await open_database(settings)
    try:
        await resolve_model_name(settings, "chat")
        await resolve_model_name(settings, "embed")
    except MemoristError as error:
        print_notice(f"{error} The server starts anyway, and tries again when someone chats.")
    try:
        new_key = await access.ensure_admin(db, get_login_name())
    except Conflict as error:
        return print_notice(str(error))
    if new_key:
        # A browser never sends the fragment, so the key reaches no server's or proxy's log.
        print(
            f"Sign in as {new_key.user} (this link is shown once): {url}/#key={new_key.key}",
            flush=True,
        )
    return None


def configure_logging() -> None:
    """Log each request by its route, and the libraries' warnings, on stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logger.setLevel(logging.INFO)


class RedactingFormatter(logging.Formatter):
    """Omits the text of exceptions, which may quote a message."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        # Below its first line, asyncio's report repeats the exception.
        return line.partition("\n")[0] if record.exc_info else line

    def formatException(self, ei: Any) -> str:
        return format_redacted_traceback(ei[1]) if ei[1] else ""


def start_listening(listener: socket.socket) -> None:
    listener.listen(_BACKLOG)
    if not ip_address(listener.getsockname()[0]).is_loopback:
        print_notice("Other machines can connect, without encryption. Put an HTTPS proxy in front.")
    url = get_socket_url(listener)
    print_notice(f"Memorist is at {url}, and its API at {url}/docs. Ctrl-C stops it.")


async def serve_app(app: FastAPI, listeners: list[socket.socket]) -> None:
    config = uvicorn.Config(
        app,
        http="h11",  # It bounds the size of headers.
        ws="none",
        backlog=_BACKLOG,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    configure_logging()
    # Otherwise each full collection would traverse all imported objects, and stall requests.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # Beside a CPU-bound thread, such as a forget's scan, each system call waits this long.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    await uvicorn.Server(config).serve(listeners)
