"""The names that the manual of release 0.1.0 shows still exist. Additions are allowed."""

import inspect
import json
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main

from memorist import Agent, Chat, Tracker
from memorist.cli.main import app
from memorist.core import errors
from memorist.core.settings import load_settings
from memorist.graph.agent import get_agent_graph
from memorist.server.app import create_app
from tests.release.expected import load_fixture
from tests.release.snapshots import list_commands, list_routes

CHAT_OPTIONS = """full_session_memory summary_memory user_analysis_memory user_profile_schema
    dynamic_user_profile user_memory_mode num_last_messages feed_tool_call_results recall
    incognito upkeep"""

# Parameters before "*" keep their positions; those after it keep only their names.
SIGNATURES = {
    "memorist:Agent": "model * system_prompt max_context_tokens tools summary_model name",
    "memorist:Agent.named": "name",
    "memorist:Chat": f"session_id user_id agent * storage instructions sampling {CHAT_OPTIONS}",
    "memorist:Chat.invoke": "self message",
    "memorist:Chat.invoke_sync": "self message",
    "memorist:Chat.stream": "self message",
    "memorist:Chat.events": "self message",
    "memorist:Chat.history": "self limit",
    "memorist:Chat.usage": "self",
    "memorist:Chat.why": "self",
    "memorist:Chat.rewind": "self message_id",
    "memorist:Chat.question": "self",
    "memorist:Chat.dismiss": "self",
    "memorist:Chat.__aenter__": "self",
    "memorist:Memory": "user_id * storage",
    "memorist:Memory.add": "self messages * conversation role at agent",
    "memorist:Memory.import_file": "self path * agent",
    "memorist:Memory.export": "self path",
    "memorist:Memory.search": "self query limit * agent conversation since until",
    "memorist:Memory.context": "self query * tokens agent",
    "memorist:Memory.conversations": "self * agent",
    "memorist:Memory.facts": "self * history",
    "memorist:Memory.add_fact": "self text",
    "memorist:Memory.correct_fact": "self fact_id text",
    "memorist:Memory.profile": "self schema",
    "memorist:Memory.summarize": "self",
    "memorist:Memory.forget": "self text * fact message conversation confirm dry_run",
    "memorist:Memory.erase": "self",
    "memorist:Memory.__aenter__": "self",
    "memorist:Tracker": """name unit plausible * other_units subunits words unlike usual columns
        apple_health""",
    "memorist.core.events:Text": "text",
    "memorist.core.events:Reasoning": "text",
    "memorist.core.events:Retraction": "",
    "memorist.core.events:Recall": "recalled",
    "memorist.core.events:Pruning": "turns",
    "memorist.core.events:ToolUse": "name arguments result failed",
    "memorist.core.events:Summarizing": "",
    "memorist.core.events:Reply": "text id details asks",
    "memorist.core.settings:load_settings": "storage",
    "memorist.memory.account:open_account": "user_id settings",
    "memorist.memory.records.measurements:record": "account tracker value day * unit",
    "memorist.memory.records.measurements:history": "account tracker since until last_n",
    "memorist.models.sampling:Sampling": """* temperature top_p top_k max_tokens stop seed
        presence_penalty frequency_penalty schema""",
    "memorist.tools.mcp:mcp_tools": "client",
}
ERROR_BASES = {
    "InvalidInput": ValueError,
    "TooLarge": errors.InvalidInput,
    "NotFound": LookupError,
    "Conflict": Exception,
    "ModelError": Exception,
    "StorageError": Exception,
    "SetupError": Exception,
}
SETTING_VALUES = {
    "home": "/srv/home",
    "cache": "/srv/cache",
    "database_url": "postgresql://localhost/memorist",
    "database_folder": "/srv/database",
    "ollama_host": "localhost:11434",
    "preset": "small",
    "model": "chat",
    "embed_model": "embed",
    "summary_model": "summary",
    "think": "True",
    "timezone": "Europe/Lisbon",
    "model_timeout": "1.5",
    "embed_timeout": "2.5",
    "upkeep_idle": "3.5",
    "upkeep_longest_delay": "4.5",
    "requests_per_minute": "5",
    "max_body_bytes": "6",
    "max_upload_bytes": "7",
}


def assert_attributes(value, names):
    assert [name for name in names.split() if not hasattr(value, name)] == [], type(value)


@pytest.mark.parametrize(("name", "expected"), SIGNATURES.items(), ids=list(SIGNATURES))
def test_a_signature_accepts_the_released_arguments(name, expected):
    positional, _, keywords = (part.split() for part in expected.partition("*"))
    signature = inspect.signature(resolve_name(name))
    assert list(signature.parameters)[: len(positional)] == positional
    assert set(keywords) <= set(signature.parameters)
    signature.bind(*positional, **dict.fromkeys(keywords))


def test_the_errors_and_constants_import():
    assert resolve_name("memorist:MemoristError") is errors.MemoristError
    assert isinstance(resolve_name("memorist:WEIGHT"), Tracker)
    assert resolve_name("memorist.core.events:Event")
    for name, base in ERROR_BASES.items():
        assert issubclass(getattr(errors, name), errors.MemoristError)
        assert issubclass(getattr(errors, name), base)


async def test_returned_records_keep_their_fields(release_database):
    chat = Chat("recall", "ines")
    memory = chat.memory
    message = (await chat.history())[-1]
    assert_attributes(message, "id role content at usage details name source_id")
    assert_attributes(await chat.usage(), "input_tokens output_tokens total_tokens")
    quote = (await chat.why())[0]
    assert_attributes(quote, "source text at speaker conversation_id")
    assert_attributes(quote.source, "kind id score")
    assert_attributes(chat, "last_reply session_id user_id")
    hit = (await memory.search("ferry"))[0]
    assert_attributes(hit, "id text at role name conversation source_id score")
    conversation = (await memory.conversations())[0]
    assert_attributes(conversation, "id session_id agent updated_at summary messages opening")
    fact = (await memory.facts())[0]
    assert_attributes(fact, "id text topic quote message_id message_ids origin said_at since until")
    report = await memory.add("A note.")
    assert_attributes(report, "messages conversations facts measurements skipped embed_error")
    plan = await memory.forget("ferry", dry_run=True)
    assert_attributes(plan, "messages facts measurements summaries lines counts")
    assert_attributes(await memory.summarize(), "summarized failures")
    account = await resolve_name("memorist.memory.account:open_account")("ines", load_settings())
    read_history = resolve_name("memorist.memory.records.measurements:history")
    history = await read_history(account, resolve_name("memorist:WEIGHT"))
    assert_attributes(history, "measurements count mean change weekly_trend")


def test_the_built_in_tools_keep_their_names():
    assert Agent(tools=["record_weight", "get_weight_history", "delete_weight"]).name == "assistant"


@pytest.mark.parametrize(("name", "value"), SETTING_VALUES.items())
def test_a_setting_is_read_from_the_environment(name, value, monkeypatch):
    variable = name.upper() if name == "ollama_host" else f"MEMORIST_{name.upper()}"
    monkeypatch.setenv(variable, value)
    assert str(getattr(load_settings(), name)) == value


def find_missing(actual, expected):
    """Return each key of `expected` that `actual` lacks, or for which it lacks some names."""
    return {
        key: set(names) - set(actual.get(key, ()))
        for key, names in expected.items()
        if key not in actual or not set(names) <= set(actual[key])
    }


def test_the_commands_keep_their_options():
    commands = list_commands(typer.main.get_command(app))
    assert find_missing(commands, load_fixture("commands.json")) == {}


def test_the_routes_keep_their_parameters_and_fields():
    routes = list_routes(create_app(load_settings()).openapi())
    assert find_missing(routes, load_fixture("routes.json")) == {}


def test_the_fact_eval_runs_as_a_module():
    command = [sys.executable, "-m", "memorist.evals.facts", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "held_out" in result.stdout + result.stderr


def test_the_graphs_keep_their_node_and_state_names():
    config = json.loads((Path(__file__).parents[2] / "langgraph.json").read_text())
    assert {"agent", "upkeep", "simulated_user"} <= set(config["graphs"])
    graph = get_agent_graph()
    nodes = {"retrieve_summary", "prune_history", "call_model", "tool_exec", "persist", "summarize"}
    assert nodes <= set(graph.nodes)
    assert {"messages", "recalled", "head", "forgets"} <= set(graph.channels)
