import json
from dataclasses import replace
from datetime import date

import pytest

from memorist import Chat, Memory
from memorist.core.errors import InvalidInput
from memorist.core.facts import Statement
from memorist.core.settings import load_settings
from memorist.memory import facts
from memorist.memory.account import open_account
from memorist.memory.export import export_user
from memorist.memory.facts.statements import insert_statements
from memorist.memory.importers import batches, import_file, import_messages
from memorist.memory.records import WEIGHT, measurements
from memorist.store import exports
from memorist.store.facts import mark_examined
from memorist.store.imports import ImportOrigin
from memorist.store.preferences import Preferences
from tests.support.histories import build_native_lines, write_lines

TRIP = build_native_lines(
    "My locker code is zebra", "Noted", "I work at Acme", "Nice", "My cat is Miso", "Cute"
)

# Each table of the schema is exported, with the columns that its record leaves out, or is not.
EXPORTED = {
    "conversations": (
        exports.ExportedConversation,
        "id user_id head length last_turn_at due_since retry_at "
        "upkeep_asked upkeep_failures upkeep_error receiving_agents",
    ),
    "messages": (exports.ExportedMessage, "user_id conversation_id"),
    "origins": (ImportOrigin, "message_id conversation_id"),
    "examined_messages": (exports.ExportedMessage, "message_id user_id"),
    "statements": (exports.ExportedStatement, "user_id embedder vector"),
    "measurements": (exports.ExportedMeasurement, "user_id"),
    "users": (Preferences, "id forgets generation removed_at"),
    "deleted_marks": (exports.Tombstone, "user_id"),
}
REBUILT_TABLES = {
    "passages",
    "passage_deletions",
    "summary_vectors",
    "embedder_scales",
    "model_checks",
}
OPERATOR_TABLES = {"migrations", "agents", "members", "api_keys", "end_users"}


@pytest.fixture
async def memory(account, sql, monkeypatch):
    """Alice's memory, with something of every kind in it."""
    monkeypatch.setattr(batches, "BATCH_ITEMS", 4)
    await import_messages(replace(account, user_id="bob"), build_native_lines("Bob's own", "Yes"))
    await import_messages(
        account, TRIP + build_native_lines("A slip", conversation="errata", times=True)
    )
    memory = Memory("alice")
    await memory.forget("slip")
    async with account.db.transaction() as conn:
        for message_id, topic in [(3, "other"), (5, "employer"), (7, "pet")]:
            text, now = TRIP[message_id - 3]["content"], account.now()
            statement = Statement("extracted", now, now.date(), text, text, topic, text.split()[-1])
            await insert_statements(conn, "alice", [replace(statement, message_id=message_id)])
            await mark_examined(conn, "alice", [message_id])
    town = await memory.add_fact("I live in Porto")
    await memory.correct_fact(town.id, "I live in Faro")
    await memory.forget(fact=(await memory.add_fact("I own a kayak")).id)
    await measurements.record(account, WEIGHT, 75.5, date(2026, 3, 1))
    chat = Chat("home", "alice", num_last_messages=3)
    await chat.invoke("Hello")
    first = chat.last_reply
    await chat.invoke("A wrong turn")
    await chat.rewind(first.id)
    await chat.invoke("A right turn")
    [(trip,)] = sql(
        """UPDATE conversations SET summary = 'A zebra code.', watermark = 6
           WHERE user_id = 'alice' AND session_id = 'trip' RETURNING id"""
    )
    recalled = [
        {"kind": kind, "id": str(key), "score": 0.5, "start": 0, "end": None}
        for kind, key in [("message", 7), ("summary", trip), ("fact", town.id + 1)]
    ]
    sql(
        "UPDATE messages SET details = details || %s WHERE id = %s",
        [json.dumps({"recalled": recalled}), chat.last_reply.id],
    )
    return memory


@pytest.fixture
async def export_path(memory, tmp_path):
    await memory.export(tmp_path / "alice.jsonl")
    return tmp_path / "alice.jsonl"


async def export_to_text(account, tmp_path):
    await export_user(account, tmp_path / "again.jsonl")
    return (tmp_path / "again.jsonl").read_text()


def test_export_knows_every_table_and_column(sql):
    schema = sql(
        """SELECT table_name::text, array_agg(column_name::text) FROM information_schema.columns
           WHERE table_schema = 'memorist' GROUP BY 1"""
    )
    for table, columns in schema:
        if table not in REBUILT_TABLES | OPERATOR_TABLES:
            assert table in EXPORTED, f"Export {table}, or list it here as rebuilt."
            record, omitted_columns = EXPORTED[table]
            assert set(columns) - set(exports.get_column_names(record)) == set(
                omitted_columns.split()
            )


async def test_an_export_round_trips_through_an_empty_database(
    memory, export_path, postgres, tmp_path
):
    url = postgres.create(postgres.template)
    account = await open_account("ana", load_settings(url))
    report = await import_file(account, export_path)
    assert await export_to_text(account, tmp_path) == export_path.read_text()
    assert (report.messages, report.facts, report.measurements) == (12, 5, 1)
    restored = Memory("ana", storage=url)
    assert await restored.profile() == await memory.profile() != {}
    assert (await restored.search("cat Miso"))[0].text == "My cat is Miso"
    assert "A wrong turn" not in [hit.text for hit in await restored.search("wrong turn")]
    again = await import_messages(
        account, TRIP + build_native_lines("A slip", conversation="errata", times=True)
    )
    assert again.messages == 0
    assert "Bob" not in export_path.read_text()
    assert export_path.stat().st_mode & 0o777 == 0o600


async def test_restoring_into_the_same_database_remaps_every_id(account, export_path, tmp_path):
    ana = replace(account, user_id="ana")
    await import_file(ana, export_path)
    again = await import_file(ana, export_path)
    assert (again.messages, again.facts, again.measurements) == (0, 0, 0)
    assert (
        await export_to_text(ana, tmp_path)
        == await export_to_text(account, tmp_path)
        == export_path.read_text()
    )
    await Memory("alice").erase()
    quotes = " ".join(quote.text for quote in await Chat("home", "ana").why())
    assert all(words in quotes for words in ("Miso", "A zebra code.", "Faro"))


async def test_an_older_export_brings_nothing_forgotten_back(
    account, memory, export_path, tmp_path
):
    await memory.forget("zebra")
    await memory.forget("Faro")
    [acme] = [fact for fact in await memory.facts() if "Acme" in fact.text]
    async with account.db.transaction() as conn:
        await facts.delete_facts(conn, "alice", [acme.id])
    await memory.forget(conversation="home")
    await measurements.delete_measurement(account, WEIGHT, date(2026, 3, 1))
    before = await export_to_text(account, tmp_path)
    assert not any(word in before for word in ("zebra", "Faro", "right turn", "75.5"))
    await import_file(account, export_path)
    assert await export_to_text(account, tmp_path) == before

    # What was forgotten travels with the newer export.
    ana = replace(account, user_id="ana")
    await import_file(ana, tmp_path / "again.jsonl")
    await import_file(ana, export_path)
    assert await export_to_text(ana, tmp_path) == before


async def test_a_newer_export_appends_to_a_continued_conversation(account, memory, export_path):
    ana = replace(account, user_id="ana")
    await import_file(ana, export_path)
    await Chat("home", "ana").invoke("Said here")
    await Chat("home", "alice").invoke("Said there")
    await memory.export(export_path)
    assert [(await import_file(ana, export_path)).messages for _ in range(2)] == [2, 0]
    user_texts = [message.content for message in await Chat("home", "ana").history()][::2]
    assert user_texts == ["Hello", "A right turn", "Said here", "Said there"]


async def test_a_damaged_export_restores_nothing(account, export_path, sql):
    lines = [json.loads(line) for line in export_path.read_text().splitlines()]

    def modify_records(kind, **change):
        return [line | change if line.get("kind") == kind else line for line in lines]

    deep = json.loads('{"a":' * 200 + "1" + "}" * 200)
    for damaged, expected_error in [
        (lines[:-1], "cut short"),
        (lines[:-2] + lines[-1:], "Records are missing"),
        (lines + lines, "can't be here"),
        ([{"memorist_export": 3}, *lines[1:]], "Upgrade"),
        (modify_records("message", role="narrator"), r"line \d+: role"),
        (modify_records("message", conversation="?"), "conversation is missing"),
        (modify_records("message", details={"recalled": [1]}), r"line \d+"),
        (modify_records("message", details=deep), "nested"),
        (modify_records("message", position=2**40), "can't be stored"),
        (modify_records("statement", message_id=999), "no source"),
        (modify_records("conversation", updated_at="2026-05-08T10:00"), "no time zone"),
    ]:
        with pytest.raises(InvalidInput, match=expected_error):
            await import_file(replace(account, user_id="ana"), write_lines(export_path, damaged))
    assert sql("SELECT FROM users WHERE id = 'ana'") == []


async def test_a_failed_or_empty_export_preserves_the_existing_file(
    account, export_path, tmp_path, monkeypatch
):
    saved, notes = export_path.read_text(), write_lines(tmp_path / "notes.jsonl", TRIP)
    with pytest.raises(InvalidInput, match="not an export"):
        await export_user(account, notes)
    with pytest.raises(InvalidInput, match="nothing to export"):
        await export_user(replace(account, user_id="nobody"), export_path)

    def raise_disk_full(conn, user_id):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exports, "fetch_measurements", raise_disk_full)
    with pytest.raises(InvalidInput, match="No space left"):
        await export_user(account, export_path)
    assert export_path.read_text() == saved
    assert not list(tmp_path.glob(".*"))


def test_the_commands_move_a_user(settings, cli, tmp_path):
    cli("import", write_lines(tmp_path / "h.jsonl", TRIP), "--user", "alice")
    assert "6 messages" in cli("export", tmp_path / "out.jsonl", "--user", "alice").stdout
    restored = cli("import", tmp_path / "out.jsonl", "--user", "ana")
    assert restored.stdout == "Imported 6 messages in 1 conversation.\n"


async def test_titles_and_preferences_are_restored(account, sql, tmp_path):
    alice, bob = Memory("alice"), Memory("bob")
    await alice.add("Plums")
    await alice.set_preferences(timezone="Asia/Tokyo", weight_unit="lb")
    sql("UPDATE conversations SET title = 'Fruit', has_custom_title = true")
    await alice.export(tmp_path / "alice.jsonl")
    await bob.set_preferences(weight_unit="kg")
    await bob.import_file(tmp_path / "alice.jsonl")

    assert sql("SELECT title, has_custom_title FROM conversations") == [("Fruit", True)] * 2
    assert await bob.set_preferences() == Preferences("Asia/Tokyo", "kg")
