import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from memorist import Agent, Chat, Memory
from memorist.core.attachments import Attachment
from memorist.core.errors import Conflict, InvalidInput, ModelError
from memorist.core.events import ToolUse
from tests.fuzz.strategies import configure_examples
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")

MAIL_CALL = ("send_mail", {"text": "hello"})
REFUND_CALL = ("refund_order", {"order_id": "12"})
REFUND_VALUE = {"action": "refund", "order_id": "12"}


@pytest.fixture
def effects():
    return []


@pytest.fixture
def agent(effects):
    def send_mail(text: str) -> str:
        """Send a mail."""
        effects.append("mail")
        return "Sent."

    def refund_order(order_id: str, runtime: ToolRuntime) -> str:
        """Refund one of the user's orders."""
        if not interrupt({"action": "refund", "order_id": order_id}):
            return "Declined."
        effects.append(f"refund {runtime.context.user_id} {order_id}")
        return "Refunded."

    return Agent(tools=[send_mail, refund_order])


@pytest.fixture
async def paused_chat(ollama, agent):
    ollama.script(ScriptedResponse(calls=[REFUND_CALL]))
    chat = Chat("ticket", "ana", agent)
    await chat.invoke("Refund order 12 to card 4111")
    return chat


async def get_texts(chat):
    return [message.content for message in await chat.history()]


@pytest.mark.parametrize("incognito", [False, True])
async def test_a_finished_call_never_runs_again(ollama, agent, effects, incognito):
    second_refund = ("refund_order", {"order_id": "13"})
    calls = [MAIL_CALL, REFUND_CALL, MAIL_CALL, second_refund]
    ollama.script(ScriptedResponse(calls=calls), "Done.")
    chat = Chat("ticket", "ana", agent, incognito=incognito)
    assert "refund_order needs approval" in await chat.invoke("Refund both")
    assert (chat.last_reply.interrupts, effects) == ([REFUND_VALUE], ["mail"])
    await chat.invoke(Command(resume=True))
    assert chat.last_reply.interrupts == [REFUND_VALUE | {"order_id": "13"}]
    assert await chat.invoke(Command(resume=False)) == "Done."
    assert effects == ["mail", "refund ana 12", "mail"]
    assert await get_texts(chat) == ["Refund both", "Done."]
    results = [use["result"] for use in chat.last_reply.details["tool_calls"]]
    assert results == ["Sent.", "Refunded.", "Sent.", "Declined."]
    with pytest.raises(Conflict, match="Nothing"):
        await chat.invoke(Command(resume=True))


async def test_a_pause_survives_its_chat_and_is_stored_once(paused_chat, agent, effects, sql):
    chat = Chat("ticket", "ana", agent)
    assert (await chat.history())[-1].details["interrupts"] == [REFUND_VALUE]
    assert await chat.question() is None
    assert await chat.invoke(Command(resume=True)) == "Noted."
    assert effects == ["refund ana 12"]
    assert sql("SELECT count(*) FROM messages") == [(2,)]
    assert all("approval" not in hit.text for hit in await chat.memory.search("approval"))


json_values = st.recursive(
    st.booleans() | st.integers(-9, 9) | st.text("ab ?", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["question", "action"]), inner)
    ),
    max_leaves=3,
)


@configure_examples(8)
@given(value=json_values, answer=json_values)
async def test_any_json_value_pauses_and_resumes(ollama, value, answer):
    answers = []

    def ask_twice() -> str:
        answers.append([interrupt(value), interrupt("again?")])
        return "ok"

    ollama.script(ScriptedResponse(calls=[("ask_twice", {})]))
    chat = Chat(agent=Agent(tools=[ask_twice]))
    await chat.invoke("Go")
    assert (chat.last_reply.interrupts, chat.last_reply.asks) == ([value], False)
    await chat.invoke(Command(resume=answer))
    assert chat.last_reply.interrupts == ["again?"]
    await chat.invoke(Command(resume="last"))
    assert answers == [[answer, "last"]]


@pytest.mark.parametrize("incognito", [False, True])
async def test_another_message_declines_the_call_visibly(ollama, agent, effects, incognito):
    ollama.script(ScriptedResponse(calls=[REFUND_CALL]))
    chat = Chat("ticket", "ana", agent, incognito=incognito)
    await chat.invoke("Refund order 12")
    [declined] = [event async for event in chat.events("yes") if isinstance(event, ToolUse)]
    assert (declined.name, declined.failed) == ("refund_order", True)
    request, reply, *next_turn = await get_texts(chat)
    assert (request, next_turn) == ("Refund order 12", ["yes", "Noted."])
    assert reply.startswith("refund_order: Declined")
    assert request in ollama.prompt()
    assert reply in ollama.prompt()
    with pytest.raises(Conflict):
        await chat.invoke(Command(resume=True))
    assert effects == []


async def test_a_failure_after_the_approval_keeps_its_result(paused_chat, ollama, effects):
    ollama.script(ScriptedResponse(status=500))
    with pytest.raises(ModelError):
        await paused_chat.invoke(Command(resume=True))
    with pytest.raises(Conflict):
        await paused_chat.invoke(Command(resume=True))
    await paused_chat.invoke("Did it work?")
    assert "refund_order: Refunded." in ollama.prompt()
    assert effects == ["refund ana 12"]


async def test_forgetting_finds_a_paused_turn(paused_chat, effects, dump):
    assert await Memory("ana").forget("4111")
    assert "card 4111" not in dump()
    with pytest.raises(Conflict):
        await paused_chat.invoke(Command(resume=True))
    assert effects == []


async def test_an_unrelated_forget_expires_the_approval_visibly(paused_chat, effects):
    await Memory("ana").add("My locker code is 9265.")
    await Memory("ana").forget("9265")
    with pytest.raises(Conflict, match="refund_order expired"):
        await paused_chat.invoke(Command(resume=True))
    request, reply = await get_texts(paused_chat)
    assert ("Refund order 12" in request, "expired" in reply, effects) == (True, True, [])


async def test_a_rewound_turn_cannot_be_resumed(paused_chat, effects):
    await paused_chat.rewind(None)
    with pytest.raises(Conflict):
        await paused_chat.invoke(Command(resume=True))
    assert effects == []


async def test_an_invalid_resume_can_be_corrected(ollama):
    def ask_amount() -> int:
        return interrupt("How much?", response_schema=int)

    ollama.script(ScriptedResponse(calls=[("ask_amount", {})]))
    chat = Chat(agent=Agent(tools=[ask_amount]))
    await chat.invoke("Go")
    for command in (Command(resume="many"), Command(resume=None), Command(goto="persist")):
        with pytest.raises(InvalidInput):
            await chat.invoke(command)
    await chat.invoke(Command(resume=5))
    assert chat.last_reply.details["tool_calls"][0]["result"] == "5"


async def test_a_cancelled_resume_is_not_repeated(ollama):
    has_started = asyncio.Event()

    async def pay_invoice() -> str:
        interrupt("Pay?")
        has_started.set()
        await asyncio.Event().wait()

    ollama.script(ScriptedResponse(calls=[("pay_invoice", {})]))
    chat = Chat(agent=Agent(tools=[pay_invoice]))
    await chat.invoke("Pay it")
    resume = asyncio.create_task(chat.invoke(Command(resume=True)))
    await has_started.wait()
    resume.cancel()
    await asyncio.wait([resume])
    with pytest.raises(Conflict):
        await chat.invoke(Command(resume=True))
    assert "may have run" in (await get_texts(chat))[-1]


async def test_an_attachment_is_stored_once_across_a_handoff_and_a_pause(ollama, agent, sql):
    triage = Agent(name="triage", handoffs=[agent])
    ollama.script(
        ScriptedResponse(calls=[("transfer_to_assistant", {})]),
        ScriptedResponse(calls=[REFUND_CALL]),
    )
    chat = Chat("ticket", "ana", triage)
    await chat.invoke("Refund order 12", attachments=[Attachment("receipt.txt", "Total: 49 EUR")])
    assert (chat.last_reply.agent, chat.last_reply.interrupts) == ("assistant", [REFUND_VALUE])
    await chat.invoke(Command(resume=True))
    assert "Total: 49 EUR" in ollama.prompt()
    roles = sql("SELECT role FROM messages ORDER BY role")
    assert roles == [("assistant",), ("attachment",), ("user",)]


async def test_a_turn_that_is_not_to_be_stored_cannot_pause(ollama, agent, effects, dump):
    ollama.script(ScriptedResponse(calls=[REFUND_CALL, ("skip_storing", {})]), "Ask again.")
    chat = Chat("ticket", "ana", agent)
    reply = await chat.invoke("Off the record: refund order 12 to card 4111")
    assert reply.startswith("Not stored") and not chat.last_reply.interrupts
    assert "needs approval" in ollama.prompt()
    assert not effects and "card 4111" not in dump()


async def test_a_paused_turn_that_is_then_not_to_be_stored_is_deleted(paused_chat, ollama, dump):
    ollama.script(ScriptedResponse(calls=[("skip_storing", {})]), "Done.")
    assert (await paused_chat.invoke(Command(resume=True))).startswith("Not stored")
    assert await get_texts(paused_chat) == [] and "card 4111" not in dump()
