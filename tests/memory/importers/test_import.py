import asyncio
import json
import random
import zipfile
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from memorist import Chat, Memory
from memorist.core.errors import Conflict, InvalidInput, StorageError, TooLarge
from memorist.memory import transcript
from memorist.memory.importers import batches, import_file, import_messages
from memorist.memory.importers.entries import ALREADY_IMPORTED, FORGOTTEN
from memorist.memory.recall.index import embed_pending
from memorist.memory.recall.search import search_messages
from tests.support.histories import (
    build_chatgpt_conversation,
    build_chatgpt_message,
    build_claude_conversation,
    build_native_lines,
    write_lines,
)

KEY_VARIANTS = pytest.mark.parametrize(
    "shape",
    [{}, {"ids": True}, {"times": True}, {"ids": True, "times": True}],
    ids=["bare", "ids", "times", "both"],
)
TRIP = ("My code is zebra", "Noted", "ok", "Anything else?", "ok")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ITEMS", 3)


@pytest.fixture
def get_stored_texts(sql):
    return lambda: [text for (text,) in sql("SELECT content FROM messages ORDER BY id")]


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return path


def replace_timezone(account, zone):
    return replace(
        account, settings=account.settings.model_copy(update={"timezone": ZoneInfo(zone)})
    )


async def test_an_import_is_searchable_and_calls_no_chat_model(account, ollama, tmp_path):
    lines = build_native_lines("The tram to Belem \x00 \ud83d", "Lovely", ids=True, times=True)
    progress_calls = []
    report = await import_file(
        replace_timezone(account, "Europe/Berlin"),
        write_lines(tmp_path / "h.jsonl", lines),
        progress=lambda *step: progress_calls.append(step),
    )
    hit, *_ = await search_messages(account, "tram to Belem")
    assert (hit.text, hit.conversation) == ("The tram to Belem \ufffd \ufffd", "trip")
    assert (hit.source_id, hit.at.timestamp() % 86400) == ("m0", 11 * 3600)
    assert (report.messages, report.conversations, ollama.chats) == (2, 1, [])
    assert await embed_pending(account) == 0
    assert progress_calls


@KEY_VARIANTS
async def test_only_what_is_new_is_added(account, get_stored_texts, shape):
    await import_messages(account, build_native_lines(*TRIP[:3], **shape))
    longer = await import_messages(account, build_native_lines(*TRIP, **shape))
    again = await import_messages(account, build_native_lines(*TRIP, **shape))
    assert (longer.messages, again.messages, again.skipped) == (2, 0, {ALREADY_IMPORTED: 5})
    assert get_stored_texts() == list(TRIP)


@KEY_VARIANTS
@pytest.mark.parametrize("target", [{"text": "zebra"}, {"conversation": "trip"}])
async def test_forgotten_messages_are_not_reimported_in_another_timezone(
    account, get_stored_texts, shape, target
):
    await import_messages(account, build_native_lines(*TRIP, **shape))
    forgotten = await Memory("alice").forget(**target)
    report = await import_messages(
        replace_timezone(account, "Asia/Tokyo"), build_native_lines(*TRIP, "Bye", **shape)
    )
    assert (report.messages, report.skipped[FORGOTTEN]) == (1, len(forgotten.messages))
    assert "zebra" not in " ".join(get_stored_texts())


@KEY_VARIANTS
async def test_another_file_with_the_same_names_is_kept(account, get_stored_texts, shape):
    other = ["I bought a kayak", "Which one?", "A red one", "Good choice"]
    await import_messages(account, build_native_lines(*TRIP, **shape))
    await Memory("alice").forget(message=1)
    report = await import_messages(account, build_native_lines(*other, **shape, day=9))
    assert (report.messages, get_stored_texts()[5:]) == (4, other)
    for lines in build_native_lines(*TRIP, **shape), build_native_lines(*other, **shape, day=9):
        assert (await import_messages(account, lines)).messages == 0


async def test_correcting_one_line_does_not_bring_a_forgotten_one_back(account, get_stored_texts):
    await import_messages(account, build_native_lines("Helo", "Hi", "My code is zebra", ids=True))
    await Memory("alice").forget("zebra")
    report = await import_messages(
        account, build_native_lines("Hello", "Hi", "My code is zebra", ids=True)
    )
    assert (report.differing, get_stored_texts()) == (1, ["Helo", "Hi", "", "Hello"])


@pytest.mark.parametrize(
    ("edit", "added"),
    [
        (lambda lines: build_native_lines("A new first line") + lines, 1),
        (lambda lines: lines[1:], 0),
        (lambda lines: lines[:2] + build_native_lines("One more line") + lines[2:], 1),
    ],
    ids=["prepended", "trimmed", "inserted"],
)
async def test_messages_without_id_or_time_match_after_a_position_shift(
    account, get_stored_texts, edit, added
):
    lines = build_native_lines(
        "Good morning to you", "And to you as well", "What a fine day it is", "Yes", *TRIP
    )
    await import_messages(account, lines)
    await Memory("alice").forget("zebra")
    reports = [await import_messages(account, edit(lines)) for _ in range(2)]
    assert [report.messages for report in reports] == [added, 0]
    assert "zebra" not in " ".join(get_stored_texts())
    await Memory("alice").forget(conversation="trip")
    for version in lines, edit(lines):
        assert (await import_messages(account, version)).messages == 0


async def test_no_file_adds_anything_again_whatever_was_edited_or_forgotten(account, sql):
    rng = random.Random(0)
    words = ["ok", "yes", *(f"A longer sentence, {n}" for n in range(4))]
    for case, (ids, times) in enumerate([(0, 0), (0, 0), (0.4, 0.4), (1, 0), (0, 1)]):
        versions, lines = [], []
        for additions in 7, 1, 1:
            lines = list(lines)
            for _ in range(additions):
                [line] = build_native_lines(rng.choice(words), conversation=str(case))
                line["id"] = rng.randrange(9) if rng.random() < ids else None
                line["at"] = f"2026-01-0{rng.randint(1, 3)}" if rng.random() < times else None
                lines.insert(rng.randint(0, len(lines)), line)
            versions.append(lines)
            await import_messages(account, lines)
            remaining_rows = sql(
                "SELECT id FROM messages WHERE NOT forgotten ORDER BY id DESC LIMIT 5"
            )
            await Memory("alice").forget(message=rng.choice(remaining_rows)[0])
            for version in versions:
                assert (await import_messages(account, version)).messages == 0


async def test_conversations_may_interleave_and_share_ids(account, sql):
    a, b = (
        build_native_lines(*"abcd", ids=True),
        build_native_lines(*"abcd", conversation="work", ids=True),
    )
    await import_messages(account, [line for pair in zip(a, b, strict=True) for line in pair])
    in_order = "string_agg(content, '' ORDER BY position)"
    assert sql(f"SELECT {in_order} FROM messages GROUP BY conversation_id") == [("abcd",)] * 2


async def test_an_interrupted_import_resumes(account, get_stored_texts, monkeypatch):
    append = transcript.append_messages

    async def fail_after_first_batch(conn, user_id, additions):
        if additions[0][0].length:
            raise StorageError("Postgres failed.")
        return await append(conn, user_id, additions)

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(transcript, "append_messages", fail_after_first_batch)
        await import_messages(account, build_native_lines(*TRIP))
    assert (await import_messages(account, build_native_lines(*TRIP))).messages == 2
    assert get_stored_texts() == list(TRIP)


async def test_concurrent_imports_add_no_duplicates(account, get_stored_texts):
    lines = build_native_lines(*map(str, range(20)))
    reports = await asyncio.gather(*(import_messages(account, lines) for _ in range(3)))
    assert sum(report.messages for report in reports) == 20
    assert get_stored_texts() == [line["content"] for line in lines]


async def test_an_imported_conversation_can_be_continued(account, ollama, get_stored_texts):
    await import_messages(account, build_native_lines("We go to Lisbon", "When?"))
    await Chat("trip", "alice", recall="off").invoke("In May")
    assert "We go to Lisbon" in ollama.prompt(0)
    for _ in range(2):
        await import_messages(account, build_native_lines("We go to Lisbon", "When?", "Soon"))
    assert get_stored_texts() == ["We go to Lisbon", "When?", "In May", "Noted.", "Soon"]


async def test_another_agents_conversation_is_not_modified(account, get_stored_texts):
    await import_messages(account, build_native_lines("Hi"), agent="fitcoach")
    with pytest.raises(Conflict, match="'trip' with the agent 'fitcoach'"):
        await import_messages(
            account,
            build_native_lines(*TRIP, conversation="other") + build_native_lines("Hi", "Ho"),
        )
    assert get_stored_texts() == ["Hi"]


@pytest.mark.parametrize("last", ['{"conversation": "trip", "ro', '{"conversation": "trip",\n'])
async def test_a_truncated_file_names_the_line_and_imports_nothing(account, sql, tmp_path, last):
    file = write_lines(tmp_path / "h.jsonl", build_native_lines(*TRIP))
    file.write_text(file.read_text() + last)
    with pytest.raises(InvalidInput, match=r"h\.jsonl, line 6"):
        await import_file(account, file)
    assert sql("SELECT FROM conversations") == []


async def test_numbered_files_are_read_from_a_zip_or_a_directory(
    account, get_stored_texts, tmp_path
):
    members = {
        f"export/conversations-{n}.json": [
            build_chatgpt_conversation(
                n, build_chatgpt_message("user", f"Part {n}"), build_chatgpt_message("tool", "x")
            )
        ]
        for n in (10, 2)
    }
    unrelated_members = {
        "export/shared_conversations.json": "?",
        "__MACOSX/._conversations.json": "?",
    }
    archive = write_zip(tmp_path / "export.zip", members | unrelated_members)
    report = await import_file(account, archive)
    assert (get_stored_texts(), report.conversations) == (["Part 2", "Part 10"], 2)
    assert report.skipped == {"system or tool messages": 2}
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(tmp_path / "unzipped")
    assert (await import_file(account, tmp_path / "unzipped")).skipped[ALREADY_IMPORTED] == 2


async def test_a_later_export_may_retitle_and_reword(account, get_stored_texts, sql, tmp_path):
    earlier = build_chatgpt_conversation(1, build_chatgpt_message("user", "Hi"), title="Zebra code")
    later = build_chatgpt_conversation(
        1,
        build_chatgpt_message("user", "Hi [1]"),
        build_chatgpt_message("assistant", "Hello"),
        title="Other",
    )
    for conversations in [earlier], [later, build_claude_conversation(1, ("human", "Bom dia"))]:
        await import_file(
            account, write_zip(tmp_path / "e.zip", {"conversations.json": conversations})
        )
    assert get_stored_texts() == ["Hi", "Hello", "Bom dia"]
    assert "zebra" not in str(sql("SELECT * FROM conversations")).lower()


async def test_bad_archives_are_refused(account, sql, tmp_path):
    with pytest.raises(TooLarge, match="unpacks to 60,000,000 bytes"):
        await import_file(
            account, write_zip(tmp_path / "a.zip", {"conversations.json": " " * 6 * 10**7})
        )
    with pytest.raises(InvalidInput, match=r"no conversations\.json"):
        await import_file(account, write_zip(tmp_path / "b.zip", {"user.json": "{}"}))
    with pytest.raises(InvalidInput, match="is empty"):
        await import_file(account, write_zip(tmp_path / "b.zip", {"conversations.json": ""}))
    invalid_records = [build_chatgpt_conversation(2, {"author": 5})]
    truncated_zip = write_zip(tmp_path / "c.zip", {"conversations.json": invalid_records})
    with pytest.raises(
        InvalidInput, match=r"conversations\.json, line 1, item 1 \('Lisbon'\): mapping\..*author"
    ):
        await import_file(account, truncated_zip)
    truncated_zip.write_bytes(truncated_zip.read_bytes()[:-30])
    with pytest.raises(InvalidInput, match="damaged"):
        await import_file(account, truncated_zip)
    assert sql("SELECT FROM conversations") == []


def test_with_the_embedder_down_the_command_keeps_the_text(
    settings, ollama, cli, get_stored_texts, tmp_path
):
    file = write_lines(tmp_path / "h.jsonl", build_native_lines("Hi", "Hello"))
    ollama.embed_status = 500
    assert "run this import again" in cli("import", file, ok=False).stderr
    assert get_stored_texts() == ["Hi", "Hello"]
    ollama.embed_status = 200
    ollama.requests.clear()
    report = json.loads(cli("import", file, "--json").stdout)
    assert (report["skipped"], report["embed_error"]) == ({ALREADY_IMPORTED: 2}, None)
    assert "Hello" in str(ollama.requests)
