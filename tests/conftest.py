"""Each test gets a home directory, a database on one real Postgres, and a scripted Ollama."""

import asyncio
import gc
import os
import re
import subprocess
import uuid

import psycopg
import pytest
from hypothesis import settings as hypothesis
from psycopg.conninfo import conninfo_to_dict

from memorist.core.settings import load_settings
from memorist.memory.account import open_account
from memorist.store.migrate import migrate_schema
from memorist.store.postgres import embedded
from tests.support.forking import run_python
from tests.support.real_ollama import real_ollama  # noqa: F401
from tests.support.scripted_ollama import ScriptedOllama

hypothesis.register_profile("quick", derandomize=True, max_examples=100, deadline=None)
hypothesis.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection traverses all imported objects.


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_setting = name.startswith(("MEMORIST_", "OLLAMA_HOST", "LANGSMITH_", "LANGCHAIN_"))
            if is_setting and name != "MEMORIST_CACHE":
                patch.delenv(name)
        # Otherwise each of the hundreds of subprocesses compiles the package again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORIST_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MEMORIST_TIMEZONE", "UTC")
    return tmp_path / "home"


class Postgres:
    def __init__(self, settings):
        self.settings = settings
        self.url = embedded.start_postgres(settings)
        # Each test creates and drops a database. The fault tests have servers of their own.
        self._execute_statement("ALTER SYSTEM SET fsync = off")
        self._execute_statement("SELECT pg_reload_conf()")
        self.template = self.create()

        # Without a pool, whose last connection could stay open and block CREATE DATABASE.
        async def migrate_template():
            async with await psycopg.AsyncConnection.connect(
                self.template, autocommit=True
            ) as conn:
                await migrate_schema(conn)

        asyncio.run(migrate_template())

    def create(self, template=None):
        """Return the URL of a new database, which is empty or a copy of `template`."""
        name = f"test_{uuid.uuid4().hex}"
        source = conninfo_to_dict(template)["dbname"] if template else "template1"
        self._execute_statement(f"CREATE DATABASE {name} TEMPLATE {source}")
        return embedded.replace_database_name(self.url, name)

    def drop(self, url):
        self._execute_statement(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def _execute_statement(self, statement):
        with psycopg.connect(self.url, autocommit=True) as conn:
            conn.execute(statement)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory, clean_environment):
    server = Postgres(load_settings(home=tmp_path_factory.mktemp("server")))
    yield server
    embedded.stop_postgres(server.settings)


@pytest.fixture
def database(postgres, monkeypatch):
    """The URL of a migrated, empty database, also set as MEMORIST_DATABASE_URL."""
    url = postgres.create(postgres.template)
    monkeypatch.setenv("MEMORIST_DATABASE_URL", url)
    yield url
    postgres.drop(url)


@pytest.fixture
def ollama(monkeypatch):
    scripted = ScriptedOllama()
    monkeypatch.setenv("OLLAMA_HOST", scripted.url)
    monkeypatch.setenv("MEMORIST_MODEL", "chat")
    monkeypatch.setenv("MEMORIST_EMBED_MODEL", "embed")
    yield scripted
    scripted.stop()


@pytest.fixture
def settings(database, ollama):
    return load_settings()


@pytest.fixture
async def account(settings):
    return await open_account("alice", settings)


@pytest.fixture
def sql(database):
    """Runs a statement on the test's database, and returns its rows."""

    def execute_statement(statement, params=None):
        options = "-c search_path=memorist,public"
        with psycopg.connect(database, autocommit=True, options=options) as conn:
            cursor = conn.execute(statement, params)
            return cursor.fetchall() if cursor.description is not None else []

    return execute_statement


@pytest.fixture
def cli():
    """Runs `memorist` in a subprocess, and asserts that it succeeds or, with `ok=False`, fails."""

    def run_command(*args, stdin="", ok=True):
        result = run_python("-m", "memorist", *map(str, args), stdin=stdin)
        assert (result.returncode == 0) == ok, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run_command


@pytest.fixture
def dump(postgres, database):
    """Returns `pg_dump`'s output in lower case, with binary columns decoded."""

    def dump_database():
        command = [embedded.find_executable(postgres.settings, "pg_dump"), database]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        blobs = re.findall(r"\\x((?:[0-9a-f]{2})+)", text)
        return (text + "".join(bytes.fromhex(blob).decode("latin-1") for blob in blobs)).lower()

    return dump_database
