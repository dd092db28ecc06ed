"""A client executes its own tools, and sends their results in a further request."""

import json

import openai
import pytest

from tests.support.openai_client import build_tool, build_user_message
from tests.support.scripted_ollama import ScriptedResponse

READ_FILE = build_tool("read_file", path={"type": "string"})
QUESTION = build_user_message("Which port does the server use?")


def call_tool(name="read_file", text="", **arguments):
    return ScriptedResponse(text, calls=[(name, arguments)])


def build_round(choice, *results):
    """Return the messages that a client appends after it has executed the calls of `choice`."""
    assert choice.finish_reason == "tool_calls"
    return [
        choice.message.model_dump(exclude_none=True),
        *(
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(choice.message.tool_calls, results, strict=True)
        ),
    ]


def list_offered_tools(ollama):
    return [tool["function"]["name"] for tool in ollama.chats[-1].get("tools", [])]


@pytest.mark.parametrize("stream", [False, True])
def test_results_continue_the_turn_which_is_stored_once(
    client, complete, ollama, get_live_texts, sql, stream
):
    def request_choice(messages):
        if not stream:
            return complete(messages, tools=[READ_FILE]).choices[0]
        options = {"model": "assistant", "messages": messages, "tools": [READ_FILE]}
        with client.chat.completions.stream(**options) as events:
            return events.get_final_completion().choices[0]

    complete([build_user_message("The server is called quokka")])
    calls = [("read_file", {"path": "a.toml"}), ("read_file", {"path": "é.toml"})]
    ollama.script(ScriptedResponse("Let me look.", calls=calls), call_tool(path="c"), "Port 81.")
    choice = request_choice(messages := [QUESTION])
    assert READ_FILE in ollama.chats[-1]["tools"] and choice.message.content == "Let me look."
    assert json.loads(choice.message.tool_calls[1].function.arguments) == {"path": "é.toml"}

    messages += build_round(choice, "first", "second")
    messages += build_round(request_choice(messages), "port = 81")
    assert len(get_live_texts()) == 1
    choice = request_choice(messages)
    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)
    results = [m["content"] for m in ollama.chats[-1]["messages"] if m["role"] == "tool"]
    assert results == ["first", "second", "port = 81"] and "quokka" in ollama.prompt()

    request_choice([*messages, {"role": "assistant", "content": "Port 81."}, QUESTION])
    assert get_live_texts()[1:] == [
        [QUESTION["content"], "Port 81.", QUESTION["content"], "Noted."]
    ]
    assert sql("SELECT count(*) FROM conversations") == [(2,)]


def test_results_can_be_sent_again_after_a_failure_or_a_lost_reply(
    complete, ollama, get_live_texts
):
    ollama.script(call_tool(path="a"), ScriptedResponse(status=400), "Lost.", "Port 81.")
    messages = [QUESTION, *build_round(complete([QUESTION], tools=[READ_FILE]).choices[0], "81")]
    with pytest.raises(openai.InternalServerError):
        complete(messages, tools=[READ_FILE])
    for _ in range(2):
        complete(messages, tools=[READ_FILE])
    assert get_live_texts() == [[QUESTION["content"], "Port 81."]]


def test_a_message_after_an_abandoned_call_is_a_new_turn(complete, ollama, get_live_texts):
    ollama.script(call_tool(path="a"))
    response, _ = build_round(complete([QUESTION], tools=[READ_FILE]).choices[0], "")
    complete([QUESTION, response, build_user_message("Never mind")], tools=[READ_FILE])
    assert get_live_texts() == [[QUESTION["content"], "Never mind", "Noted."]]


def test_the_agents_own_call_runs_once_and_stays_in_the_turn(complete, ollama, sql):
    calls = [("read_file", {"path": "a"}), ("search_memory", {"query": "port"})]
    ollama.script(ScriptedResponse(calls=calls), "Port 81.")
    choice = complete([QUESTION], tools=[READ_FILE]).choices[0]
    complete([QUESTION, *build_round(choice, "81")], tools=[READ_FILE])

    results = [m["tool_name"] for m in ollama.chats[-1]["messages"] if m["role"] == "tool"]
    [(stored,)] = sql("SELECT details->'tool_calls' FROM messages WHERE role = 'assistant'")
    assert results == [use["name"] for use in stored] == ["search_memory", "read_file"]


def test_a_clients_tool_may_have_the_name_of_a_built_in_one(complete, ollama):
    tools = [build_tool("search_memory"), build_tool("client_search_memory")]
    ollama.script(call_tool("client_client_search_memory"))
    choice = complete([QUESTION], tools=tools).choices[0]
    offered = list_offered_tools(ollama)
    assert len(set(offered)) == len(offered) and "search_memory" in offered
    assert choice.message.tool_calls[0].function.name == "search_memory"
    complete([QUESTION, *build_round(choice, "nothing")], tools=tools)
    assert ollama.chats[-1]["messages"][-1]["tool_name"] == "client_client_search_memory"


def test_many_rounds_of_long_results_fit_the_context(complete, ollama, get_live_texts):
    messages = [QUESTION]
    for index in range(10):
        ollama.script(call_tool(path=str(index)))
        choice = complete(messages, tools=[READ_FILE]).choices[0]
        messages += build_round(choice, "some words " * 700 + f"end of {index}")
    complete(messages, tools=[READ_FILE])
    assert "end of 9" in ollama.prompt() and "end of 0" not in ollama.prompt()
    assert get_live_texts() == [[QUESTION["content"], "Noted."]]


@pytest.mark.parametrize(("tool_count", "offers_all"), [(35, True), (300, False)])
def test_large_schemas_are_shortened_to_fit_the_context(complete, ollama, tool_count, offers_all):
    text = "Finds a record. " + "It has a long explanation of its usage. " * 10
    title = {"type": "string", "description": text}
    tools = [build_tool(f"find_{index}", text, title=title) for index in range(tool_count)]
    assert complete(tools=tools).choices[0].message.content == "Noted."
    assert (
        build_tool("find_0", "Finds a record", title={"type": "string"})
        in ollama.chats[-1]["tools"]
    )
    assert (f"find_{tool_count - 1}" in list_offered_tools(ollama)) == offers_all


def test_an_oversized_tool_is_omitted_with_a_warning_or_refused_if_required(
    complete, ollama, caplog
):
    oversized = build_tool("pick", choice={"enum": [f"option {n}" for n in range(5000)]})
    complete(tools=[oversized, READ_FILE])
    assert "pick" not in list_offered_tools(ollama) and "read_file" in list_offered_tools(ollama)
    assert "1 of the client's 2 tools can't be offered" in caplog.text

    with pytest.raises(openai.BadRequestError, match="can't be offered") as error:
        complete(tools=[oversized], tool_choice="required")
    assert error.value.code == "context_length_exceeded"


def test_tool_choice_and_parallel_tool_calls_are_honoured(complete, ollama):
    tools = [READ_FILE, build_tool("list_files")]
    complete(tools=tools, tool_choice="none")
    assert "read_file" not in list_offered_tools(ollama)

    ollama.script({"tool": "list_files", "arguments": {}})
    named = {"type": "function", "function": {"name": "list_files"}}
    [call] = complete(tools=tools, tool_choice=named).choices[0].message.tool_calls
    schema = str(ollama.chats[-1]["format"])
    assert (
        call.function.name == "list_files" and "read_file" not in schema and "reply" not in schema
    )

    ollama.script(ScriptedResponse(calls=[("list_files", {}), ("read_file", {"path": "a"})]))
    assert len(complete(tools=tools, parallel_tool_calls=False).choices[0].message.tool_calls) == 1


@pytest.mark.parametrize("model", ["assistant", "assistant:task"])
@pytest.mark.parametrize("chat_model", ["chat", "plain"])
def test_tools_work_without_memory_and_without_native_tool_calling(
    complete, ollama, sql, get_live_texts, model, chat_model
):
    sql("UPDATE agents SET model = %s", [chat_model])
    emulated = {"tool": "read_file", "arguments": {"path": "a"}}
    ollama.script(call_tool(path="a") if chat_model == "chat" else emulated, "Port 81.")
    choice = complete([QUESTION], model, tools=[READ_FILE]).choices[0]
    reply = complete([QUESTION, *build_round(choice, "port = 81")], model, tools=[READ_FILE])
    assert reply.choices[0].message.content == "Port 81." and "port = 81" in ollama.prompt()
    assert len(get_live_texts()) == (model == "assistant")
