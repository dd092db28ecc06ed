"""A forgotten message stays forgotten, wherever it comes back, and no other is dropped."""

import asyncio
import json
import tomllib
from datetime import UTC, datetime

import pytest

from memorist import Chat, Memory
from memorist.core.errors import Conflict
from memorist.core.settings import load_settings
from memorist.memory.fingerprints import create_fingerprinter
from memorist.memory.health import run_checks
from memorist.memory.importers import batches, import_messages
from memorist.memory.importers.entries import ALREADY_IMPORTED, FORGOTTEN
from memorist.memory.importers.writer import MessageWriter
from memorist.store.backup import create_backup, restore_backup

SECRET = "The alarm word is quillfern"
DAY = datetime(2026, 4, 2, tzinfo=UTC)


@pytest.fixture
def memory(settings):
    return Memory("alice")


def build_lines(*texts, conversation="diary", **fields):
    return [{"conversation": conversation, "role": "user", "content": t, **fields} for t in texts]


@pytest.mark.parametrize("fields", [{}, {"at": "2026-04-02"}])
async def test_a_line_above_a_forgotten_one_is_added_and_the_secret_is_not(
    account, memory, dump, fields
):
    await import_messages(account, build_lines(SECRET, "ok", **fields))
    await memory.forget("alarm word")
    report = await import_messages(account, build_lines("A new line", SECRET, "ok", **fields))
    assert (report.messages, report.skipped) == (1, {FORGOTTEN: 1, ALREADY_IMPORTED: 1})
    assert "a new line" in dump() and "quillfern" not in dump()


async def test_add_stores_another_text_of_that_day_and_reports_the_forgotten_one(memory):
    await memory.add(SECRET, at=DAY)
    await memory.forget("alarm word")
    assert (await memory.add("I planted beans", at=DAY)).messages == 1
    report = await memory.add(f" {SECRET.upper()}\n", conversation="other")
    assert (report.messages, report.skipped) == (0, {FORGOTTEN: 1})
    assert (await Memory("bob").add(SECRET)).messages == 1


async def test_a_common_text_of_a_forgotten_conversation_is_stored_elsewhere(account, memory):
    await import_messages(account, build_lines("ok", SECRET))
    await memory.forget(conversation="diary")
    assert (await import_messages(account, build_lines("ok", SECRET))).skipped == {FORGOTTEN: 2}
    report = await import_messages(account, build_lines("ok", SECRET, conversation="other"))
    assert (report.messages, report.skipped) == (1, {FORGOTTEN: 1})


async def test_erase_removes_the_fingerprints(memory):
    await memory.add(SECRET)
    await memory.forget("alarm word")
    await memory.erase()
    assert (await memory.add(SECRET)).messages == 1


async def test_an_export_does_not_restore_the_text_into_another_conversation(
    memory, tmp_path, dump
):
    await Memory("bob").add(SECRET, conversation="old")
    await Memory("bob").export(tmp_path / "export.jsonl")
    await Memory("bob").erase()
    await memory.add(SECRET)
    await memory.forget("alarm word")
    assert (await memory.import_file(tmp_path / "export.jsonl")).skipped == {FORGOTTEN: 1}
    assert "quillfern" not in dump()


async def test_a_name_that_holds_the_secret_goes_and_an_import_does_not_restore_it(
    account, memory, dump
):
    lines = build_lines("I like tea", conversation="word-quillfern")
    await import_messages(account, lines)
    assert (await memory.forget("quillfern")).counts() == "1 conversation name"
    report = await import_messages(
        account, lines + build_lines("More", conversation="word-quillfern")
    )
    assert (report.messages, len(await memory.conversations())) == (1, 1)
    assert "quillfern" not in dump()


async def test_the_name_of_a_forgotten_conversation_goes_until_it_is_used_again(memory, dump):
    await memory.add("I saw a solicitor", conversation="divorce")
    await memory.forget(conversation="divorce")
    assert "divorce" not in dump()
    await memory.add("A fresh start", conversation="divorce")
    assert [c.session_id for c in await memory.conversations()] == ["divorce"]


async def test_a_chat_continues_after_its_name_is_forgotten(memory, dump):
    chat = Chat("word-quillfern", "alice")
    await chat.invoke("I like tea")
    await memory.forget("quillfern")
    await chat.invoke("And cake")
    assert len(await chat.history()) == 4 and "quillfern" not in dump()


async def test_concurrent_first_uses_create_one_private_key(settings, dump):
    fingerprinters = await asyncio.gather(
        *(asyncio.to_thread(create_fingerprinter, settings, "alice") for _ in range(8))
    )
    assert len({each.sign_text(SECRET, is_global=True) for each in fingerprinters}) == 1
    assert settings.config_file.stat().st_mode & 0o077 == 0
    assert tomllib.loads(settings.config_file.read_text())["fingerprint_key"] not in dump()


async def test_without_the_key_an_unchanged_file_stays_out_and_doctor_says_so(
    account, memory, settings
):
    await import_messages(account, build_lines("Hello", SECRET))
    await memory.forget("alarm word")
    settings.config_file.unlink()
    assert (await import_messages(account, build_lines("Hello", SECRET))).messages == 0
    assert "The key of 1 fingerprint is missing" in (await run_checks(settings))[-1].detail


async def test_a_backup_carries_its_key_to_an_installation_with_another(
    settings, tmp_path, monkeypatch
):
    source = load_settings(fingerprint_key="the key of the source")
    await Memory("alice", settings=source).add(SECRET)
    await Memory("alice", settings=source).forget("alarm word")
    await create_backup(source, tmp_path / "backup")
    create_fingerprinter(settings, "alice")
    await restore_backup(settings, tmp_path / "backup", replace=True)
    assert (await Memory("alice").add(SECRET, conversation="other")).skipped == {FORGOTTEN: 1}


@pytest.mark.parametrize("is_user_recreated", [False, True])
async def test_an_erase_stops_a_running_import(
    account, memory, sql, monkeypatch, is_user_recreated
):
    write_batch = MessageWriter.write_batch

    async def erase_after_batch(writer, batch):
        await write_batch(writer, batch)
        await memory.erase()
        if is_user_recreated:
            sql("INSERT INTO users (id) VALUES ('alice')")

    monkeypatch.setattr(batches, "BATCH_ITEMS", 2)
    monkeypatch.setattr(MessageWriter, "write_batch", erase_after_batch)
    with pytest.raises(Conflict, match="erased"):
        await import_messages(account, build_lines(*"abcde"))
    assert sql("SELECT FROM messages") == []


@pytest.mark.parametrize("is_file", [False, True])
async def test_a_forget_stops_a_running_import(
    account, memory, dump, monkeypatch, tmp_path, is_file
):
    write_batch, file = MessageWriter.write_batch, tmp_path / "history.jsonl"
    lines = build_lines(SECRET, "I like tea", "Again, the alarm word: quillfern")
    file.write_text("\n".join(map(json.dumps, lines)))

    async def forget_after_batch(writer, batch):
        await write_batch(writer, batch)
        await memory.forget("alarm word")

    monkeypatch.setattr(batches, "BATCH_ITEMS", 2)
    monkeypatch.setattr(MessageWriter, "write_batch", forget_after_batch)
    with pytest.raises(Conflict, match="forgotten during the import"):
        await (memory.import_file(file) if is_file else import_messages(account, lines))
    assert "quillfern" not in dump() and "i like tea" in dump()
