"""Real `langgraph dev`, Aegra and Redis processes, on one database and one scripted Ollama."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from langgraph_sdk import get_client

from memorist import Chat
from memorist.core.daemons import poll_until
from memorist.core.settings import load_settings
from memorist.memory import access
from memorist.store.database import open_database
from tests.support.scripted_ollama import ScriptedOllama

REPOSITORY = Path(__file__).parents[2]
SUMMARY = "The user chatted with the assistant about everyday things."

# Every server process loads this. It blocks and logs any connection to another host.
_SITE_CUSTOMIZE = """
import os, sys

def block_external_hosts(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "webbrowser.open":
        host = args[0]
    else:
        return
    if host not in (None, "127.0.0.1", "localhost", "::1", b"127.0.0.1", b"localhost"):
        with open(os.environ["EXTERNAL_LOG"], "a") as log:
            log.write(f"{event} {host}\\n")
        raise OSError("tests stay on this machine")

sys.addaudithook(block_external_hosts)
if broken := os.environ.get("BROKEN_MODULE"):
    sys.modules[broken] = None
"""


@dataclass
class User:
    name: str
    key: str


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def build_user_input(text):
    return {"messages": [{"role": "user", "content": text}]}


async def run_thread_turn(client, thread_id, text, **options):
    """Run one turn, and return the final state."""
    return await client.runs.wait(thread_id, "agent", input=build_user_input(text), **options)


async def create_thread_id(client, **options):
    return (await client.threads.create(**options))["thread_id"]


def get_reply_text(state):
    return state["messages"][-1]["content"]


async def get_transcript_texts(user, thread_id):
    return [message.content for message in await Chat(thread_id, user.name).history()]


async def read_server_copies(client, thread):
    """Everything that the server returns about the user's threads and `thread`'s runs."""
    threads, runs = await client.threads.search(), await client.runs.list(thread)
    return repr([threads, runs, await client.threads.get_history(thread)])


def read_files(directory):
    """The bytes of all files under `directory`."""
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


class Process:
    scheme = "http"

    def __init__(self, command, directory, environment):
        self.directory = directory
        self.port = find_free_port()
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self._log = Path(tempfile.mkstemp(".log", dir=directory.parent)[1])
        directory.mkdir(exist_ok=True)
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--port", str(self.port)],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log.read_text()

    def ready(self):
        assert poll_until(self._is_ready, 100), self.output
        return self

    def client(self, user=None, **headers):
        """The real SDK's client."""
        return get_client(url=self.url, api_key=user and user.key, headers=headers)

    def http(self, user=None):
        headers = {"Authorization": f"Bearer {user.key}"} if user else {}
        return httpx.AsyncClient(base_url=self.url, headers=headers, timeout=30, verify=False)

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, self.output
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/health", verify=False).is_success
        return False


class Redis(Process):
    scheme = "redis"

    def _is_ready(self):
        return "Ready to accept" in self.output


class ServerEnvironment:
    def __init__(self, database, directory):
        self.database, self.directory = database, directory
        self.ollama = ScriptedOllama()
        self.variables = {
            "MEMORIST_DATABASE_URL": database,
            "MEMORIST_HOME": str(directory / "home"),
            "MEMORIST_MODEL": "chat",
            "MEMORIST_EMBED_MODEL": "embed",
            "OLLAMA_HOST": self.ollama.url,
        }
        self._processes, self._shared = [], {}
        (directory / "watch").mkdir()
        (directory / "watch" / "sitecustomize.py").write_text(_SITE_CUSTOMIZE)
        (directory / "outside").touch()

    def reset_model(self):
        def build_response(request):
            return "Noted." if request.get("tools") else SUMMARY

        self.ollama.respond = build_response
        self.ollama.requests.clear()

    def read_external_connections(self):
        return (self.directory / "outside").read_text()

    async def add_user(self, name, admin=False):
        db = await open_database(load_settings())
        return User(name, (await access.add_user(db, name, admin=admin)).key)

    def shared(self, name, start):
        """A server that tests share. One that a test has stopped is started again."""
        return self.get_shared_servers({name: start})[0]

    def get_shared_servers(self, start_functions):
        """Several, started side by side."""
        for name, start in start_functions.items():
            if name not in self._shared or self._shared[name].process.poll() is not None:
                self._shared[name] = start()
        return [self._shared[name].ready() for name in start_functions]

    def start_langgraph_dev(self, **variables):
        """As in a clone. The links keep `.langgraph_api/` out of the real one."""
        clone = self.directory / "clone"
        if not clone.exists():
            clone.mkdir()
            for name in ("langgraph.json", "app", "graph"):
                (clone / name).symlink_to(REPOSITORY / name)
        command = ["langgraph_cli", "dev", "--no-browser", "--no-reload"]
        return self._start_python_module(
            command, clone, LANGGRAPH_CLI_NO_ANALYTICS="1", **variables
        )

    def studio(self, *args, **variables):
        command = ["memorist", "studio", "--no-browser", *args]
        return self._start_python_module(command, self.directory / "away", **variables)

    def graph_api(self, **variables):
        return self._start_python_module(
            ["memorist", "serve", "--graph-api"], self.directory / "away", **variables
        )

    def redis(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--save", ""]
        self._processes.append(Redis(command, self.directory / "redis", os.environ))
        return self._processes[-1]

    def close(self):
        for server in self._processes:
            server.kill()
        self.ollama.stop()

    def _start_python_module(self, module, directory, **variables):
        import_paths = [str(self.directory / "watch"), os.environ.get("PYTHONPATH")]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, import_paths)),
            "EXTERNAL_LOG": str(self.directory / "outside"),
            "LANGSMITH_ENDPOINT": self.ollama.url,
            "MEMORIST_MAX_BODY_BYTES": "100000",
            **variables,
        }
        self._processes.append(Process([sys.executable, "-m", *module], directory, environment))
        return self._processes[-1]


@contextmanager
def create_server_environment(postgres, tmp_path_factory):
    site = ServerEnvironment(postgres.create(postgres.template), tmp_path_factory.mktemp("site"))
    yield site
    site.close()
    postgres.drop(site.database)
