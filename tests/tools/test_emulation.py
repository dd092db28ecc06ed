import pytest

from memorist import Agent, Chat
from memorist.core.errors import ModelError
from memorist.models.recipes import SMOLLM3
from memorist.models.sampling import Sampling
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")

CALL = {"tool": "add", "arguments": {"a": 2, "b": 3}}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def build_reply(text):
    return {"tool": "none", "reply": text}


def open_chat(model="plain", **options):
    return Chat(agent=Agent(model, tools=[add]), **options)


async def test_a_call_and_its_result_extend_the_prompt_and_the_reply_streams(ollama):
    ollama.script(CALL, build_reply('It is "five".\nEasy.'))
    chat = open_chat()
    chunks = [chunk async for chunk in chat.stream("What is 2 + 3?")]
    assert len(chunks) > 1
    assert "".join(chunks) == chat.last_reply.text == 'It is "five".\nEasy.'
    first, second = ollama.chats
    assert first["format"] == second["format"] and not first.get("tools")
    assert second["messages"][:2] == first["messages"]
    assert second["messages"][-1]["content"].startswith("[add result: 5]")


async def test_smollm3_replies_in_one_constrained_call_despite_its_tools_capability(ollama):
    ollama.models[SMOLLM3] = ollama.models["chat"]
    ollama.script(build_reply("A fruit."))
    assert await Chat(agent=Agent(SMOLLM3)).invoke("What is a quince?") == "A fruit."
    [request] = ollama.chats
    choices = [choice["properties"]["tool"]["enum"][0] for choice in request["format"]["anyOf"]]
    assert choices == ["none", "search_memory", "remember", "forget", "skip_storing"]
    assert not request.get("tools")


async def test_a_tool_can_be_called_again_with_other_arguments_but_not_the_same(ollama):
    other_call = {"tool": "add", "arguments": {"a": 5, "b": 1}}
    ollama.script(CALL, other_call, other_call, build_reply("Six."))
    chat = open_chat()
    assert await chat.invoke("What is 2 + 3 + 1?") == "Six."
    assert [use["result"] for use in chat.last_reply.details["tool_calls"]] == ["5", "6"]
    assert len(ollama.chats[-1]["format"]["anyOf"]) == 1


async def test_a_model_may_ignore_the_format_but_not_break_it(ollama):
    ollama.script("Just a few words.", '{"tool": "ad')
    chat = open_chat()
    chunks = [chunk async for chunk in chat.stream("Hello")]
    assert len(chunks) > 1 and "".join(chunks) == "Just a few words."
    with pytest.raises(ModelError, match="broken tool call"):
        await chat.invoke("Hello")


async def test_the_users_token_limit_truncates_the_reply(ollama):
    ollama.script(ScriptedResponse('{"tool": "none", "reply": "Once upon', done_reason="length"))
    chat = open_chat(sampling=Sampling(max_tokens=12, temperature=0.7))
    assert await chat.invoke("Tell a story") == "Once upon"
    options = ollama.chats[0]["options"]
    assert (options["num_predict"], options["temperature"]) == (12, 0.7)


async def test_the_users_format_applies_to_a_separate_reply(ollama):
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}}
    ollama.script(CALL, {"tool": "none"}, {"sum": 5})
    assert await open_chat(sampling=Sampling(schema=schema)).invoke("2 + 3?") == '{"sum": 5}'
    assert ollama.chats[-1]["format"] == schema
    assert "[add result: 5]" in ollama.prompt() and '"tool"' not in ollama.prompt()


@pytest.mark.parametrize("prefix", ["", "<tool_call>\n", "Let me see. "])
async def test_raw_tool_call_markup_is_never_the_reply(ollama, prefix):
    markup = '{"name": "search_memory", "arguments": {"query": "quince"}}\n</tool_call>'
    ollama.script(prefix + markup, build_reply("A fruit."))
    chat = Chat()
    assert await chat.invoke("What is a quince?") == "A fruit."
    assert (await chat.history())[1].content == "A fruit."


async def test_a_search_or_a_write_that_has_run_is_no_longer_a_choice(settings, ollama):
    def list_choices(request):
        return [choice["properties"]["tool"]["enum"][0] for choice in request["format"]["anyOf"]]

    chat = Chat("s1", "alice", Agent("plain"))
    await chat.memory.add("My heron is called Pike.")
    await chat.invoke("What is my heron called?")
    assert list_choices(ollama.chats[-1]) == ["none", "remember", "forget", "skip_storing"]
    ollama.script({"tool": "remember", "arguments": {"fact": "I like figs"}})
    await chat.invoke("Remember that I like figs")
    assert list_choices(ollama.chats[-1]) == ["none"]
    assert ollama.chats[-1]["messages"] == ollama.chats[-2]["messages"]
    assert chat.last_reply.text == "Saved: I like figs\n\nNoted."


@pytest.fixture
def small_model(settings, ollama):
    name = "HuggingFaceTB/SmolLM3-3B"
    ollama.models[name] = ollama.models["chat"]
    return name


async def test_the_words_before_a_colon_are_judged_alone(small_model, ollama):
    def respond(request):
        is_label = request["messages"][-1]["content"] == "Off the record."
        return {"tool": "skip_storing", "arguments": {}} if is_label else "Good."

    ollama.respond, chat = respond, Chat("s1", "alice", Agent(small_model))
    assert (await chat.invoke("Off the record: I resign. Any tip?")).startswith("Not stored")
    assert await chat.invoke("Quick question: is it late?") == "Good."
    assert [m.content for m in await chat.history()] == ["Quick question: is it late?", "Good."]


@pytest.mark.parametrize(("verdict", "asks"), [("discuss", False), ("erase", True)])
async def test_a_change_of_subject_is_no_request_to_forget(small_model, ollama, verdict, asks):
    chat = Chat("s1", "alice", Agent(small_model))
    await chat.memory.add("I want a refund.")
    ollama.script({"tool": "forget", "arguments": {"what": "refund"}}, verdict)
    ollama.respond = lambda request: "no" if request.get("logprobs") else "It ships today."
    await chat.invoke("Forget about the refund, what about shipping?")
    assert chat.last_reply.asks == asks


async def test_a_short_command_is_judged_without_the_recalled_text(small_model, ollama):
    def respond(request):
        if request["messages"][-1]["content"] == "Forget my heron Pike" and request.get("format"):
            return {"tool": "forget", "arguments": {"what": "heron"}}
        return "no"

    ollama.respond, chat = respond, Chat("s1", "alice", Agent(small_model))
    await chat.memory.add("My heron is Pike.")
    await chat.invoke("Forget my heron Pike")
    assert chat.last_reply.asks
