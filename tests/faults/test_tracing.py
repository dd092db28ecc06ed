"""LangSmith reads its settings once, so each case has a process of its own."""

# ruff: noqa: F811
import subprocess
import sys

from tests.support.mock_langsmith import langsmith, reached  # noqa: F401
from tests.support.scripted_ollama import ScriptedResponse

CHATS = """
from memorist import Chat

Chat("s1", "alice", upkeep="inline").invoke_sync("Please remember that I keep bees")
Chat("s2", "alice", incognito=True).invoke_sync("My hidden hobby is curling")
"""


def get_traces(langsmith):
    return "".join(body for _, path, body in langsmith.requests if path.startswith("/runs"))


def test_chat_traces_every_node_but_no_password_and_no_incognito_turn(
    settings, database, ollama, langsmith, monkeypatch
):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("MEMORIST_DATABASE_URL", f"{database}&password=open-sesame")
    ollama.script(
        ScriptedResponse(calls=[("remember", {"fact": "I keep bees"})]),
        "Bees it is.",
        ScriptedResponse(calls=[("search_memory", {"query": "curling"})]),
        "Curling it is.",
    )
    subprocess.run([sys.executable, "-c", CHATS], check=True)

    sent = get_traces(langsmith)
    steps = ["retrieve_summary", "prune_history", "call_model", "tool_exec", "remember", "persist"]
    assert [name for name in [*steps, "ChatOllama"] if f'"name":"{name}"' not in sent] == []
    assert "I keep bees" in sent and "Bees it is." in sent
    assert "curling" in ollama.prompt().lower()
    everything = str(langsmith.requests).lower()
    assert "curling" not in everything and "open-sesame" not in everything


def test_the_command_sends_its_trace_before_it_exits(settings, cli, langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_PROJECT", "my-project")
    assert cli("chat", "I keep bees").stdout == "Noted.\n"
    assert all(text in get_traces(langsmith) for text in ("I keep bees", "Noted.", "my-project"))


def test_a_key_alone_sends_nothing(settings, ollama, cli, langsmith, reached):
    cli("chat", "I keep bees")
    assert langsmith.requests == []
    assert reached() == {str(("127.0.0.1", ollama.port))}
