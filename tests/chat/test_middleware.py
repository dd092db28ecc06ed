"""`MemoryMiddleware` and `Memory.get_tools` in LangChain's `create_agent`."""

import asyncio
import json
import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_ollama import ChatOllama
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from memorist import Chat, Memory, MemoryMiddleware
from memorist.core.errors import Conflict, InvalidInput
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")


@dataclass
class Context:
    user_id: str | None = None


def refund_order(order_id: str) -> str:
    """Refund an order."""
    return "Refunded." if interrupt({"order_id": order_id}) else "Declined."


def get_weather(city: str) -> str:
    """Get the weather."""
    return "Rain."


class CallerAgent:
    def __init__(self, is_async, model, middleware, tools=(refund_order, get_weather)):
        self.is_async, self.saver = is_async, InMemorySaver()
        self.graph = create_agent(
            model,
            list(tools),
            system_prompt="Be brief.",
            middleware=middleware,
            context_schema=Context,
            checkpointer=self.saver,
        )

    async def send(self, message, thread="t1", user="alice", config=None):
        is_message = not isinstance(message, Command | None)
        graph_input = {"messages": [HumanMessage(message)]} if is_message else message
        config, context = config or {"configurable": {"thread_id": thread}}, Context(user)
        if self.is_async:
            return await self.graph.ainvoke(graph_input, config, context=context)
        return await asyncio.to_thread(self.graph.invoke, graph_input, config, context=context)


@pytest.fixture
def model(ollama):
    return ChatOllama(model="chat", base_url=ollama.url)


@pytest.fixture(params=[True, False], ids=["ainvoke", "invoke"])
def agent(request, model):
    return CallerAgent(request.param, model, [MemoryMiddleware()])


async def get_texts(thread="t1"):
    return [message.content for message in await Chat(thread, "alice").history()]


async def test_another_thread_recalls_and_the_checkpoints_hold_no_recalled_text(agent, ollama):
    await Chat("earlier", "alice").invoke("My bicycle is a green Brompton")
    await Memory("alice").add_fact("I live in Oslo")
    state = await agent.send("What colour is my bicycle?")
    system, request = (message["content"] for message in ollama.chats[-1]["messages"])
    assert system.startswith("Be brief.") and "Oslo" in system
    assert "green Brompton" in request and request.endswith("What colour is my bicycle?")
    assert state.keys() == {"messages"}
    checkpoints = repr((agent.saver.storage, agent.saver.blobs, agent.saver.writes))
    assert "bicycle" in checkpoints and "Brompton" not in checkpoints and "Oslo" not in checkpoints
    assert "green Brompton" in [quote.text[-14:] for quote in await Chat("t1", "alice").why()]
    await agent.send("What colour is my bicycle?", thread="t2", user="bob")
    assert "Brompton" not in ollama.prompt()


async def test_the_visible_turns_are_not_recalled_again(agent, ollama):
    await agent.send("My bicycle is a green Brompton")
    await agent.send("What colour is my bicycle?")
    assert ollama.prompt().count("Brompton") == 1
    await agent.send("What colour is my bicycle?", thread="t2")
    assert "Brompton" in ollama.prompt()


async def test_a_turn_with_a_tool_call_and_an_interrupt_is_stored_once(agent, ollama):
    ollama.script(
        ScriptedResponse(calls=[("get_weather", {"city": "Oslo\0"})]),
        ScriptedResponse(calls=[("refund_order", {"order_id": "12"})]),
        "<think>It worked.</think>It is refunded.",
    )
    assert "__interrupt__" in await agent.send("Refund order 12 if it rains")
    assert await get_texts() == []
    await agent.send(Command(resume=True))
    request, reply = await Chat("t1", "alice").history()
    assert (request.content, reply.content) == ("Refund order 12 if it rains", "It is refunded.")
    assert [use["result"] for use in reply.details["tool_calls"]] == ["Rain.", "Refunded."]


async def test_a_replayed_turn_replaces_its_stored_copy(agent, ollama):
    ollama.script("First.", "Second.")
    await agent.send("Tell me a joke")
    history = agent.graph.get_state_history({"configurable": {"thread_id": "t1"}})
    await agent.send(None, config=next(s for s in history if s.next == ("model",)).config)
    assert await get_texts() == ["Tell me a joke", "Second."]


@pytest.mark.parametrize("user", [None, ""])
async def test_a_missing_user_is_an_error(agent, ollama, sql, user):
    with pytest.raises(InvalidInput, match=r"user.id"):
        await agent.send("Hello", user=user)
    assert (ollama.chats, sql("SELECT FROM users")) == ([], [])


async def test_a_forgotten_turn_leaves_recall_and_the_callers_prompt(agent, ollama, dump):
    await agent.send("My locker code is 48151623")
    await agent.send("The weather is fine")
    await Memory("alice").forget("locker code")
    await agent.send("What was the code?")
    assert "48151623" not in ollama.prompt() + dump()
    assert "The weather is fine" in ollama.prompt()


async def test_the_forget_tool_asks_first_and_its_turn_is_not_stored(agent, ollama, dump):
    await agent.send("My locker code is 48151623")
    ollama.script(ScriptedResponse(calls=[("forget", {"what": "48151623"})]))
    [question] = (await agent.send("Forget 48151623"))["__interrupt__"]
    assert "My locker code" in question.value["question"]
    assert await get_texts()
    await agent.send(Command(resume=True))
    await agent.send("What was the code?")
    assert "48151623" not in ollama.prompt() + dump()


async def test_a_resume_deletes_no_judged_match_that_the_question_did_not_show(agent, ollama):
    await Memory("alice").add("My password is marmalade")
    ollama.script(ScriptedResponse(calls=[("forget", {"what": "password"})]))
    ollama.respond = lambda request: 0.99 if request.get("logprobs") else "Noted."
    assert (await agent.send("Forget my password"))["__interrupt__"]
    await Memory("alice").add("I bought marmalade")
    await agent.send(Command(resume=True))
    assert await get_texts("notes") == ["I bought marmalade"]


async def test_a_message_that_is_not_to_be_stored_leaves_memory_and_prompts(agent, ollama, dump):
    ollama.script(ScriptedResponse(calls=[("skip_storing", {})]), "48151623 is even.")
    await agent.send("Don't store this: is 48151623 even?")
    await agent.send("I like tea")
    assert "48151623" not in ollama.prompt() + dump()
    assert await get_texts() == ["I like tea", "Noted."]


@pytest.mark.parametrize("target", [{"conversation": "locker-code"}, {"text": "locker code"}])
async def test_a_thread_that_a_forget_renamed_still_hides_its_turns(model, ollama, dump, target):
    agent = CallerAgent(True, model, [MemoryMiddleware()])
    await agent.send("My locker code is 48151623", thread="locker-code")
    assert (await Memory("alice").forget(**target)).names
    await agent.send("What did I say?", thread="locker-code")
    assert "48151623" not in ollama.prompt() + dump()
    assert len(await Memory("alice").conversations()) == 1


async def test_upkeep_uses_the_agents_model(ollama):
    ollama.models["own"] = ollama.models["chat"]
    middleware = MemoryMiddleware(user_analysis_memory=False)
    await CallerAgent(True, ChatOllama(model="own"), [middleware]).send("I am planning a trip")
    await Memory("alice").summarize()
    assert [request["model"] for request in ollama.chats] == ["own", "own"]
    assert (await Memory("alice").conversations())[0].summary


async def test_a_model_without_tools_needs_no_thread_or_checkpointer():
    graph = create_agent(FakeListChatModel(responses=["Hi."]), middleware=[MemoryMiddleware()])
    for text in "My dog is called Rex", "My cat is called Tom":
        await graph.ainvoke({"messages": text}, context={"user_id": "alice"})
    assert [item.messages for item in await Memory("alice").conversations()] == [2, 2]


async def test_another_middlewares_summary_is_not_the_users_message(model, ollama):
    summarizer = SummarizationMiddleware(
        FakeListChatModel(responses=["I live on Mars."]),
        trigger=("messages", 3),
        keep=("messages", 1),
    )
    agent = CallerAgent(True, model, [summarizer, MemoryMiddleware()])
    ollama.script(ScriptedResponse(calls=[("get_weather", {"city": "Oslo"})]), "It rains.")
    await agent.send("How is the weather?")
    assert "Mars" in ollama.prompt()
    assert await get_texts() == ["How is the weather?", "It rains."]


async def test_content_blocks_reach_the_model_and_documents_are_stored():
    agent = CallerAgent(True, FakeListChatModel(responses=["Read."]), [MemoryMiddleware()], ())
    blocks = [
        {"type": "text", "text": "Review these"},
        {"type": "text-plain", "title": "cv.md", "text": "I restore harpsichords."},
        {"type": "image", "url": "https://example.test/a.png"},
    ]
    await agent.send(blocks)
    await agent.send("Thanks")
    request, *_ = await Chat("t1", "alice").history()
    assert (request.content, request.attachments) == ("Review these", ["cv.md"])


async def test_a_thread_of_another_agent_is_refused(model):
    await Chat("t1", "alice").invoke("Hello")
    with pytest.raises(Conflict, match="belongs to the agent assistant"):
        await CallerAgent(True, model, [MemoryMiddleware(agent="support")]).send("Hello")


@pytest.mark.parametrize("is_async", [True, False])
async def test_the_memory_tools_work_in_another_graph(model, ollama, is_async):
    memory = Memory("alice")
    await memory.add("My locker code is 48151623")
    agent = CallerAgent(is_async, model, [], memory.get_tools())

    async def call_tool(message, name, **arguments):
        ollama.script(ScriptedResponse(calls=[(name, arguments)]))
        return await agent.send(message)

    state = await call_tool("Find my code", "search_memory", query="locker code")
    assert "48151623" in state["messages"][-2].text
    assert "runtime" not in json.dumps(ollama.chats[-1]["tools"])
    await call_tool("Remember that I am vegan", "remember", fact="I am vegan")
    state = await call_tool("Hello", "remember", fact="I own a yacht")
    assert state["messages"][-2].status == "error"
    assert ["vegan" in fact.text.lower() for fact in await memory.facts()] == [True]
    assert "__interrupt__" in await call_tool("Forget 48151623", "forget", what="48151623")
    await agent.send(Command(resume=True))
    assert "48151623" not in await memory.get_tools()[0].ainvoke({"query": "locker code"})


async def test_add_stores_the_text_of_langchain_messages_once():
    turn = [
        SystemMessage("Be brief.", id="0"),
        HumanMessage([{"type": "text", "text": "How is the weather?"}], id="1"),
        AIMessage("", id="2", tool_calls=[{"name": "get_weather", "args": {}, "id": "c"}]),
        ToolMessage("Rain.", id="3", tool_call_id="c"),
        AIMessage("It rains.", id="4", name="forecaster"),
    ]
    for messages in turn[1], turn, turn:
        await Memory("alice").add(messages, conversation="t1")
    assert await get_texts() == ["How is the weather?", "It rains."]


async def test_each_agent_has_its_own_default_conversation():
    memory = Memory("alice")
    await memory.add("My order is number 12")
    await memory.add("My ticket is number 7", agent="support")
    [hit] = await memory.search("number", agent="support")
    assert hit.text == "My ticket is number 7"


async def test_the_manuals_recipe_stores_a_turn_that_called_a_tool(model, ollama):
    manual = (Path(__file__).parents[2] / "docs/recall.md").read_text()
    [source] = re.findall(r"(?ms)^async def remember\(.*?\n\n", manual)
    names = {"Memory": Memory}
    exec(f"from __future__ import annotations\n{source}", names)
    ollama.script(ScriptedResponse(calls=[("get_weather", {"city": "Oslo"})]), "It rains.")
    state = await CallerAgent(True, model, []).send("How is the weather?")
    await names["remember"](
        state, Runtime(context=SimpleNamespace(user="alice", conversation="t1"))
    )
    assert await get_texts() == ["How is the weather?", "It rains."]
