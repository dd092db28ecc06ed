"""A real `memorist serve` on the test's database and scripted Ollama."""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time

import httpx
import pytest
import uvicorn

from memorist.core.settings import load_settings
from memorist.memory import access
from memorist.server.app import create_app
from memorist.server.launch import bind_socket, get_socket_url
from memorist.store.database import open_database


class Server:
    """The app on uvicorn, in a thread with its own event loop. It reads the environment."""

    def __init__(self):
        self.settings = load_settings()
        self.app = create_app(self.settings)
        self._clients = []
        listener = bind_socket("127.0.0.1", 0)
        listener.listen(512)
        self.url = get_socket_url(listener)
        config = uvicorn.Config(
            self.app, http="h11", ws="none", log_config=None, access_log=False, lifespan="on"
        )
        config.timeout_graceful_shutdown = 2
        self._server = uvicorn.Server(config)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_server, args=[listener], daemon=True)
        self._thread.start()

    def key(self, name, admin=False):
        """Add a user, and return their key."""

        async def add_user():
            return await access.add_user(await open_database(self.settings), name, admin=admin)

        return asyncio.run_coroutine_threadsafe(add_user(), self._loop).result(30).key

    def user(self, name, admin=False):
        """Add a user, and return an httpx client that sends their key."""
        return self.client(self.key(name, admin))

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Without `verify`, each client would load the system's certificates.
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        self._clients.append(client)
        return client

    def stop(self):
        for client in self._clients:
            client.close()
        self._server.should_exit = True
        self._thread.join(30)

    def _run_server(self, listener):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve([listener]))


class ServerProcess:
    """`memorist serve` in a subprocess. `output` is its stdout and stderr."""

    def __init__(self, log, *args):
        self._log = log
        with log.open("w") as file:
            command = [sys.executable, "-m", "memorist", "serve", "--port", "0", *args]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        while not (match := re.search(r"Memorist is at (\S+),", self.output)):
            assert self.process.poll() is None, self.output
            time.sleep(0.05)
        self.url = match[1]

    @property
    def output(self):
        return self._log.read_text()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


@pytest.fixture
def start_server(settings):
    """Starts a `Server`. Set limits in the environment first."""
    servers = []
    yield lambda: servers.append(Server()) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def server(start_server):
    return start_server()


def parse_sse_events(response):
    """Yield the (name, data) pair of each server-sent event as it arrives."""
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))
