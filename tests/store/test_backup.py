import json
import random
import re
import stat
import zipfile
from unittest.mock import AsyncMock

import psycopg
import pytest

from memorist.core.errors import Conflict, InvalidInput, StorageError
from memorist.core.settings import load_settings, read_config
from memorist.memory.importers import import_file
from memorist.store import backup, migrate
from memorist.store.database import open_database
from memorist.store.postgres import embedded

MESSAGES = ["My cat is called Miso 🐈", "tabs\tand\nlines, a backslash \\ and\n\\.\nthen more"]


def dump_contents(url):
    """Return every row, sequence, constraint and trigger, except the checkpointer's."""
    with psycopg.connect(url, options="-c search_path=memorist,public,extensions") as conn:
        tables = conn.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = 'memorist' "
            "AND tablename NOT LIKE 'checkpoint%'"
        )
        queries = [f"SELECT t::text FROM {table} t" for (table,) in tables] + [
            "SELECT sequencename, last_value FROM pg_sequences",
            "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f'",
            "SELECT tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal",
        ]
        return {query: sorted(conn.execute(query)) for query in queries}


def rewrite_manifest(path, **changes):
    """Return a copy of the backup at `path` with `changes` applied to its manifest."""
    output_file = path.with_name("rewritten")
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(output_file, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name == "memorist.json":
                data = json.dumps(json.loads(data) | changes)
            target.writestr(name, data)
    return output_file


@pytest.fixture
def history_file(tmp_path):
    lines = [
        json.dumps({"conversation": "c", "role": "user", "content": text}) for text in MESSAGES
    ]
    (tmp_path / "history.jsonl").write_text("\n".join(lines))
    return tmp_path / "history.jsonl"


@pytest.fixture
async def backup_file(account, history_file, tmp_path):
    await import_file(account, history_file)
    await backup.create_backup(account.settings, tmp_path / "saved")
    return tmp_path / "saved"


def test_an_embedded_install_moves_to_an_external_postgres(
    cli, postgres, ollama, history_file, home, tmp_path, monkeypatch
):
    source, file = load_settings(), tmp_path / "my backup"
    try:
        cli("import", history_file, "--user", "alice")
        cli("import", history_file, "--user", "bob")
        source.config_file.write_text('preset = "small"\nollama_host = "box"\nthink = true\n')
        cli("backup", file)
        before = dump_contents(embedded.start_postgres(source))
    finally:
        embedded.stop_postgres(source)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    # As at a hosting provider: no superuser, and pgvector in a schema of its own.
    external = postgres.create()
    with psycopg.connect(external, autocommit=True) as conn:
        conn.execute(
            f"""CREATE ROLE tenant LOGIN; GRANT CREATE ON DATABASE {conn.info.dbname} TO tenant;
                CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO tenant;
                CREATE EXTENSION vector SCHEMA extensions; CREATE TABLE public.theirs AS SELECT 1"""
        )
    monkeypatch.setenv("MEMORIST_DATABASE_URL", external.replace("memorist@", "tenant@"))
    monkeypatch.setenv("MEMORIST_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text("think = false  # mine\n")
    cli("restore", file)
    assert dump_contents(external) == before
    assert read_config(tmp_path / "config.toml") == {"think": False, "preset": "small"}
    cli("import", history_file, "--user", "carol")
    with psycopg.connect(external) as conn:
        assert conn.execute("TABLE public.theirs").fetchall() == [(1,)]


async def test_replacing_data_needs_confirmation(backup_file, database, sql, cli):
    original = dump_contents(database)
    sql("INSERT INTO users VALUES ('newcomer')")
    changed = dump_contents(database)
    assert "--yes" in cli("restore", backup_file, ok=False).stderr
    assert dump_contents(database) == changed
    cli("restore", backup_file, "--yes")
    assert dump_contents(database) == original


async def test_an_edited_agent_counts_as_data(settings, sql, tmp_path):
    await backup.create_backup(settings, tmp_path / "empty")
    sql("UPDATE agents SET system_prompt = 'Mine.' WHERE name = 'assistant'")
    with pytest.raises(Conflict):
        await backup.restore_backup(settings, tmp_path / "empty")


async def test_overwriting_a_file_needs_confirmation(backup_file, cli, tmp_path):
    before = backup_file.read_bytes()
    assert "--yes" in cli("backup", backup_file, ok=False).stderr
    assert backup_file.read_bytes() == before
    assert re.search(
        "Name a file in a (folder|directory)", cli("backup", tmp_path, "--yes", ok=False).stderr
    )


async def test_a_corrupt_file_changes_nothing(backup_file, settings, database, sql, tmp_path):
    sql("INSERT INTO users VALUES ('newcomer')")
    before, original_bytes, generator = (
        dump_contents(database),
        backup_file.read_bytes(),
        random.Random(1),
    )
    corrupt_files = [
        b"",
        b"PGDMP not ours",
        original_bytes[:-30],
        original_bytes[: len(original_bytes) // 2],
    ]
    with zipfile.ZipFile(backup_file) as archive:
        for member in archive.infolist():
            # Past the member's header, which is 30 bytes, its name and the zip64 sizes.
            offset = member.header_offset + 50 + len(member.filename)
            offset += generator.randrange(member.compress_size // 2)
            corrupt_files.append(
                original_bytes[:offset]
                + bytes([original_bytes[offset] ^ 0xFF])
                + original_bytes[offset + 1 :]
            )
    for changes in ({"tables": {}}, {"migrations": []}, {"settings": {"think": "perhaps"}}):
        corrupt_files.append(rewrite_manifest(backup_file, **changes).read_bytes())
    for content in corrupt_files:
        (tmp_path / "broken").write_bytes(content)
        with pytest.raises(InvalidInput, match="Nothing was changed"):
            await backup.restore_backup(settings, tmp_path / "broken", replace=True)
    with pytest.raises(InvalidInput, match="No such file"):
        await backup.restore_backup(settings, tmp_path / "absent")
    assert dump_contents(database) == before


async def test_a_backup_from_a_newer_release_is_refused(backup_file, settings):
    newer = rewrite_manifest(backup_file, migrations=[*migrate.MIGRATIONS, "9999_future.sql"])
    with pytest.raises(StorageError, match="newer Memorist"):
        await backup.restore_backup(settings, newer, replace=True)


async def test_a_backup_from_an_older_release_is_migrated(
    postgres, settings, sql, tmp_path, monkeypatch
):
    old = load_settings(postgres.create())
    with monkeypatch.context() as patch:
        for module in (migrate, backup):
            patch.setattr(module, "MIGRATIONS", migrate.MIGRATIONS[:1])
        patch.setattr(migrate, "disable_text_statistics", AsyncMock())  # A later migration's.
        async with (await open_database(old)).connection() as conn:
            await conn.execute("INSERT INTO users VALUES ('veteran')")
        await backup.create_backup(old, tmp_path / "old")
    await backup.restore_backup(settings, tmp_path / "old")
    assert sql("SELECT id FROM users") == [("veteran",)]
    assert sql("SELECT count(*) FROM migrations") == [(len(migrate.MIGRATIONS),)]


async def test_an_unknown_table_is_skipped(settings, sql, tmp_path, capsys):
    sql("INSERT INTO users VALUES ('alice'); CREATE TABLE memorist.scratch AS SELECT 1")
    await backup.create_backup(settings, tmp_path / "saved")
    await backup.restore_backup(settings, tmp_path / "saved", replace=True)
    assert sql("SELECT id FROM users") == [("alice",)]
    assert "scratch" in capsys.readouterr().err


async def test_a_role_that_does_not_own_the_data_gets_the_remedy(backup_file, database, sql):
    sql("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
    with pytest.raises(StorageError, match="role that owns"):
        await backup.restore_backup(
            load_settings(database.replace("memorist@", "reader@")), backup_file
        )
