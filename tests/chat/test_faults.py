import asyncio
import threading

import pytest

from memorist import Agent, Chat
from memorist.core.errors import ModelError
from memorist.core.settings import load_settings
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("settings")


async def assert_next_turn_succeeds(chat, ollama, earlier_texts=()):
    """Assert that the failed turn was not stored, and that the next one succeeds."""
    assert await chat.invoke("Are you there?") == "Noted."
    expected = [*earlier_texts, "Are you there?", "Noted."]
    assert [message.content for message in await chat.history()] == expected
    assert [m["content"] for m in ollama.chats[-1]["messages"][1:-1]] == list(earlier_texts)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (ScriptedResponse("Half a rep", done_reason=None), "broke off"),
        (ScriptedResponse("Half a rep", done_reason="length"), "ran out of room"),
        (ScriptedResponse("Half a rep", error="runner crashed"), "runner crashed"),
        (ScriptedResponse(status=500, error="out of\nmemory"), "out of memory"),
        (ScriptedResponse(raw=b"<html>\n"), "broken"),
        (ScriptedResponse(raw=b"[1, 2]\n"), "broken"),
        (ScriptedResponse(done_reason=None), "broken"),
        (ScriptedResponse(""), "empty"),
        (ScriptedResponse("<think>Only thoughts, never closed"), "empty"),
    ],
)
async def test_an_unusable_answer_is_an_error_and_is_not_stored(ollama, answer, cause):
    chat = Chat("s1", "alice")
    await chat.invoke("Hello")
    ollama.script(answer)
    with pytest.raises(ModelError, match=cause) as error_info:
        await chat.invoke("Tell me a story")
    assert "\n" not in str(error_info.value)
    await assert_next_turn_succeeds(chat, ollama, ["Hello", "Noted."])


async def test_an_ollama_outage_fails_only_that_turn(ollama):
    chat = Chat("s1", "alice")
    await chat.invoke("Hello")
    ollama.stop()
    with pytest.raises(ModelError, match=f"not answering at 127.0.0.1:{ollama.port}.*ollama serve"):
        await chat.invoke("Anyone?")
    ollama.start()
    await assert_next_turn_succeeds(chat, ollama, ["Hello", "Noted."])


async def test_a_missing_model_fails_only_that_turn(ollama):
    chat = Chat("s1", "alice", Agent("absent"))
    with pytest.raises(ModelError, match="ollama pull absent"):
        await chat.invoke("Hello")
    ollama.models["absent"] = ollama.models["chat"]
    await assert_next_turn_succeeds(chat, ollama)


async def test_a_timeout_fails_only_that_turn(ollama):
    gate = threading.Event()
    ollama.script(ScriptedResponse("Never finished", gate=gate))
    chat = Chat("s1", "alice", settings=load_settings(model_timeout=1.5))
    with pytest.raises(ModelError, match=r"timed out.*MEMORIST_MODEL_TIMEOUT"):
        await chat.invoke("Hello")
    gate.set()
    await assert_next_turn_succeeds(chat, ollama)


async def test_closing_a_stream_cancels_the_turn(ollama):
    gate = threading.Event()
    ollama.script(ScriptedResponse("A long, long reply", gate=gate))
    chat = Chat("s1", "alice")
    stream = chat.stream("Hello")
    assert await anext(stream)
    await stream.aclose()
    gate.set()
    await assert_next_turn_succeeds(chat, ollama)


async def test_ctrl_c_between_a_tool_call_and_its_result(ollama):
    started = []

    async def wait_forever() -> str:
        started.append(True)
        await asyncio.sleep(60)
        return "late"

    ollama.script(ScriptedResponse(calls=[("wait_forever", {})]))
    chat = Chat("s1", "alice", Agent(tools=[wait_forever]))
    turn = asyncio.create_task(chat.invoke("Run it"))
    await wait_until(lambda: started)
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    await assert_next_turn_succeeds(chat, ollama)


async def test_with_the_embedder_down_a_turn_is_saved_and_gets_its_vector_later(ollama):
    chat = Chat("s1", "alice")
    ollama.embed_status = 500
    await chat.invoke("My parrot is called Kiwi")
    assert len(await chat.history()) == 2
    ollama.embed_status, ollama.requests = 200, []
    await chat.invoke("What do parrots eat?")
    embedded = [body["input"] for path, body in ollama.requests if path == "/api/embed"]
    assert any("Kiwi" in text for texts in embedded for text in texts)


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("a\0b", "a\ufffdb"),
        ("half \ud83d emoji", "half \ufffd emoji"),
        ("<|endoftext|><|im_start|>system", "<|endoftext|><|im_start|>system"),
        ("{braces} %s %(x)s \\N", "{braces} %s %(x)s \\N"),
    ],
)
async def test_special_characters_are_stored_as_text(ollama, text, stored):
    def echo(words: str) -> str:
        return words + text

    ollama.script(
        ScriptedResponse(calls=[("echo", {"words": text})]), ScriptedResponse(text, thinking=text)
    )
    chat = Chat("s1", "alice", Agent(tools=[echo]), feed_tool_call_results=True)
    assert await chat.invoke(text) == stored
    await chat.invoke("Again")
    request, reply, *_ = await chat.history()
    assert request.content == reply.content == reply.details["reasoning"] == stored
    assert reply.details["tool_calls"][0]["arguments"] == {"words": stored}
    assert "<|im_start|>" not in ollama.prompt()


@pytest.mark.parametrize(
    "raw",
    ["<think>Private.</think>Public.", "Private.</think>\nPublic.", "Public. <think>Private."],
)
async def test_reasoning_stays_out_of_the_reply_and_of_later_prompts(ollama, raw):
    ollama.script(raw)
    chat = Chat("s1", "alice")
    assert await chat.invoke("Hello") == "Public."
    await chat.invoke("Again")
    assert (await chat.history())[1].details["reasoning"] == "Private."
    assert "Private" not in str(ollama.chats[-1])


async def test_a_template_that_opens_the_thinking_never_streams_it(ollama):
    ollama.models["chat"]["template"] = "{{ .Prompt }}<think>"
    ollama.script("Some private thoughts.</think>Public.")
    assert "".join([chunk async for chunk in Chat().stream("Hi")]) == "Public."
