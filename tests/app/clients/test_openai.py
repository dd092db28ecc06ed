import threading

import openai
import pytest

from tests.support.openai_client import build_user_message, create_client
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call
from tests.support.waiting import wait_until

HI = [{"role": "user", "content": "hi"}]
TOOL = {"type": "function", "function": {"name": "f"}}


def test_a_chat_whole_and_streamed_is_stored_once_and_recalled(
    client, complete, ollama, get_live_texts
):
    assert [m.id for m in client.models.list()] == ["assistant", "fitcoach", "assistant:task"]
    assert client.models.retrieve("fitcoach").id == "fitcoach"
    ollama.script(
        ScriptedResponse("A fine\nanimal.", thinking="Hm."),
        ScriptedResponse("Good name.", thinking="So."),
    )
    system_messages = [
        {"role": "system", "content": "Be terse."},
        {"role": "developer", "content": "Rhyme."},
    ]
    first = complete([*system_messages, build_user_message("My pet is a quokka")])
    message = first.choices[0].message
    assert (message.content, message.reasoning_content) == ("A fine\nanimal.", "Hm.")
    assert first.usage.total_tokens > first.usage.prompt_tokens > 0
    system = ollama.chats[-1]["messages"][0]["content"]
    assert system.startswith("You are a helpful") and system.endswith("Be terse.\n\nRhyme.")

    parts = [{"type": "text", "text": "My pet is"}, {"type": "text", "text": "a quokka"}]
    resent = {"role": "assistant", "content": "<think>Hm.</think>\n\nA fine animal.\n"}
    history = [build_user_message(parts), resent, build_user_message("He is Bo")]
    *chunks, end, usage = complete(history, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Good name."
    assert end.choices[0].finish_reason == "stop" and usage.usage.completion_tokens > 0
    assert get_live_texts() == [["My pet is a quokka", "A fine\nanimal.", "He is Bo", "Good name."]]

    complete([build_user_message("What is my pet?")])
    assert "quokka" in ollama.prompt()


def test_sampling_options_reach_the_model_for_that_request_only(complete, ollama, get_live_texts):
    ollama.script(ScriptedResponse("Once upon", done_reason="length"))
    options = {"temperature": 0, "top_p": 0.5, "seed": 7, "presence_penalty": 1}
    ignored_options = {
        "n": 1,
        "user": "someone",
        "tools": [],
        "logprobs": False,
        "logit_bias": None,
        "reasoning_effort": "high",
        "tool_choice": "none",
        "extra_body": {"prompt_cache_options": {"mode": "implicit"}, "a_future_hint": 1},
    }
    reply = complete(max_completion_tokens=2, stop="END", **options, **ignored_options)
    expected_options = options | {"num_predict": 2, "stop": ["END"], "num_ctx": 8192}
    assert ollama.chats[-1]["options"] == expected_options
    assert reply.choices[0].finish_reason == "length" and get_live_texts() == [["hi", "Once upon"]]

    ollama.script(ScriptedResponse("Out of room", done_reason="length"))
    with pytest.raises(openai.InternalServerError, match="ran out of room"):
        complete([build_user_message("More")])
    assert ollama.chats[-1]["options"] == {"num_ctx": 8192}


def test_a_stateless_request_recalls_and_stores_nothing(complete, ollama, dump):
    complete([build_user_message("My pet is a quokka")])
    before = dump()
    complete(
        [build_user_message("Name my pet in a title")],
        "fitcoach:task",
        response_format={"type": "json_object"},
    )
    assert ollama.chats[-1]["format"] == {"type": "object"}
    list(complete([build_user_message("Name my pet in a title")], "assistant:task", stream=True))
    for default_prompt in (
        "### Task:\nGenerate tags.\n<chat_history>\nUSER: my pet\n</chat_history>",
        "Donne un titre.\n<chat_history>\nUSER: my pet\n</chat_history>",
        "Your task is to reflect the speaker's likely facial expression. Message: ```my pet```",
        "Provide a concise, 5-word-or-less title for the conversation. My pet",
        "Given the following... please reply with a title for the chat. My pet",
    ):
        complete([build_user_message(default_prompt)])
        assert ollama.prompt() == default_prompt
    assert "quokka" not in str(ollama.chats[1:])
    assert dump().count("my pet") == before.count("my pet")


def test_store_false_is_a_normal_turn(complete, ollama, get_live_texts):
    complete([build_user_message("My pet is a quokka")], store=False)
    complete([build_user_message("What is my pet?")], store=False)
    assert "quokka" in ollama.prompt() and "You are a helpful" in ollama.prompt()
    assert len(get_live_texts()) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_has_openais_code(complete, ollama, stream):
    overflow = "request (9000 tokens) exceeds the available context size (8192 tokens)"
    ollama.respond = lambda request: ScriptedResponse(status=400, error=overflow)
    for model in ("assistant", "assistant:task"):
        with pytest.raises(openai.BadRequestError) as caught:
            complete([build_user_message("word " * 9000)], model, stream=stream)
        assert caught.value.code == "context_length_exceeded"


def test_what_is_not_supported_is_a_400_that_names_it(complete, ollama):
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]
    for param, value in [
        ("n", 2),
        ("tools", [{"type": "custom", "custom": {"name": "f"}}]),
        ("functions", [TOOL["function"]]),
        ("web_search_options", {}),
        ("tool_choice", "required"),
        ("logprobs", True),
        ("response_format", {"type": "json_object"}),
        ("temperature", 3),
        ("messages", []),
        ("messages", [build_user_message([{"type": "input_audio"}])]),
        ("messages", [*HI, {"role": "tool", "tool_call_id": "1", "content": "42"}]),
        ("messages", [*HI, {"role": "assistant", "content": "Well"}]),
    ]:
        with pytest.raises(openai.BadRequestError) as caught:
            complete(**{param: value})
        assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")
    assert ollama.chats == []

    tool_call_message = {"role": "assistant", "tool_calls": [{"id": "1", **TOOL}]}
    complete(
        [
            build_user_message(image),
            *HI,
            tool_call_message,
            {"role": "tool", "content": "42"},
            build_user_message("Go on"),
        ]
    )
    assert "42" not in ollama.prompt()


def test_every_error_has_openais_format(start_server, monkeypatch, ollama):
    monkeypatch.setenv("MEMORIST_REQUESTS_PER_MINUTE", "5")
    monkeypatch.setenv("MEMORIST_MAX_BODY_BYTES", "1000")
    server = start_server()
    client = create_client(server, server.key("alice"))
    create = client.chat.completions.create
    ollama.script(ScriptedResponse(status=400))
    for status, call in [
        (401, create_client(server, "wrong").models.list),
        (404, lambda: create(model="gpt-4o", messages=HI)),
        (404, lambda: client.embeddings.create(model="assistant", input="hi")),
        (413, lambda: create(model="assistant", messages=[build_user_message("x" * 1000)])),
        (400, lambda: create(model="assistant", messages=[build_user_message(" ")])),
        (502, lambda: create(model="assistant", messages=HI, stream=True)),
        (429, client.models.list),
    ]:
        with pytest.raises(openai.APIStatusError) as caught:
            call()
        assert caught.value.status_code == status
        assert caught.value.body.keys() == {"message", "type", "param", "code"}


async def test_a_stream_that_fails_or_is_closed_stores_nothing(
    complete, ollama, get_live_texts, sql
):
    ollama.script(ScriptedResponse("Half a reply", error="the runner died"))
    with pytest.raises(openai.APIError, match="the runner died"):
        list(complete(stream=True))
    assert get_live_texts() == []

    messages = [*HI, complete().choices[0].message, build_user_message("More")]
    complete(messages)
    gate = threading.Event()
    ollama.script(ScriptedResponse("Another reply", gate=gate))
    with complete(messages, stream=True) as stream:
        next(stream)
        assert get_live_texts() == [["hi", "Noted."]]
    await wait_until(lambda: get_live_texts() == [["hi", "Noted.", "More", "Noted."]])
    gate.set()
    assert sql("SELECT count(*) FROM messages") == [(4,)]


def test_forgetting_is_confirmed_and_holds_through_a_stream(complete, ollama, dump):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    history = []
    for text in ("My locker code is zx4711", "Forget my locker code", "yes", "What is it?"):
        history.append(build_user_message(text))
        reply = "".join(
            chunk.choices[0].delta.content or "" for chunk in complete(history, stream=True)
        )
        history.append({"role": "assistant", "content": reply})
    assert "zx4711" in history[3]["content"] and history[5]["content"].startswith("Forgotten")
    assert "zx4711" not in dump() + ollama.prompt()
