import asyncio
import json
import threading

import pytest

from memorist import Agent, Chat, Memory
from memorist.core.errors import Conflict, InvalidInput, NotFound
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("settings")

SECRET = "My locker code is zq7731x"


def echo_upkeep(request):
    """Respond as a summarizer that repeats the test's keywords from its prompt."""
    if request.get("tools"):
        return "Noted."
    keywords = [word for word in ("zq7731x", "Kiwi") if word in json.dumps(request["messages"])]
    return f"The user mentioned {' and '.join(keywords) or 'little'}."


@pytest.fixture
async def memory(ollama):
    """The secret is in messages, reasoning, tool traffic, a fact, summaries and checkpoints."""
    ollama.respond = echo_upkeep
    first, second = Chat("first", "alice"), Chat("second", "alice")
    await first.invoke("My parrot is called Kiwi")
    remember = ScriptedResponse(calls=[("remember", {"fact": SECRET})])
    ollama.script(remember, ScriptedResponse("Saved.", thinking="The code is zq7731x."))
    await first.invoke(f"Remember: {SECRET}")
    ollama.script("It is ZQ7731X.")
    await second.invoke("What do I type at the gym?")
    await first.memory.summarize()
    assert [fact for fact in await first.memory.facts() if "zq7731x" in fact.text]
    return first.memory


async def assert_secret_deleted(memory, ollama, dump):
    assert "zq7731" not in dump()
    ollama.requests.clear()
    await memory.summarize()
    for session in ("first", "second", "third"):
        await Chat(session, "alice").invoke("What is my locker code?")
    assert "zq7731" not in json.dumps(ollama.requests).lower()
    assert "zq7731" not in dump()
    assert (await memory.search("parrot"))[0].text == "My parrot is called Kiwi"


@pytest.mark.parametrize("phrase", ["locker code", "zq7731x", "Codes of my LOCKER"])
async def test_a_phrase_is_deleted_from_every_layer(memory, ollama, dump, phrase):
    assert "zq7731" in dump()
    plan = await memory.forget(phrase)
    assert plan.counts() == "3 messages, 1 fact, 2 summaries"
    await assert_secret_deleted(memory, ollama, dump)


async def test_forgetting_by_fact_id_deletes_the_secret(memory, ollama, dump):
    [fact] = await memory.facts()
    await memory.forget(fact=fact.id)
    await assert_secret_deleted(memory, ollama, dump)


async def test_forgetting_by_message_id_deletes_the_secret(memory, ollama, dump):
    [hit] = [hit for hit in await memory.search(SECRET) if hit.text.startswith("Remember")]
    await memory.forget(message=hit.id)
    await assert_secret_deleted(memory, ollama, dump)


async def test_forgetting_a_conversation_deletes_its_content(memory, dump):
    await memory.forget(conversation="first")
    assert "zq7731" not in dump()
    assert "kiwi" not in dump()
    assert [c.session_id for c in await memory.conversations()] == ["second"]


async def test_in_the_chat_it_asks_first_and_keeps_no_trace_of_the_request(memory, ollama, dump):
    chat = Chat("first", "alice")
    ollama.script(ScriptedResponse(calls=[("forget", {"what": "my locker code is zq7731x"})]))
    question = await chat.invoke("Please forget that my locker code is zq7731x.")
    assert SECRET in question
    assert chat.last_reply.asks
    assert await memory.facts()
    assert (await Chat("first", "alice").invoke("Yes")).startswith("Forgotten: 3 messages")
    await assert_secret_deleted(memory, ollama, dump)


@pytest.mark.parametrize("answer", ["no", "Tell me a joke"])
async def test_a_model_alone_can_delete_nothing(memory, ollama, answer):
    ollama.script(ScriptedResponse(calls=[("forget", {"what": "locker code"})]))
    chat = Chat("third", "alice")
    assert "(yes/no)" in await chat.invoke("Hello")
    await chat.invoke(answer)
    assert await chat.invoke("yes") == "Noted."
    assert await memory.facts()


async def test_forget_that_means_the_last_message(ollama, dump):
    chat = Chat("s1", "alice", Agent("plain"))
    script_tool_call(ollama, "Forget what I just said", "forget", what="last message")
    for message in ["I like tea", "I owe Ingrid money", "Forget what I just said", "yes"]:
        await chat.invoke(message)
    assert [message.content for message in await chat.history()] == ["I like tea", "Noted."]
    assert "ingrid" not in dump()


async def test_a_reply_that_repeats_a_term_is_deleted_and_unrelated_ones_are_kept(ollama):
    ollama.script(
        "Noted.", "Your parrot sounds lovely.", "It is swordfish.", "Swordfish grills well."
    )
    await Chat("a", "alice").invoke("My wifi password is swordfish, and I love pizza")
    await Chat("a", "alice").invoke("I have a parrot")
    await Chat("b", "alice").invoke("How do I get on the wifi?")
    await Chat("c", "alice", recall="off").invoke("Name a fish for a barbecue")
    plan = await Memory("alice").forget("wifi password")
    assert [message.content for message in plan.messages][1:] == ["Noted.", "It is swordfish."]


async def test_the_answer_to_a_question_about_the_phrase_is_deleted(ollama, dump):
    ollama.script("Sure. What is your mother's maiden name?")
    chat = Chat("s1", "alice")
    await chat.invoke("Help me fill in a form")
    await chat.invoke("Featherstone")
    await chat.memory.forget("maiden name")
    assert "featherstone" not in dump()


async def test_side_branches_and_failed_turns_are_deleted(ollama, dump):
    chat = Chat("s1", "alice")
    await chat.invoke(SECRET)
    await chat.rewind(None)
    ollama.script(ScriptedResponse(status=500))
    with pytest.raises(Exception, match="scripted failure"):
        await Chat("s2", "alice").invoke(SECRET)
    await chat.memory.forget("locker code")
    assert "zq7731" not in dump()


async def test_running_upkeep_cannot_restore_forgotten_text(ollama, dump):
    chat, unblock = Chat("s1", "alice", user_analysis_memory=False), threading.Event()
    await chat.invoke("My parrot is called Kiwi")
    await chat.invoke(SECRET)
    ollama.respond = echo_upkeep
    ollama.script(ScriptedResponse("The user's code is zq7731x.", gate=unblock))
    upkeep = asyncio.create_task(chat.memory.summarize())
    await wait_until(lambda: len(ollama.chats) == 3)
    await chat.memory.forget("locker code")
    unblock.set()
    await upkeep
    assert "zq7731" not in dump()
    assert (await chat.memory.conversations())[0].summary == "The user mentioned Kiwi."


async def test_a_running_turn_cannot_restore_forgotten_text(ollama, dump):
    chat, unblock = Chat("s1", "alice"), threading.Event()
    await chat.invoke(SECRET)
    ollama.script(ScriptedResponse("It is zq7731x.", gate=unblock))
    turn = asyncio.create_task(chat.invoke("Say it again"))
    await wait_until(lambda: len(ollama.chats) == 2)
    await chat.memory.forget("locker code")
    unblock.set()
    with pytest.raises(Conflict, match="forgotten"):
        await turn
    assert "zq7731" not in dump()


async def test_reimporting_a_file_does_not_restore_forgotten_text(tmp_path, dump):
    file = tmp_path / "chat.jsonl"
    lines = [{"conversation": "c", "role": "user", "content": t} for t in ("I like tea", SECRET)]
    file.write_text("\n".join(map(json.dumps, lines)))
    memory = Memory("alice")
    await memory.import_file(file)
    await memory.forget("locker code")
    assert (await memory.import_file(file)).messages == 0
    assert "zq7731" not in dump()


async def test_a_preview_or_a_refusal_changes_nothing(memory):
    assert await memory.forget("locker code", dry_run=True)
    assert not await memory.forget("locker code", confirm=lambda plan: False)
    assert await memory.facts()


async def test_another_users_data_cannot_be_forgotten(memory):
    bob, [fact] = Memory("bob"), await memory.facts()
    assert not await bob.forget("locker code")
    for target in ({"fact": fact.id}, {"message": fact.message_id}, {"conversation": "first"}):
        with pytest.raises(NotFound):
            await bob.forget(**target)
    with pytest.raises(InvalidInput):
        await bob.forget()
    assert await memory.facts() == [fact]


async def test_erasing_a_user_leaves_the_others_untouched(memory, ollama, dump):
    bob = Chat("first", "bob")
    await bob.invoke("My cat is called Miso")
    await memory.erase()
    assert not any(word in dump() for word in ("alice", "zq7731", "kiwi"))
    await bob.invoke("Hello")
    assert "Miso" in ollama.prompt()
    assert await Chat("first", "alice").invoke("Hello") == "Noted."


def test_the_command_shows_the_plan_and_asks_for_confirmation(cli, dump):
    cli("chat", SECRET)
    assert "--yes" in cli("forget", "locker code", ok=False).stderr
    assert SECRET in cli("forget", "locker code", stdin="n\n", ok=False).stdout
    assert "zq7731" in dump()
    assert "Forgot 2 messages" in cli("forget", "locker code", "--yes").stdout
    assert "zq7731" not in dump()
    cli("erase", ok=False)
    assert "Erased" in cli("erase", "--yes").stdout


async def test_a_search_stores_no_copy_and_a_repetition_in_common_words_is_deleted(ollama, dump):
    chat = Chat("a", "alice")
    await chat.invoke("Ingrid likes saving money, and I owe a lot to her advice")
    await chat.invoke("I owe Ingrid money")
    message = (await chat.history())[2]
    ollama.script(
        ScriptedResponse(calls=[("search_memory", {"query": "owe money"})]), "Yes, one debt."
    )
    await Chat("b", "alice").invoke("Search for debts")
    assert "I owe Ingrid money" in ollama.prompt()
    ollama.script("You owe Ingrid money.")
    await chat.invoke("What did I just say?")
    await chat.memory.forget(message=message.id)
    assert "owe ingrid" not in dump()
    assert "one debt" in dump()
