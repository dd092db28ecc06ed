import json

import pytest

from memorist import Agent, Chat
from memorist.core.errors import TooLarge
from memorist.core.events import Pruning
from memorist.core.tokens import count_tokens
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")

NO_UPKEEP_OPTIONS = {"summary_memory": False, "user_analysis_memory": False}


def count_request_tokens(request):
    text = "".join(message.get("content", "") for message in request["messages"])
    return count_tokens(text + json.dumps(request.get("tools") or ""))


async def test_pruning_is_rare_and_what_it_drops_is_recalled(ollama):
    chat = Chat("s1", "alice", Agent(max_context_tokens=2048), **NO_UPKEEP_OPTIONS)
    await chat.invoke("My parrot is called Kiwi")
    pruning_count = 0
    for n in range(30):
        events = [event async for event in chat.events(f"Filler {n}. " + "lorem ipsum " * 20)]
        pruning_count += any(isinstance(event, Pruning) for event in events)
    assert 2 <= pruning_count <= 6
    assert max(map(count_request_tokens, ollama.chats)) < 2048
    await chat.invoke("What is my parrot called?")
    *window, request = ollama.chats[-1]["messages"]
    assert "Kiwi" not in str(window)
    assert "Kiwi" in request["content"]


async def test_a_turn_pruned_just_now_is_recalled_in_the_same_turn(ollama):
    ollama.script("Noted. " + "lorem ipsum " * 400)
    chat = Chat("s1", "alice", Agent(max_context_tokens=2048), **NO_UPKEEP_OPTIONS)
    await chat.invoke("My parrot is called Kiwi")
    await chat.invoke("What is my parrot called?")
    _, request = ollama.chats[-1]["messages"]
    assert "Kiwi" in request["content"]


async def test_parallel_tool_calls_are_kept_or_dropped_whole(ollama):
    def report(topic: str) -> str:
        return f"{topic} " * 2000

    def build_response(request):
        calls = [("report", {"topic": "north"}), ("report", {"topic": "south"})]
        return (
            "Done." if request["messages"][-1]["role"] == "tool" else ScriptedResponse(calls=calls)
        )

    ollama.respond = build_response
    agent = Agent(max_context_tokens=2048, tools=[report])
    chat = Chat("s1", "alice", agent, feed_tool_call_results=True, **NO_UPKEEP_OPTIONS)
    for n in range(4):
        await chat.invoke(f"Report {n}")
    for request in ollama.chats:
        roles = "".join(message["role"][0] for message in request["messages"])
        assert roles.replace("uatta", "") in ("su", "suatt")
        assert count_request_tokens(request) < 2048
    assert "Cut short" in ollama.prompt()


async def test_a_long_system_prompt_and_many_tools_count_against_the_budget(ollama):
    def create_tool(index):
        def echo_argument(argument: str) -> str:
            return argument

        echo_argument.__name__ = f"tool_{index}"
        echo_argument.__doc__ = "Does a particular thing. " * 5
        return echo_argument

    agent = Agent(
        system_prompt="Be very polite. " * 150,
        tools=[create_tool(index) for index in range(8)],
        max_context_tokens=2560,
    )
    chat = Chat("s1", "alice", agent, **NO_UPKEEP_OPTIONS)
    for n in range(12):
        await chat.invoke(f"Filler {n}. " + "lorem ipsum " * 30)
    assert max(map(count_request_tokens, ollama.chats)) < 2560 * 0.875


async def test_a_message_larger_than_the_context_is_refused_with_both_sizes(ollama):
    chat = Chat("s1", "alice", Agent(max_context_tokens=2048))
    with pytest.raises(TooLarge, match=r"about 5\d\d\d tokens.*context of 2048"):
        await chat.invoke("word " * 5000)
    assert ollama.chats == []
    assert await chat.invoke("A shorter one") == "Noted."
    assert len(await chat.history()) == 2


async def test_when_ollama_counts_more_tokens_the_window_is_dropped_and_the_turn_succeeds(ollama):
    overflow = ScriptedResponse(status=400, error="the input length exceeds the context length")
    chat = Chat("s1", "alice", recall="off", **NO_UPKEEP_OPTIONS)
    await chat.invoke("one")
    ollama.script(overflow)
    assert await chat.invoke("two") == "Noted."
    assert [len(request["messages"]) for request in ollama.chats] == [2, 4, 2]
    ollama.script(overflow, overflow)
    with pytest.raises(TooLarge, match="8192"):
        await chat.invoke("three")
    assert len(await chat.history()) == 4
