"""After a forget or an erase, no statistic and no file holds the text."""

import asyncio
import random
import subprocess
import sys

import psycopg
import pytest
from langgraph.types import interrupt

from memorist import Agent, Chat, Memory
from memorist.core.attachments import Attachment
from memorist.core.errors import ModelError
from memorist.core.settings import load_settings
from memorist.core.transfers import create_transfer_directory
from memorist.memory.health import run_checks
from memorist.store.migrate import MIGRATIONS, apply_migrations, migrate_schema
from memorist.store.postgres import embedded, purge
from tests.support.scripted_ollama import ScriptedResponse

SECRET = "vq58213k"
_KILLED_UPLOAD = """
import os, signal, sys
from memorist.core.settings import load_settings
from memorist.core.transfers import create_transfer_directory
with create_transfer_directory(load_settings(), sys.argv[1]) as directory:
    (directory / "upload").write_text(sys.argv[2])
    os.kill(os.getpid(), signal.SIGKILL)
"""


def find_files(directory, text):
    files = (path for path in directory.rglob("*") if path.is_file())
    return [
        str(path.relative_to(directory)) for path in files if text.encode() in path.read_bytes()
    ]


def abandon_upload(user_id, text):
    subprocess.run([sys.executable, "-c", _KILLED_UPLOAD, user_id, text], check=False)


@pytest.fixture
def embedded_settings(ollama):
    settings = load_settings()
    yield settings
    embedded.stop_postgres(settings)


def open_safe(code: str) -> str:
    return interrupt({"code": code})


async def store_everywhere(user_id, secret, ollama):
    """Put `secret` in each table, in TOAST, a paused and a failed turn, and an upload."""
    memory = Memory(user_id)
    noise = random.Random(0).randbytes(4000).hex()
    await memory.add([{"content": f"My safe code is {secret}. {text}"} for text in ("", noise)])
    await memory.add_fact(f"My safe code is {secret}")
    chat = Chat(f"about-{secret}", user_id)
    ollama.script(ScriptedResponse(f"Noted {secret}.", thinking=secret))
    await chat.invoke("Read this", attachments=[Attachment("note.txt", f"Code: {secret}")])
    ollama.script(ScriptedResponse(calls=[("open_safe", {"code": secret})]))
    await Chat("paused", user_id, Agent(tools=[open_safe])).invoke("Open it")
    ollama.script(ScriptedResponse(status=500))
    with pytest.raises(ModelError):
        await Chat("failed", user_id).invoke(f"Is it {secret}?")
    abandon_upload(user_id, secret)
    async with (await memory.get_account()).db.connection() as conn:
        await conn.execute(
            "UPDATE conversations SET title = %s WHERE user_id = %s", [secret, user_id]
        )
        await conn.execute("ANALYZE")
        # This recycles the segment that holds the secret.
        await conn.execute("SELECT pg_switch_wal()")
        await conn.execute("CHECKPOINT")
    return memory


async def test_no_file_in_the_home_directory_holds_it_after_a_forget_or_an_erase(
    embedded_settings, home, ollama, cli, monkeypatch
):
    settings = embedded_settings
    alice = await store_everywhere("alice", SECRET, ollama)
    other = await store_everywhere("ottoline", "zx90417w", ollama)
    await alice.add("I like rhubarb")
    await alice.forget("safe code")
    assert any("pg_wal" in name for name in find_files(home, SECRET))
    assert "is pending since" in (await run_checks(settings))[-1].detail

    assert await asyncio.to_thread(purge.run_pending_purge, settings)
    assert find_files(home, SECRET) == []
    assert (await run_checks(settings))[-1].detail == "no purge is pending"
    assert (await alice.search("rhubarb"))[0].text == "I like rhubarb"
    assert find_files(home, "zx90417w") and find_files(home, "ottoline")

    await other.erase()
    assert "Purged" in cli("db", "stop").stderr
    assert find_files(home, "zx90417w") == find_files(home, "ottoline") == []
    assert find_files(home, "rhubarb")


async def test_the_background_process_purges_without_a_command(
    embedded_settings, home, monkeypatch
):
    monkeypatch.setattr(purge, "DELAY_SECONDS", 0)
    monkeypatch.setattr(purge, "start_pending_purge", lambda settings: None)
    await Memory("alice").add(f"My safe code is {SECRET}")
    await Memory("alice").forget("safe code")
    await asyncio.to_thread(purge.run_background_purge, embedded_settings)
    assert find_files(home, SECRET) == []


async def test_an_upgrade_drops_the_collected_statistics(postgres):
    url = postgres.create()
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as conn:
        await conn.execute("CREATE EXTENSION vector; CREATE SCHEMA memorist")
        await conn.execute("SET search_path = memorist, public")
        await apply_migrations(conn, MIGRATIONS[:7])
        await conn.execute(
            f"""INSERT INTO users VALUES ('alice');
                INSERT INTO conversations (id, user_id, session_id, agent)
                VALUES (gen_random_uuid(), 'alice', '{SECRET}1', 'a'),
                       (gen_random_uuid(), 'alice', '{SECRET}2', 'a');
                INSERT INTO messages (conversation_id, at, position, user_id, role, name, content)
                SELECT id, now(), 1, 'alice', 'user', '{SECRET}', '' FROM conversations;
                INSERT INTO keywords SELECT id, at, conversation_id, 1, 0, 0, 0, user_id, name,
                                            '{SECRET}' FROM messages;
                INSERT INTO statements (user_id, origin, said_at, since, text, quote, topic, value,
                                        denied)
                SELECT user_id, 'entered', at, at, name, name, name, name, false FROM messages;
                ANALYZE"""
        )
        query = f"SELECT FROM pg_stats s WHERE s::text LIKE '%{SECRET}%'"
        assert (await conn.execute(query)).rowcount >= 8
        await migrate_schema(conn)
        assert (await conn.execute(query)).rowcount == 0
        await conn.execute("ANALYZE")
        assert (await conn.execute(query)).rowcount == 0
    postgres.drop(url)


async def test_no_statistic_holds_any_text(settings, ollama, sql):
    for user_id in "alice", "bob":
        await store_everywhere(user_id, SECRET, ollama)
    pattern = f"{SECRET}|{SECRET.encode().hex()}"
    assert sql("SELECT tablename, attname FROM pg_stats s WHERE s::text ~ %s", [pattern]) == []


async def test_an_erase_deletes_only_that_users_running_upload(settings):
    with (
        create_transfer_directory(settings, "alice") as erased,
        create_transfer_directory(settings, "bob") as kept,
    ):
        await Memory("alice").erase()
        assert (erased.exists(), kept.exists()) == (False, True)
