"""Fuzzes history imports through Postgres and a subsequent chat turn."""

import json
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist import Agent, Chat, Memory
from memorist.memory.records import WEIGHT, measurements
from memorist.memory.records.report import format_history_summary
from tests.fuzz.strategies import (
    allow_clean_error,
    configure_examples,
    inject_invalid_values,
    splice_fragments,
)
from tests.fuzz.test_weight_files import build_zip
from tests.support import histories
from tests.support.tool_calls import script_tool_call

pytestmark = pytest.mark.usefixtures("settings")

MESSAGES = [("user", "I live in Oslo"), ("assistant", "Good")]
NATIVE = {"conversation": "c", "id": "m1", "role": "user", "content": "Hi", "at": "2026-05-08"}
RECORDS = [
    NATIVE,
    histories.build_chatgpt_conversation(1, *MESSAGES),
    histories.build_claude_conversation(1, *MESSAGES),
]
FILES = [json.dumps(RECORDS).encode(), build_zip({"conversations.json": json.dumps(RECORDS)})]
FRAGMENTS = [
    b"",
    b"\\ud83d",
    b"\\u0000",
    b"9" * 5000,
    b"[" * 5000,
    *(bytes([b]) for b in b'\0\1\xff\n",]}'),
]


def encode_json_lines(records):
    return "\n".join(map(json.dumps, records)).encode()


async def assert_import_is_atomic(path, data):
    """Assert that a rejected file stores nothing, and that accepted data is usable."""
    memory, report = Memory(uuid4().hex), None
    path.write_bytes(data)
    with allow_clean_error():
        report = await memory.import_file(path)
    conversations = await memory.conversations()
    assert report or not conversations
    for conversation in conversations[:1]:
        with allow_clean_error():
            agent = Agent(name=conversation.agent)
            chat = Chat(conversation.session_id, memory.user_id, agent, feed_tool_call_results=True)
            await chat.usage()
            await chat.why()
            await chat.invoke("Where do I live?")
        await memory.profile()
        if (history := await measurements.history(await memory.get_account(), WEIGHT)).count:
            format_history_summary(WEIGHT, history)
        await memory.export(path.with_name(f"{memory.user_id}.jsonl"))


@configure_examples(25)
@given(
    data=inject_invalid_values(RECORDS).map(encode_json_lines) | splice_fragments(FILES, FRAGMENTS)
)
async def test_a_damaged_history_is_refused_whole_or_can_be_used(tmp_path, data):
    await assert_import_is_atomic(tmp_path / "history.json", data)


@pytest.fixture
async def export(settings, tmp_path, ollama):
    script_tool_call(ollama, "75.5 kg today", "record_weight", value=75.5, unit="kg")
    chat = Chat("s1", "alice", Agent(tools=[WEIGHT]))
    await chat.invoke("75.5 kg today")
    await chat.memory.add_fact("I live in Oslo")
    await chat.invoke("Where do I live?")
    await chat.memory.export(tmp_path / "export.jsonl")
    return list(map(json.loads, (tmp_path / "export.jsonl").read_text().splitlines()))


@configure_examples(25)
@given(data=st.data())
async def test_a_damaged_export_is_refused_whole_or_can_be_used(export, tmp_path, data):
    await assert_import_is_atomic(
        tmp_path / "damaged.jsonl", encode_json_lines(data.draw(inject_invalid_values(export)))
    )
