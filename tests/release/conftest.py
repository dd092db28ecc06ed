"""Installations that hold what release 0.1.0 stored."""

import shutil

import psycopg
import pytest

from tests.release.expected import FIXTURES
from tests.release.snapshots import EMBEDDING_DIMENSIONS
from tests.support.server import start_server  # noqa: F401


@pytest.fixture
def release_environment(settings, ollama, home, monkeypatch):
    """The release's config.toml and embedder, with an empty database."""
    ollama.models["embed"]["dimensions"] = EMBEDDING_DIMENSIONS
    for name in ("MEMORIST_TIMEZONE", "MEMORIST_MODEL", "MEMORIST_EMBED_MODEL"):
        monkeypatch.delenv(name)
    home.mkdir(exist_ok=True)
    shutil.copy(FIXTURES / "config.toml", home)


@pytest.fixture
def release_database(release_environment, database):
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("DROP SCHEMA memorist CASCADE")
        connection.execute((FIXTURES / "database.sql").read_bytes())


@pytest.fixture
def restored_backup(release_environment, cli):
    cli("restore", FIXTURES / "memorist.backup", "--yes")


@pytest.fixture
def imported_export(release_environment, cli):
    cli("import", FIXTURES / "export.jsonl", "--user", "ines")
