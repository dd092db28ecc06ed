import pytest
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from memorist import Agent, Chat, Memory
from memorist.chat.stored_agents import add_agent
from memorist.core.errors import Conflict, InvalidInput, ModelError, NotFound
from memorist.core.events import Reply, Text
from memorist.core.limits import MAX_TOOL_ROUNDS
from memorist.core.types import StoredAgent
from memorist.graph.delegation import MAX_DELEGATION_DEPTH
from memorist.memory.agents import get_agent, remove_agent
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")


def refund_order(order_id: str, runtime: ToolRuntime) -> str:
    """Refund one of the user's orders."""
    if not interrupt({"action": "refund", "order_id": order_id}):
        return "Declined."
    return f"Refunded {order_id} to {runtime.context.user_id}."


BILLING = Agent(name="billing", system_prompt="BILLING", tools=[refund_order], handoffs=["triage"])
TRIAGE = Agent(name="triage", system_prompt="TRIAGE", handoffs=[BILLING])


def build_call(name, **arguments):
    return ScriptedResponse(calls=[(name, arguments)])


def get_tool_names(request):
    return {tool["function"]["name"] for tool in request["tools"]}


async def test_the_receiving_agent_answers_and_keeps_the_conversation(ollama, sql):
    chat = Chat("ticket", "ana", TRIAGE, instructions="Be formal.")
    await chat.invoke("Hello, I am in Porto")
    ollama.script(build_call("transfer_to_billing"), "Which order?")
    assert await chat.invoke("I want a refund") == "Which order?"
    assert "Refund one of the user" in str(ollama.chats[1]["tools"])
    assert ollama.prompt().startswith("BILLING\n\nBe formal.")
    assert "Porto" in ollama.prompt()
    assert ollama.chats[-1]["messages"][-1]["role"] == "user"
    assert {"refund_order", "transfer_to_triage"} <= get_tool_names(ollama.chats[-1])

    sql("DELETE FROM checkpoints")
    await Chat("ticket", "ana", TRIAGE).invoke("Order 12")
    ollama.script(build_call("transfer_to_triage"))
    await Chat("ticket", "ana", Agent(name="billing", handoffs=[TRIAGE])).invoke(
        "When do you open?"
    )
    replies = (await chat.history())[1::2]
    assert [reply.details["agent"] for reply in replies] == ["triage", *["billing"] * 2, "triage"]


async def test_a_failed_or_rewound_turn_hands_nothing_off(ollama):
    chat = Chat("ticket", "ana", TRIAGE)
    ollama.script(build_call("transfer_to_billing"), ScriptedResponse(status=500))
    with pytest.raises(ModelError):
        await chat.invoke("Refund")
    await chat.invoke("Hello")
    assert chat.last_reply.agent == "triage"
    reply_id = chat.last_reply.id
    ollama.script(build_call("transfer_to_billing"))
    await chat.invoke("Refund")
    await chat.rewind(reply_id)
    await chat.invoke("Hello again")
    assert chat.last_reply.agent == "triage"
    with pytest.raises(Conflict, match="belongs to"):
        await Chat("ticket", "ana", Agent(name="other")).invoke("Hello")


async def test_a_handoff_shares_only_its_own_conversation(ollama, tmp_path):
    await Chat("private", "ana", TRIAGE).invoke("My locker code is 9265.")
    ollama.script(
        build_call("search_memory", query="locker code"), build_call("transfer_to_billing")
    )
    await Chat("ticket", "ana", TRIAGE).invoke("What is my locker code? My parcel is purple.")
    assert "9265" in ollama.prompt(-2)
    assert "9265" not in ollama.prompt()

    await Memory("ana").export(tmp_path / "export.jsonl")
    await Memory("copy").import_file(tmp_path / "export.jsonl")
    for user in ("ana", "copy"):
        for agent in ("billing", "triage"):
            hits = await Memory(user).search("purple parcel locker code", agent=agent)
            assert any("purple" in hit.text for hit in hits)
            assert any("9265" in hit.text for hit in hits) == (agent == "triage")


async def test_a_handoff_loop_ends_at_the_step_limit(ollama):
    ollama.respond = lambda request: build_call(
        "transfer_to_billing"
        if "refund_order" not in get_tool_names(request)
        else "transfer_to_triage"
    )
    assert "I stopped" in await Chat(agent=TRIAGE).invoke("Help")
    assert len(ollama.chats) == MAX_TOOL_ROUNDS + 1


async def test_an_agent_cannot_call_the_receiving_agents_tool(ollama):
    calls = [("transfer_to_billing", {}), ("refund_order", {"order_id": "12"})]
    ollama.script(ScriptedResponse(calls=calls))
    chat = Chat(agent=TRIAGE)
    await chat.invoke("Refund order 12")
    assert (chat.last_reply.agent, chat.last_reply.interrupts) == ("billing", [])
    assert "no such tool" in chat.last_reply.details["tool_calls"][1]["result"]


@pytest.mark.parametrize("incognito", [False, True])
async def test_a_delegate_answers_as_a_tool_and_can_ask_for_approval(ollama, sql, incognito):
    chat = Chat("ticket", "ana", Agent(name="front", tools=[BILLING]), incognito=incognito)
    await chat.invoke("I live in Porto")
    ollama.script(
        build_call("ask_billing", request="Refund 12"), build_call("refund_order", order_id="12")
    )
    await chat.invoke("My money back, please")
    assert chat.last_reply.interrupts == [{"action": "refund", "order_id": "12"}]
    assert "money back" not in ollama.prompt()
    ollama.script("It is refunded.", "All done.")
    events = [event async for event in chat.events(Command(resume=True))]
    assert "".join(event.text for event in events if isinstance(event, Text)) == "All done."
    [reply] = [event for event in events if isinstance(event, Reply)]
    assert "Refunded 12 to ana." in ollama.prompt(-2)
    assert (reply.agent, reply.details["tool_calls"][0]["result"]) == ("front", "It is refunded.")
    assert len(ollama.chats) == 5
    assert sql("SELECT count(*) FROM messages") == [(0 if incognito else 4,)]


async def test_a_stored_agent_can_be_a_delegate(ollama, account):
    await add_agent(account.db, StoredAgent("helper", "HELPER"))
    ollama.script(build_call("ask_helper", request="Help"), "Helped.")
    chat = Chat(agent=Agent(tools=[Agent.named("helper")]))
    await chat.invoke("Go")
    assert ollama.prompt(1).startswith("HELPER")
    assert chat.last_reply.details["tool_calls"][0]["result"] == "Helped."


async def test_stored_agents_hand_off(ollama, account):
    with pytest.raises(NotFound, match="nobody"):
        await add_agent(account.db, StoredAgent("desk", "DESK", handoffs=["nobody"]))
    await add_agent(account.db, StoredAgent("café bar", "BAR"))
    await add_agent(account.db, StoredAgent("desk", "DESK", handoffs=["café bar"]))
    chat = Chat(agent=Agent.named("desk"))
    await chat.invoke("Hello")
    [name] = [name for name in get_tool_names(ollama.chats[0]) if name.startswith("transfer_to_")]
    assert name.isascii() and name.isidentifier()
    ollama.script(build_call(name))
    await chat.invoke("A coffee")
    assert chat.last_reply.agent == "café bar"
    await remove_agent(account.db, "café bar")
    assert (await get_agent(account.db, "desk")).handoffs == []
    await chat.invoke("Hello?")
    assert chat.last_reply.agent == "desk"


def test_a_handoff_needs_its_own_name():
    with pytest.raises(InvalidInput, match="own name"):
        Agent(handoffs=[Agent()])


async def test_delegates_nest_to_a_limit(ollama):
    agent = Agent(name="inner")
    for _ in range(MAX_DELEGATION_DEPTH + 1):
        agent = Agent(name="inner", tools=[agent])
    ollama.script(*[build_call("ask_inner", request="Help")] * (MAX_DELEGATION_DEPTH + 1))
    await Chat(agent=agent).invoke("Go")
    assert "nested more than" in ollama.prompt(MAX_DELEGATION_DEPTH + 1)


def test_the_command_line_sets_handoffs(cli):
    cli("agents", "add", "desk", "--handoff", "fitcoach", "--handoff", "assistant")
    assert "hand-offs: fitcoach, assistant" in cli("agents", "show", "desk").stdout


async def test_a_turn_that_lost_its_lock_does_not_undo_a_handoff(settings, ollama, sql):
    def respond_after_handoff(request):
        sql("""UPDATE messages SET details = '{"agent": "back"}' WHERE role = 'assistant'""")
        sql("UPDATE conversations SET head = (SELECT max(id) FROM messages)")
        return "Too late."

    chat = Chat("race", "ana", Agent(name="front", handoffs=[Agent(name="back")]))
    await chat.invoke("One")
    await chat.invoke("Two")
    sql("UPDATE conversations SET head = (SELECT min(id) + 1 FROM messages)")
    ollama.respond = respond_after_handoff
    with pytest.raises(Conflict, match="handed to back"):
        await chat.invoke("Three")
