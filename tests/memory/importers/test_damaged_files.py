"""Exports as people really have them: nested, with odd records, or the wrong file altogether."""

import io
import json
import zipfile

import pytest

from memorist import Memory
from memorist.core.errors import InvalidInput, TooLarge
from memorist.memory.importers import import_file
from memorist.memory.importers.claude import TOOL_CALLS
from memorist.memory.importers.entries import UNREADABLE
from memorist.memory.importers.sources import ACCEPTED_FILES
from tests.support.histories import (
    build_chatgpt_conversation,
    build_chatgpt_message,
    build_claude_conversation,
    build_native_lines,
    write_lines,
)

CHATGPT = build_chatgpt_conversation(1, build_chatgpt_message("user", "Which tram?"))
CLAUDE = build_claude_conversation(2, ("human", "Which tram?"))
NESTED_NAME = "User Online Activity/Conversations_ab12-chatgpt-0001.zip"


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def import_bytes(account, tmp_path):
    async def import_content(content, name="conversations.json"):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / name).write_bytes(content)
        return await import_file(account, tmp_path / name)

    return import_content


@pytest.mark.parametrize(("record", "key"), [(CHATGPT, "mapping"), (CLAUDE, "chat_messages")])
async def test_an_unreadable_record_is_skipped_counted_and_named(import_bytes, record, key):
    without_key = {name: value for name, value in record.items() if name != key}
    report = await import_bytes([None, without_key, record | {key: 7}, record])
    assert (report.messages, report.skipped) == (1, {UNREADABLE: 3})
    assert "conversations.json, line 1, item 1: A record must be" in report.unreadable[0]
    assert "item 2 ('Lisbon'): The record has no" in report.unreadable[1]


def test_the_command_names_unreadable_lines_and_imports_the_rest(settings, cli, tmp_path):
    first, second = map(json.dumps, build_native_lines("Hi", "Hello"))
    (tmp_path / "h.jsonl").write_text("\n".join([first, first[:25], '{"role": "user"}', second]))
    output = cli("import", tmp_path / "h.jsonl").stdout
    assert "Imported 2 messages" in output
    assert "Skipped 2: unreadable records" in output
    assert "h.jsonl, line 2: This is not valid JSON" in output
    assert 'h.jsonl, line 3: The message has no "conversation"' in output


async def test_an_ambiguous_date_refuses_the_whole_file(account, sql, tmp_path):
    first, second = build_native_lines("Hi", "Hello")
    lines = [first | {"at": "25/08/2026"}, second | {"at": "05/09/2026"}]
    with pytest.raises(InvalidInput, match=r"line 2: .* two ways"):
        await import_file(account, write_lines(tmp_path / "h.jsonl", lines))
    assert sql("SELECT FROM conversations") == []


async def test_add_raises_for_an_invalid_message(settings, sql):
    with pytest.raises(InvalidInput, match="Message 2"):
        await Memory("alice").add([{"content": "Hi"}, {"content": "Hi", "role": "Ana"}])
    assert sql("SELECT FROM conversations") == []


async def test_citation_markers_are_removed_and_other_brackets_stay(import_bytes, sql):
    text = (
        "Take the 28【4:0†source】 at nine 【11†L5-L9】.:contentReference[oaicite:0]{index=0}"
        "&#8203;``【oaicite:1】``&#8203; 【重要】【1】"
    )
    await import_bytes([build_chatgpt_conversation(1, build_chatgpt_message("assistant", text))])
    assert sql("SELECT content FROM messages") == [("Take the 28 at nine. 【重要】【1】",)]


async def test_an_artifact_is_kept_and_its_edits_are_counted(import_bytes, sql):
    blocks = [
        {"type": "text", "text": "Here it is."},
        {"type": "tool_use", "name": "artifacts", "input": {"content": "Day 1: Alfama"}},
        {"type": "tool_result", "name": "artifacts", "content": [{"type": "text", "text": "OK"}]},
        {"type": "tool_use", "name": "artifacts", "input": {"old_str": "1", "new_str": "2"}},
    ]
    report = await import_bytes([build_claude_conversation(1, ("ai", "", {"content": blocks}))])
    assert sql("SELECT content FROM messages") == [("Here it is.\n\nDay 1: Alfama",)]
    assert report.skipped == {TOOL_CALLS: 1}


async def test_a_nested_zip_is_imported_from_a_zip_or_a_directory(account, import_bytes, tmp_path):
    nested_zip = build_zip({"conversations-000.json": json.dumps([CHATGPT])})
    members = {NESTED_NAME: nested_zip, "User Online Activity/Files_ab12-0001.zip": b"PK"}
    assert (await import_bytes(build_zip(members), "export.zip")).messages == 1
    path = tmp_path / "unzipped" / NESTED_NAME
    path.parent.mkdir(parents=True)
    path.write_bytes(nested_zip)
    assert (await import_file(account, tmp_path / "unzipped")).skipped == {"already imported": 1}


async def test_the_limits_cover_the_sum_of_nested_zips(import_bytes):
    nested_zip = build_zip({"conversations.json": " " * 3 * 10**7})
    members = {"Conversations_1.zip": nested_zip, "Conversations_2.zip": nested_zip}
    with pytest.raises(TooLarge, match="unpacks to 60,"):
        await import_bytes(build_zip(members), "export.zip")
    with pytest.raises(InvalidInput, match=r"no conversations\.json"):
        await import_bytes(build_zip({NESTED_NAME: build_zip(members)}), "deep.zip")
    with pytest.raises(InvalidInput, match=r"0001\.zip is damaged"):
        await import_bytes(build_zip({NESTED_NAME: nested_zip[:-30]}), "cut.zip")


@pytest.mark.parametrize(
    "content",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n",
        b"<html><script>var jsonData = [\n{}]</script></html>",
        json.dumps([CHATGPT]).encode("utf-16"),
        b"",
        b" \n",
        b"[]",
        b'{"id": "user-1", "email": "ana@example.test"}',
    ],
    ids=["png", "pdf", "html", "utf-16", "empty", "blank", "no records", "another json"],
)
async def test_the_wrong_file_gets_a_message_that_names_the_accepted_files(import_bytes, content):
    with pytest.raises(InvalidInput) as raised:
        await import_bytes(content, "upload")
    assert str(raised.value).endswith(ACCEPTED_FILES)
    assert "\\x" not in str(raised.value)
