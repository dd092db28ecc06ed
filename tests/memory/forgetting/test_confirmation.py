"""Forgetting in a chat: the question, its answers, and messages that are not to be stored."""

from datetime import UTC, datetime, timedelta

import pytest
from langgraph.types import Command

from memorist import Chat, Memory
from memorist.core.errors import Conflict, ModelError
from memorist.tools import forget_replies
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call

REQUEST = "Forget my gym code"
TEXTS = ["My gym code is 5821, from 2027-02-11", "5821 failed", "Due 2027-02-11"]


@pytest.fixture
async def get_texts(settings, ollama, sql):
    await Memory("alice").add([{"content": text} for text in TEXTS])
    script_tool_call(ollama, REQUEST, "forget", what="gym code")
    query = "SELECT content FROM messages WHERE NOT forgotten AND turn IS NULL ORDER BY id"
    return lambda: [text for (text,) in sql(query)]


@pytest.mark.parametrize(
    ("answer", "kept_indexes"),
    [("Yes!", [2]), ("no", [0, 1, 2]), ("keep 2", [1, 2]), ("Yes, keep 2, also 3", [1])],
)
async def test_the_answer_selects_from_the_numbered_items(get_texts, answer, kept_indexes):
    chat = Chat("s1", "alice")
    question = await chat.invoke(REQUEST)
    assert "(2) " in question and "5821 failed [repeats its value: 5821]" in question
    await chat.invoke(answer)
    assert get_texts() == [TEXTS[index] for index in kept_indexes]


@pytest.mark.parametrize("answer", ["ok", "Yes, delete it", "ja", "keep 9"])
async def test_any_other_answer_deletes_nothing_and_says_how_to_confirm(get_texts, dump, answer):
    await Chat("s1", "alice").invoke(REQUEST)
    chat = Chat("s1", "alice")
    assert await chat.invoke(answer) == forget_replies.UNCONFIRMED_REPLY
    assert "forget my gym" not in dump()
    assert await chat.invoke("yes") == "Noted."
    assert get_texts() == TEXTS


async def test_a_new_message_is_answered_after_a_notice(get_texts):
    chat = Chat("s1", "alice")
    await chat.invoke(REQUEST)
    reply = await chat.invoke("Actually, tell me first how long a boiled egg takes")
    assert reply == f"{forget_replies.UNANSWERED_NOTICE}Noted."
    assert (await chat.question(), get_texts()) == (None, TEXTS)


async def test_the_question_expires(get_texts):
    await Chat("s1", "alice").invoke(REQUEST)
    chat = Chat("s1", "alice", clock=lambda: datetime.now(UTC) + timedelta(minutes=11))
    assert await chat.question() is None
    with pytest.raises(Conflict, match="no longer open"):
        await chat.invoke(Command(resume=True))
    assert await chat.invoke("yes") == forget_replies.EXPIRED_REPLY
    assert get_texts() == TEXTS


async def test_matches_by_meaning_are_judged_once_and_need_a_yes(get_texts, ollama):
    ollama.respond = lambda request: float("Note: Due" in request["messages"][-1]["content"])
    script_tool_call(ollama, "Forget my deadlines", "forget", what="due dates")
    chat = Chat("s1", "alice")
    assert "[matches by meaning]" in await chat.invoke("Forget my deadlines")
    call_count = len(ollama.chats)
    await chat.invoke("yes")
    assert (get_texts(), len(ollama.chats)) == (TEXTS[:2], call_count)


async def test_a_yes_deletes_no_match_by_meaning_that_the_question_did_not_show(get_texts, ollama):
    ollama.respond = lambda request: float("Note: Due" in request["messages"][-1]["content"])
    script_tool_call(ollama, "Forget my deadlines", "forget", what="due dates")
    chat = Chat("s1", "alice")
    await chat.invoke("Forget my deadlines")
    await Memory("alice").add("Due on Friday")
    await chat.invoke("yes")
    assert get_texts() == [*TEXTS[:2], "Due on Friday"]


async def test_a_yes_deletes_the_judged_value_that_the_question_showed(settings, ollama, dump):
    for text in "My password is marmalade", "marmalade failed":
        await Memory("alice").add(text)
    ollama.respond = lambda request: 0.99
    script_tool_call(ollama, "Forget my password", "forget", what="password")
    chat = Chat("s1", "alice")
    question = await chat.invoke("Forget my password")
    assert "remove 2 messages" in question and "marmalade failed" in question
    await chat.invoke("yes")
    assert "marmalade" not in dump()


async def test_an_incognito_chat_says_that_it_forgets_nothing(get_texts):
    chat = Chat("s1", "alice", incognito=True)
    assert await chat.invoke(REQUEST) == forget_replies.INCOGNITO_REPLY
    assert await chat.invoke("yes") == "Noted."
    assert get_texts() == TEXTS


async def test_a_failed_turn_and_a_request_without_a_match_leave_no_text(settings, ollama, dump):
    chat = Chat("s1", "alice")
    ollama.script(ScriptedResponse(status=500))
    with pytest.raises(ModelError):
        await chat.invoke("The word is quillfern")
    assert "quillfern" not in dump()
    script_tool_call(ollama, "Forget quillfern", "forget", what="quillfern")
    assert (await chat.invoke("Forget quillfern")).endswith(forget_replies.NO_MATCH_REPLY)
    assert "quillfern" not in dump()


async def test_a_message_that_is_not_to_be_stored_is_answered_and_gone(settings, ollama, dump):
    message = "Don't store this: the word is quillfern. Is it a plant?"
    chat = Chat("s1", "alice")
    await chat.invoke("I like tea")
    ollama.script(ScriptedResponse(calls=[("skip_storing", {})]), "Quillfern sounds like one.")
    reply = await chat.invoke(message)
    assert reply == f"{forget_replies.UNSTORED_NOTICE}\n\nQuillfern sounds like one."
    assert "quillfern" not in dump()
    await chat.invoke("And cake")
    assert "quillfern" not in ollama.prompt().lower() and "I like tea" in ollama.prompt()
    assert len(await chat.history()) == 4
