import asyncio
import json
import threading

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_ollama import ChatOllama

from memorist import Agent, Chat
from memorist.core.errors import Conflict, InvalidInput, NotFound
from memorist.core.events import Reasoning, Recall, Reply, Text
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("settings")


def get_contents(request):
    return [message["content"] for message in request["messages"]]


async def test_a_turn_is_one_model_call_and_goes_to_the_transcript(ollama):
    ollama.script(ScriptedResponse("Hello, Alice.", thinking="She gave her name."))
    async with Chat("s1", "alice") as chat:
        assert await chat.invoke("My name is Alice") == "Hello, Alice."
    request, reply = await Chat("s1", "alice").history()
    assert len(ollama.chats) == 1
    assert (request.role, request.content) == ("user", "My name is Alice")
    assert (reply.role, reply.content) == ("assistant", "Hello, Alice.")
    assert reply.details["reasoning"] == "She gave her name."
    assert request.at <= reply.at
    assert await chat.usage() == reply.usage
    assert reply.usage.input_tokens > 0 < reply.usage.output_tokens


async def test_a_new_conversation_recalls_at_once(ollama):
    await Chat("s1", "alice").invoke("Remember: I prefer dark mode")
    chat = Chat("s2", "alice")
    await chat.invoke("What's my preference?")
    assert len(ollama.chats) == 2
    assert "I prefer dark mode" in get_contents(ollama.chats[-1])[-1]
    assert "dark mode" in (await chat.why())[0].text
    assert "dark mode" not in json.dumps(chat.last_reply.details)


async def test_each_prompt_extends_the_last_up_to_the_previous_user_message(ollama):
    await Chat("old", "alice").invoke("My dog is called Rex")
    chat = Chat("s1", "alice")
    for message in ["What is my dog called?", "Tell me more", "And what about dogs?", "Thanks"]:
        await chat.invoke(message)
    for before, after in zip(ollama.chats[1:], ollama.chats[2:], strict=False):
        shared = len(before["messages"]) - 1
        assert after["messages"][:shared] == before["messages"][:shared]
        assert after["tools"] == before["tools"]
    assert [m["role"] for m in ollama.chats[-1]["messages"]].count("system") == 1
    assert "Today is" in get_contents(ollama.chats[-1])[-1]


async def test_one_agent_two_users_and_one_session_id_share_nothing(ollama):
    agent = Agent("chat")
    await Chat("s1", "alice", agent).invoke("My bike lock code is 4711")
    bob = Chat("s1", "bob", agent)
    await bob.invoke("What is my bike lock code?")
    assert "4711" not in ollama.prompt()
    assert len(await bob.history()) == 2


async def test_an_agent_recalls_only_its_own_conversations(ollama):
    await Chat("a", "alice", Agent()).invoke("My bike lock code is 4711")
    await Chat("b", "alice", Agent.named("fitcoach")).invoke("What is my bike lock code?")
    assert "4711" not in ollama.prompt()
    await Chat("c", "alice", Agent("plain")).invoke("What is my bike lock code?")
    assert "4711" in ollama.prompt()


async def test_a_conversation_keeps_its_agent(ollama):
    await Chat("s1", "alice", Agent.named("fitcoach")).invoke("Hello")
    await Chat("s1", "alice").invoke("Again")
    assert "FitCoach" in ollama.prompt()
    with pytest.raises(Conflict, match="fitcoach"):
        await Chat("s1", "alice", Agent()).invoke("Hello")
    with pytest.raises(NotFound, match="no agent named nobody"):
        await Chat("s2", "alice", Agent.named("nobody")).invoke("Hello")


async def test_concurrent_turns_are_serialized(ollama):
    await asyncio.gather(*(Chat("s1", "alice").invoke(f"message {n}") for n in range(8)))
    history = await Chat("s1", "alice").history()
    assert sorted(m.content for m in history[::2]) == [f"message {n}" for n in range(8)]
    assert [len(request["messages"]) for request in ollama.chats] == list(range(2, 18, 2))


async def test_turns_are_serialized_between_processes(ollama, cli):
    runs = [asyncio.to_thread(cli, "chat", f"message {n}", "-c", "s1") for n in range(3)]
    await asyncio.gather(*runs)
    assert [len(request["messages"]) for request in ollama.chats] == [2, 4, 6]


async def test_streaming_gives_the_reply_in_chunks(ollama):
    ollama.script("A reply of several pieces.", ScriptedResponse("Fine.", thinking="Hm."))
    chat = Chat("s1", "alice")
    chunks = [chunk async for chunk in chat.stream("Hello")]
    assert len(chunks) > 1
    assert "".join(chunks) == "A reply of several pieces."
    kinds = [type(event) async for event in chat.events("How are you?")]
    assert kinds == [Recall, Reasoning, Text, Reply]


def test_a_chat_outlives_event_loops(ollama):
    chat = Chat("s1", "alice")
    assert chat.invoke_sync("one") == "Noted."
    asyncio.run(chat.invoke("two"))
    asyncio.run(chat.invoke("three"))
    assert get_contents(ollama.chats[-1])[1:5] == ["one", "Noted.", "two", "Noted."]


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, ["one", "two", "three"]),
        ({"num_last_messages": 2}, ["two", "three"]),
        ({"num_last_messages": 0}, []),
        ({"full_session_memory": False}, []),
    ],
)
async def test_options_limit_the_window(ollama, options, sent):
    chat = Chat("s1", "alice", recall="off", **options)
    for message in ["one", "two", "three", "four"]:
        await chat.invoke(message)
    assert get_contents(ollama.chats[-1])[1:-1:2] == sent


async def test_incognito_recalls_and_stores_nothing(ollama, dump, sql):
    await Chat("s1", "alice").invoke("My dog is called Rex")
    chat = Chat("s2", "alice", Agent.named("fitcoach"), incognito=True)
    await chat.invoke("I have a secret: zanzibar")
    await chat.invoke("Go on")
    assert "zanzibar" in ollama.prompt()
    offered = {tool["function"]["name"] for tool in ollama.chats[-1]["tools"]}
    assert offered == {"search_memory", "forget", "get_weight_history"}
    assert len(await chat.history()) == 4
    await Chat("s3", "alice", incognito=True).invoke("What is my dog called?")
    assert "Rex" in ollama.prompt()
    assert "zanzibar" not in dump()
    assert sql("SELECT session_id FROM conversations") == [("s1",)]


async def test_a_lost_checkpoint_is_rebuilt_from_the_transcript(ollama, sql):
    chat = Chat("s1", "alice")
    await chat.invoke("one")
    await chat.invoke("two")
    assert sql("SELECT count(*) FROM checkpoints") == [(1,)]
    sql("DELETE FROM checkpoints")
    await chat.invoke("three")
    await chat.memory.add("four", conversation="s1")
    await chat.invoke("five")
    assert get_contents(ollama.chats[-1])[1:-1] == [
        *("one", "Noted.", "two", "Noted.", "three", "Noted.", "four")
    ]


async def test_rewinding_makes_a_branch_and_recall_reads_the_live_one(ollama):
    chat = Chat("s1", "alice")
    await chat.invoke("Hello")
    fork = chat.last_reply.id
    await chat.invoke("My parrot is called Kiwi")
    abandoned = chat.last_reply.id
    await chat.rewind(fork)
    await chat.invoke("My parrot is called Mango")
    assert "Kiwi" not in ollama.prompt()
    assert not any("Kiwi" in hit.text for hit in await chat.memory.search("parrot"))
    await chat.rewind(abandoned)
    assert [m.content for m in await chat.history()][::2] == ["Hello", "My parrot is called Kiwi"]
    assert "Kiwi" in (await chat.memory.search("parrot"))[0].text


async def test_the_context_size_is_sent_and_capped_and_nothing_may_be_cut(ollama):
    await Chat(agent=Agent("ollama/plain", max_context_tokens=32768)).invoke("Hello")
    await Chat(agent=Agent("chat", max_context_tokens=2048)).invoke("Hello")
    assert [request["options"]["num_ctx"] for request in ollama.chats] == [8192, 2048]
    assert all(r["truncate"] is r["shift"] is r["think"] is False for r in ollama.chats)


async def test_any_langchain_model_is_accepted(ollama):
    chat = Chat(agent=Agent(FakeListChatModel(responses=["<think>hm</think>Hi.", "A summary."])))
    assert await chat.invoke("Hello") == "Hi."
    assert ollama.chats == []
    await Chat(agent=Agent(ChatOllama(model="chat", temperature=0.1, num_ctx=4096))).invoke("Hi")
    assert ollama.chats[0]["options"] == {"temperature": 0.1, "num_ctx": 4096}
    assert ollama.chats[0]["truncate"] is False


@pytest.mark.parametrize(
    "create_invalid",
    [
        lambda: Chat(recall="everything"),
        lambda: Chat(num_last_messages=-1),
        lambda: Chat(user_id=""),
        lambda: Chat(session_id="a\0b"),
        lambda: Chat(agent="fitcoach"),
        lambda: Agent(max_context_tokens=10),
        lambda: Agent(tools=["no_such_tool"]),
        lambda: Agent(42),
        lambda: Chat().invoke_sync("  "),
        lambda: Chat(storage="mysql://db").invoke_sync("Hello"),
    ],
)
def test_an_invalid_argument_is_rejected(create_invalid):
    with pytest.raises(InvalidInput):
        create_invalid()


async def test_a_reply_that_echoes_the_recall_block_is_retried_without_it(ollama):
    await Chat("s1", "alice").invoke("My parrot is called Kiwi")
    ollama.script("<memories> and so on", "A fine name.", "<m> is no such tag.")
    for expected in ("A fine name.", "<m> is no such tag."):
        chat = Chat(user_id="alice")
        chunks = [chunk async for chunk in chat.stream("What is my parrot called?")]
        assert "".join(chunks) == chat.last_reply.text == expected
    assert ["Kiwi" in get_contents(request)[-1] for request in ollama.chats[1:]] == [
        True,
        False,
        True,
    ]


async def test_no_reply_waits_for_the_embedding_of_stored_turns(settings, ollama, sql):
    def block_stored_texts(path, body, connection):
        if path == "/api/embed" and "Noted." in body["input"]:
            unblock.wait(60)
        return False

    unblock, ollama.intercept = threading.Event(), block_stored_texts
    async with Chat("s1", "alice") as chat:
        await chat.invoke("My heron is called Pike")
        await Chat("s2", "alice").invoke("What is my heron called?")
        assert "Pike" in ollama.prompt()
        assert sql("SELECT count(vector), count(*) FROM passages") == [(0, 4)]
        unblock.set()
        await wait_until(lambda: sql("SELECT count(vector) FROM passages") == [(4,)])
