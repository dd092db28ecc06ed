"""What release 0.1.0 stored opens whole."""

import hashlib
import json
import tomllib
from importlib import resources

import pytest

from memorist import Chat, Memory
from memorist.core.settings import load_settings
from tests.release.expected import FIXTURES, assert_contains, load_fixture
from tests.release.snapshots import read_user_data

EXPECTED = load_fixture("expected.json")
KEYS = load_fixture("keys.json")
MIGRATION_CHECKSUMS = {
    "0001_transcript": "835a5822d8ec07f5216d2e7b036140ecd89342cf3710a62f098a616a5d37daba",
    "0002_recall": "b20237cae9899e209eef9003696ef0810fff52720f35ce8a609b2dc9aa113f01",
    "0003_facts": "637639a19cb50b82167c22d5a72ca24943dcaead993770c60e5eb68afd858789",
    "0004_measurements": "4abeaf631365d4b2d657b70e809ad6e935a581e58a52d0c5c158207406d65cb1",
    "0005_imports": "7c4d4a2d6aafd6921b2b41f9141a7850382d88b60581a76e3b1b8ede0f6630c0",
    "0006_keys": "fedca55dcfe9ddd9b544d37119466c08e8a4d9af55e2ed099ae225d6232d7f73",
    "0007_resent": "4e8fbf7fa3d4a350f37b4f8e7f119faed2679d9c8d779ce2bf217a77432c31b2",
}
# An import assigns new ids. The profile's `sources` are fact ids.
ID_KEYS = ("id", "conversation_id", "message_id", "message_ids", "fact_id", "sources")


@pytest.fixture(params=["release_database", "restored_backup"])
def installation(request, monkeypatch):
    # One conversation is due, and background upkeep would change its summary during the test.
    monkeypatch.setenv("MEMORIST_UPKEEP_IDLE", str(10**9))
    request.getfixturevalue(request.param)


@pytest.fixture(params=["release_database", "restored_backup", "imported_export"])
def stored_memory(request):
    request.getfixturevalue(request.param)
    return Memory("ines")


@pytest.mark.parametrize(("name", "checksum"), MIGRATION_CHECKSUMS.items())
def test_a_released_migration_is_unchanged(name, checksum):
    migration = resources.files("memorist.store.migrations") / f"{name}.sql"
    assert hashlib.sha256(migration.read_bytes()).hexdigest() == checksum


def test_the_config_file_loads(release_environment):
    settings = load_settings()
    assert (settings.preset, settings.model, settings.embed_model) == ("small", "chat", "embed")
    assert (str(settings.timezone), settings.upkeep_idle) == ("Europe/Lisbon", 86400)


def test_a_backup_restores_its_settings(settings, home, cli):
    cli("restore", FIXTURES / "memorist.backup", "--yes")
    expected = tomllib.loads((FIXTURES / "config.toml").read_text())
    assert_contains(tomllib.loads((home / "config.toml").read_text()), expected)


def test_the_http_api_returns_all_data_of_an_installation(installation, start_server, ollama):
    server = start_server()
    ines, omar = server.client(KEYS["ines"]), server.client(KEYS["omar's phone"])
    assert_contains(read_user_data(ines), EXPECTED["ines"])
    assert_contains(read_user_data(omar), EXPECTED["omar"])
    assert_contains(ines.get("/api/agents").json(), EXPECTED["agents"])
    assert ines.get("/api/admin/users").status_code == 200
    assert server.client(KEYS["omar"]).get("/api/admin/users").status_code == 403

    # An OpenAI client continues its conversation, and starts no second one.
    texts = ["Name a moon of Saturn.", "Titan.", "Another one?", "Rhea.", "A third?"]
    roles = ["user", "assistant", "user", "assistant", "user"]
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    ollama.script("Mimas.")
    body = {"model": "assistant", "messages": messages}
    omar.post("/v1/chat/completions", json=body).raise_for_status()
    transcripts = read_user_data(omar)["transcripts"]
    assert transcripts.keys() == EXPECTED["omar"]["transcripts"].keys()
    contents = [[item["content"] for item in page["messages"]] for page in transcripts.values()]
    assert [*texts, "Mimas."] in contents


def test_the_http_api_returns_all_data_of_an_export(imported_export, start_server, cli):
    client = start_server().client(cli("users", "add", "ines").stdout.strip())
    assert_contains(read_user_data(client), EXPECTED["ines"], ignored_keys=ID_KEYS)


async def test_python_reads_the_memory_and_tombstones_hold(stored_memory, tmp_path):
    memory = stored_memory
    facts = await memory.facts(history=True)
    assert {fact.origin for fact in facts} == {"extracted", "remembered", "entered"}
    current = " ".join(fact.text for fact in await memory.facts())
    assert all(value in current for value in ("Tartu", "Vantor", "9032", "walnuts"))
    ended = " ".join(fact.text for fact in facts if fact.until)
    assert all(value in ended for value in ("Porto", "Halden", "4711", "jazz"))
    assert await memory.profile() == {"name": "Ines", "drink": "tea"}
    assert "m1" in [hit.source_id for hit in await memory.search("ferry leaves", limit=3)]
    assert any("Hydra" in quote.text for quote in await Chat("recall", "ines").why())

    assert (await memory.import_file(FIXTURES / "history.jsonl")).messages == 0
    assert (await memory.import_file(FIXTURES / "export.jsonl")).messages == 0
    await memory.export(tmp_path / "export.jsonl")
    exported = (tmp_path / "export.jsonl").read_text(encoding="utf-8")
    assert "The abandoned branch says STAM." in exported
    assert not any(word in exported for word in ("zanzibar", "quokka", "marzipan", "tandem"))


async def test_the_keyword_index_is_converted(release_database, ollama, sql):
    [(message_id,)] = sql("SELECT max(message_id) FROM keywords")
    query = "UPDATE keywords SET terms = 'a1fboat a1fpier:1C a1f港:1B' WHERE message_id = %s"
    sql(query, [message_id])
    ollama.embed_status = 500
    assert (await Memory("ines").search("ferries", limit=1))[0].source_id == "m1"
    [(terms,)] = sql("SELECT terms FROM passages WHERE message_id = %s", [message_id])
    assert terms == "boat pier:2 港:3"


async def test_each_ended_fact_is_linked_to_the_statement_that_ended_it(stored_memory, sql):
    await stored_memory.facts()
    query = "SELECT s.value, e.value FROM statements s JOIN statements e ON e.id = s.ended_by"
    expected = {"Halden": "Vantor", "Porto": "Tartu", "4711": "9032", "jazz": "jazz"}
    assert dict(sql(query)) == expected


def test_the_command_line_reads_the_database(release_database, cli):
    weights = json.loads(cli("weight", "list", "--user", "ines", "--json").stdout)
    expected = [("2026-05-20", 77), ("2026-06-01", 76.2), ("2026-06-10", 75.5)]
    assert [(row["date"], round(row["kg"], 1)) for row in weights] == expected
    assert "Answer in rhyme." in cli("agents", "show", "poet").stdout
    assert "Try Lepelblad." in cli("conversations", "trip", "--user", "ines").stdout


async def test_a_conversation_continues_from_its_checkpoint(release_database, ollama, sql):
    # Only the checkpoint keeps the original text, so a rebuilt window would fail the test.
    sql("UPDATE messages SET content = 'Overwritten.' WHERE content = 'Try Ghent.'")
    chat = Chat("trip", "ines", recall="off")
    assert await chat.invoke("And a hotel there?") == "Noted."
    assert "Try Ghent." in ollama.prompt()
    assert "Try Lepelblad." in ollama.prompt()
    assert "STAM" not in ollama.prompt()
    assert len(await chat.history()) == 6


async def test_a_restored_conversation_continues_with_its_agent(restored_backup, ollama):
    await Chat("verse", "ines", recall="off").invoke("Another line, please.")
    assert "Answer in rhyme." in ollama.prompt()
    assert "Rain on the pane." in ollama.prompt()


@pytest.mark.parametrize(("answer", "is_retained"), [("yes", False), ("no", True)])
async def test_a_pending_forget_question_resumes(release_database, answer, is_retained):
    chat = Chat("intro", "omar")
    assert "5566" in await chat.question()
    await chat.invoke(answer)
    assert await chat.question() is None
    assert any("5566" in message.content for message in await chat.history()) == is_retained
