"""A limit refuses before any model is called, and docs/limits.md states its value."""

import importlib
import json
from pathlib import Path

import pytest

from memorist import Agent, Chat
from memorist.core import limits
from memorist.core.errors import InvalidInput, ModelError, TooLarge
from memorist.memory.records import sheets
from tests.fuzz.test_tool_calls import build_nested_list
from tests.fuzz.test_weight_files import read_measurements
from tests.support.scripted_ollama import ScriptedResponse

DOCUMENTED_LIMITS = {
    "Name of a user": "core.limits.MAX_NAME_CHARS",
    "Message, query": "core.limits.MAX_MESSAGE_CHARS",
    "Context": "core.limits.MAX_CONTEXT_TOKENS",
    "Tool rounds": "core.limits.MAX_TOOL_ROUNDS",
    "Nesting of a tool call": "core.limits.MAX_ARGUMENT_NESTING",
    "Nesting of a profile": "core.limits.MAX_SCHEMA_NESTING",
    "Fact": "memory.facts.service.MAX_FACT_CHARS",
    "Phrase to forget": "memory.forgetting.plan.MAX_PHRASE_CHARS",
    "Hits": "memory.recall.search.MAX_HITS",
    "One line or conversation": "memory.importers.json_stream.MAX_VALUE_CHARS",
    "Nesting of a history": "memory.importers.export_reader.MAX_NESTING",
    "Rows": "memory.records.sheets.MAX_ROWS",
    "Workbook": "memory.records.workbook.MAX_CELLS",
    "Incognito chat": "server.incognito.MAX_CHARS",
    "Connections": "store.database.POOL_SIZE",
}


def test_the_manual_states_the_limits_that_the_code_has():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text().splitlines()
    for label, constant in DOCUMENTED_LIMITS.items():
        module, _, name = constant.rpartition(".")
        value = getattr(importlib.import_module(f"memorist.{module}"), name)
        [row] = [line for line in page if line.startswith(f"| {label}")]
        assert f" {value:,} " in row, row


async def test_what_is_too_large_is_refused_in_a_short_line_with_no_model_call(settings, ollama):
    chat, long = Chat("s1", "alice"), "word " * (limits.MAX_MESSAGE_CHARS // 5)
    for attempt in [
        lambda: chat.invoke(long + "!"),
        lambda: chat.invoke(long),
        lambda: chat.memory.add_fact(long),
        lambda: chat.memory.forget(long),
        lambda: chat.memory.search("word", 10**6),
        lambda: Chat(long),
        lambda: Chat(" " * len(long)),
        lambda: Chat(user_profile_schema={"properties": build_nested_list(500)}),
        lambda: Agent(max_context_tokens=10**9),
    ]:
        with pytest.raises(InvalidInput) as error:
            await attempt()
        assert len(str(error.value)) < 300
    assert {path for path, _ in ollama.requests} <= {"/api/show"}


async def test_a_call_with_deeply_nested_arguments_is_not_run(settings, ollama):
    ran = []

    def keep(value: list) -> str:
        ran.append(value)
        return "Kept."

    limit, chat = limits.MAX_ARGUMENT_NESTING, Chat("s1", "alice", Agent(tools=[keep]))
    ollama.script(ScriptedResponse(calls=[("keep", {"value": build_nested_list(limit - 1)})]))
    with pytest.raises(ModelError, match=f"{limit} levels"):
        await chat.invoke("Hello")
    ollama.script(ScriptedResponse(calls=[("keep", {"value": build_nested_list(limit - 2)})]))
    await chat.invoke("Hello")
    assert ran == [build_nested_list(limit - 2)]


@pytest.mark.parametrize(
    ("suffix", "text", "limit"),
    [
        (".csv", "date,kg\n" + "2026-01-01,70\n" * 101, "100 rows"),
        (".csv", "\r" * 1001, "1,000 lines"),
        (".json", json.dumps([{}] * 101), "100 rows"),
        (".xml", '<Record type="HKQuantityTypeIdentifierBodyMass" value="1"/>' * 102, "100 rows"),
    ],
    ids=["rows", "lines", "objects", "records"],
)
def test_a_weight_file_has_a_limit_of_rows(tmp_path, monkeypatch, suffix, text, limit):
    monkeypatch.setattr(sheets, "MAX_ROWS", 100)
    monkeypatch.setattr(sheets, "MAX_LINES", 1000)
    assert read_measurements(tmp_path, ".csv", b"date,kg\n" + b"2026-01-01,70\n\n" * 100)
    with pytest.raises(TooLarge, match=limit):
        read_measurements(tmp_path, suffix, text.encode())
