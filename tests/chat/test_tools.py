import pytest
from langchain_core.tools import tool

from memorist import Agent, Chat
from memorist.core.limits import MAX_TOOL_ROUNDS
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
async def fail() -> str:
    """Always fails."""
    raise RuntimeError("the service is closed")


def get_tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("feed", [False, True])
async def test_tool_calls_are_stored_and_stay_in_the_window_only_if_asked(ollama, sql, feed):
    ollama.script(ScriptedResponse(calls=[("add", {"a": 2, "b": 3})]), "It is five.")
    chat = Chat("s1", "alice", Agent(tools=[add]), feed_tool_call_results=feed)
    assert await chat.invoke("What is 2 + 3?") == "It is five."
    assert get_tool_results(ollama.chats[1]) == ["5"]
    assert (await chat.history())[1].details["tool_calls"] == [
        {"name": "add", "arguments": {"a": 2, "b": 3}, "result": "5", "failed": False}
    ]
    await chat.invoke("Thanks")
    sql("DELETE FROM checkpoints")
    await chat.invoke("Bye")
    assert get_tool_results(ollama.chats[2]) == get_tool_results(ollama.chats[3]) == ["5"] * feed


async def test_a_failed_call_goes_back_to_the_model(ollama):
    ollama.script(
        ScriptedResponse(calls=[("fail", {}), ("add", {"a": "x"}), ("absent", {})]), "Sorry."
    )
    assert await Chat(agent=Agent(tools=[add, fail])).invoke("Go") == "Sorry."
    failed, invalid, unknown = get_tool_results(ollama.chats[1])
    assert failed == "Error: the service is closed"
    assert "b: Field required" in invalid
    assert "no such tool" in unknown


async def test_a_tool_loop_ends_gracefully(ollama):
    ollama.respond = lambda request: ScriptedResponse(calls=[("add", {"a": 1, "b": 1})])
    chat = Chat(agent=Agent(tools=[add]))
    assert "I stopped" in await chat.invoke("Count for ever")
    assert len(ollama.chats) == MAX_TOOL_ROUNDS + 1
    assert len((await chat.history())[1].details["tool_calls"]) == MAX_TOOL_ROUNDS
