"""`Chat.events`, which reads the graph's stream."""

import asyncio
import threading
from dataclasses import FrozenInstanceError

import pytest
from langgraph.config import get_stream_writer
from langgraph.runtime import get_runtime

from memorist import Agent, Chat
from memorist.core.events import Recall, Reply, Text, ToolUse
from memorist.models.sampling import Sampling
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")


async def get_contents(chat):
    return [message.content for message in await chat.history()]


async def test_a_tools_own_stream_data_is_not_an_event(ollama):
    async def report_progress() -> str:
        get_stream_writer()({"type": "text", "text": "Half done"})
        return "Done."

    ollama.script(ScriptedResponse(calls=[("report_progress", {})]), "Ok")
    events = [event async for event in Chat(agent=Agent(tools=[report_progress])).events("Go")]
    assert [type(event) for event in events] == [Recall, ToolUse, Text, Reply]
    assert events[2] == Text("Ok")


async def test_the_context_is_immutable_and_its_repr_has_no_settings(ollama, database):
    contexts = []

    async def capture_context() -> str:
        contexts.append(get_runtime().context)
        return "Done."

    ollama.script(ScriptedResponse(calls=[("capture_context", {})]), "Ok")
    await Chat("s1", "alice", Agent(tools=[capture_context])).invoke("Go")
    [context] = contexts
    assert context.account.user_id == "alice"
    assert database not in repr(context)
    with pytest.raises(FrozenInstanceError):
        context.is_replay = True


async def test_a_new_turn_cancels_a_stream_that_was_left_open(ollama):
    gate = threading.Event()
    ollama.script(ScriptedResponse("A long, long reply", gate=gate))
    chat = Chat("s1", "alice")
    stream = chat.stream("First")
    assert await anext(stream)
    gate.set()
    assert await chat.invoke("Second") == "Noted."
    assert await get_contents(chat) == ["Second", "Noted."]


async def test_concurrent_turns_on_one_chat_are_all_stored(ollama):
    chat = Chat("s1", "alice")
    await asyncio.gather(chat.invoke("one"), chat.invoke("two"))
    assert sorted((await get_contents(chat))[::2]) == ["one", "two"]


async def test_each_event_can_be_read_by_another_task(ollama):
    chat = Chat("s1", "alice")
    events = chat.events("Hello")

    async def read_event():
        return await anext(events)

    while not isinstance(await asyncio.create_task(read_event()), Reply):
        pass
    await chat.invoke("Again")
    assert await get_contents(chat) == ["Hello", "Noted.", "Again", "Noted."]


async def test_only_the_truncated_reply_is_marked(ollama):
    ollama.script(ScriptedResponse("Half a", done_reason="length"), "Whole.")
    chat = Chat("s1", "alice", sampling=Sampling(max_tokens=2))
    await chat.invoke("One")
    assert chat.last_reply.details["cut_short"] is True
    await chat.invoke("Two")
    assert "cut_short" not in chat.last_reply.details
