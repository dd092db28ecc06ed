import asyncio
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from memorist import Chat
from memorist.core.errors import ModelError
from memorist.server.openai import history_sync
from memorist.server.openai.history_sync import ClientMessage, ConversationKey
from memorist.store import client_histories as stored
from tests.support.scripted_ollama import ScriptedResponse


async def send_messages(chat, *texts):
    for text in texts:
        await chat.send_message(text)
    return chat


async def test_an_edit_and_a_regeneration_are_branches_that_one_can_return_to(
    open_chat, get_live_texts, sql
):
    chat = await send_messages(open_chat(), "one", "two", "three")
    await chat.copy_prefix(4).send_message("three")
    assert get_live_texts() == [["one", "R1", "two", "R2", "three", "R4"]]
    await chat.copy_prefix(2).send_message("TWO")
    assert get_live_texts() == [["one", "R1", "TWO", "R5"]]
    await chat.send_message("four")
    assert get_live_texts() == [chat.texts]
    assert sql("SELECT count(*) FROM messages") == [(12,)]


@pytest.mark.parametrize("replies", [("Hello!", "Hello!"), ("Hello!", "Hey.")])
@pytest.mark.parametrize("order", ["abab", "abba", "aabb"])
async def test_two_chats_that_begin_alike_stay_two(
    open_chat, get_live_texts, ollama, sql, order, replies
):
    chats, first_replies = {"a": open_chat(), "b": open_chat()}, list(replies)
    for step, name in enumerate(order + "ab"):
        if not chats[name].history:
            ollama.script(first_replies.pop())
        await chats[name].send_message(f"{name} {step}" if chats[name].history else "hi")
    assert sorted(get_live_texts()) == sorted(chat.texts for chat in chats.values())
    assert sql("SELECT count(*) FROM messages") == [(12,)]


async def test_two_chats_with_one_first_message_are_both_recalled(open_chat, get_live_texts):
    chats = [await send_messages(open_chat(), "I went running") for _ in range(2)]
    assert get_live_texts() == [chat.texts for chat in chats]


async def test_a_cloned_chat_and_its_original_are_both_recalled(open_chat, get_live_texts, sql):
    original = await send_messages(open_chat(), "Plan my week")
    clone = original.copy_prefix(2)
    await original.send_message("I keep bees")
    tomorrow = clone.account.now() + timedelta(days=1)
    clone.account = replace(clone.account, clock=lambda: tomorrow)
    await clone.send_message("The oboe lesson is on Monday")
    assert get_live_texts() == [original.texts, clone.texts]
    assert sql("SELECT count(DISTINCT at) FROM messages WHERE content = 'Plan my week'") == [(1,)]
    for chat in (original, clone, original):
        await chat.send_message("Go on")
    assert get_live_texts() == [original.texts, clone.texts]


async def test_a_clone_that_resembles_an_edit_is_separated_when_both_continue(
    open_chat, get_live_texts
):
    original = await send_messages(open_chat(), "hi", "Plan a trip to Rome")
    clone = await send_messages(original.copy_prefix(2), "Plan a trip to Oslo", "By train")
    await original.send_message("In May")
    assert get_live_texts() == [clone.texts, original.texts]


async def test_a_chat_id_distinguishes_edits_from_clones(open_chat, get_live_texts):
    chat = await send_messages(open_chat(key=ConversationKey(is_exclusive=True)), "hi")
    chat = await send_messages(chat.copy_prefix(0), "hi", "I keep bees")
    chat = await send_messages(chat.copy_prefix(2), "A different subject")
    assert get_live_texts() == [["hi", "R2", "A different subject", "R4"]]
    clone = chat.copy_prefix(4)
    clone.key = ConversationKey(is_exclusive=True)
    await clone.send_message("Go on")
    await chat.send_message("Go on")
    await chat.copy_prefix(0).send_message("Sent without its history")
    assert get_live_texts() == [[*chat.texts, "Sent without its history", "R7"], clone.texts]


async def test_a_chat_that_repeats_itself_is_followed_by_position(
    open_chat, get_live_texts, ollama
):
    ollama.respond = lambda request: "ok"
    chat = await send_messages(open_chat(), "go", "go", "go")
    await chat.copy_prefix(2).send_message("go!")
    assert get_live_texts() == [["go", "ok", "go!", "ok"]]


async def test_a_history_truncated_at_the_start_continues_its_conversation(
    open_chat, get_live_texts, ollama
):
    chat = await send_messages(open_chat(), "one", "two")
    for history_limit in (3, 2, 1):
        await chat.send_message(f"last {history_limit}", history_limit=history_limit)
    await chat.copy_prefix(8).send_message("last 1", history_limit=2)
    assert get_live_texts() == [[*chat.texts[:-1], "R6"]]
    assert ollama.chats[-1]["messages"][1]["content"] == "one"


async def test_a_history_from_elsewhere_is_stored_once_even_if_the_turn_fails(
    open_chat, get_live_texts, ollama
):
    own = await send_messages(open_chat(), "hi", "a topic")
    chat = open_chat("hi", "Hello from another model", "I keep bees", "Nice")
    ollama.script(ScriptedResponse(status=400))
    with pytest.raises(ModelError):
        await chat.send_message("How many hives?")
    await chat.send_message("How many hives?")
    assert "I keep bees" in ollama.prompt()
    chat.history += [
        ClientMessage("user", "A detour"),
        ClientMessage("assistant", "By another model"),
    ]
    await chat.send_message("Back again")
    assert get_live_texts() == [own.texts, chat.texts]


async def test_a_coincidental_match_does_not_take_over_a_conversation(
    open_chat, get_live_texts, ollama
):
    ollama.script("Fine.", "Welcome!")
    own = await send_messages(open_chat(), "Plan my trip", "thanks", "And the hotel?")
    other = await send_messages(
        open_chat("Fix my code", "Done.", "thanks", "Welcome!"), "One more bug"
    )
    assert get_live_texts() == [own.texts, other.texts]


async def test_a_clients_own_greeting_joins_no_chats(open_chat, get_live_texts):
    for text in ("one", "two"):
        chat = open_chat()
        chat.history = [ClientMessage("assistant", "Welcome, traveller.")]
        await send_messages(chat, text, "more")
    assert get_live_texts() == [["one", "R1", "more", "R2"], ["two", "R3", "more", "R4"]]


async def test_a_history_that_the_client_has_modified_is_still_matched(
    open_chat, get_live_texts, ollama
):
    ollama.script("Line one.\n\nLine two.", "The second reply.")
    chat = await send_messages(open_chat(), "first", "<doc>Long text</doc> What does it say?")
    chat.history[1:4] = [
        ClientMessage("assistant", " Line one.\r\nLine two.\n"),
        ClientMessage("user", "What does it say?"),
        ClientMessage("assistant", "Let me look.\n\nThe second reply."),
    ]
    await send_messages(chat, "third", "fourth")
    del chat.history[4:6]
    await chat.send_message("fifth")
    [texts] = get_live_texts()
    assert len(texts) == 10 and texts[-2] == "fifth"


async def test_an_edited_reply_and_an_unanswered_message_are_kept(open_chat, get_live_texts):
    chat = await send_messages(open_chat(), "one", "two")
    chat.history[3:] = [ClientMessage("assistant", "My own wording"), ClientMessage("user", "lost")]
    await chat.send_message("three")
    chat.history.append(ClientMessage("user", "four"))
    await send_messages(chat, "four", "five")
    assert get_live_texts() == [
        ["one", "R1", "two", "My own wording", "lost", "three", "R3", "four", "R4", "five", "R5"]
    ]


async def test_a_failed_regeneration_leaves_the_old_branch_live(open_chat, get_live_texts, ollama):
    chat = await send_messages(open_chat(), "one", "two", "three")
    ollama.script(ScriptedResponse(status=400))
    with pytest.raises(ModelError):
        await chat.copy_prefix(2).send_message("two")
    assert get_live_texts() == [chat.texts]


async def test_concurrent_retries_leave_one_live_turn(open_chat, get_live_texts):
    chat = await send_messages(open_chat(), "one")
    await asyncio.gather(*(chat.copy_prefix(2).send_message("two") for _ in range(3)))
    assert get_live_texts() == [["one", "R1", "two", "R4"]]


async def test_another_agent_gets_a_conversation_of_its_own(open_chat, get_live_texts):
    chat = await send_messages(open_chat(), "one")
    chat.agent = "fitcoach"
    await chat.send_message("two")
    chat.agent = "assistant"
    await chat.send_message("three")
    assert get_live_texts() == [chat.texts, chat.texts[:4]]


async def test_a_conversation_from_another_interface_is_continued_but_not_branched(
    open_chat, get_live_texts, settings
):
    terminal = Chat("s", "alice", settings=settings)
    await terminal.invoke("hi")
    await terminal.invoke("two")
    await open_chat("hi", "R1").send_message("other")
    await open_chat("hi", "R1", "two", "R2").send_message("three")
    assert get_live_texts() == [
        ["hi", "R1", "two", "R2", "three", "R4"],
        ["hi", "R1", "other", "R3"],
    ]


@pytest.mark.parametrize("same_reply", [False, True])
async def test_the_model_sees_the_clients_history_whatever_is_done(open_chat, ollama, same_reply):
    if same_reply:
        ollama.respond = lambda request: "Noted."
    rng, chats = random.Random(1), [await send_messages(open_chat(), "hi") for _ in range(2)]
    for step in range(20):
        chat, text = rng.choice(chats), f"message {step}"
        if rng.random() < 0.4 and len(chat.history) > 2:
            prefix_length = rng.randrange(2, len(chat.history), 2)
            text = rng.choice([text, chat.texts[prefix_length]])
            chats.append(chat := chat.copy_prefix(prefix_length))
        await chat.send_message(text, history_limit=rng.choice([None, None, 4]))
        window = [message["content"] for message in ollama.chats[-1]["messages"][1:-1]]
        assert window == chat.texts[:-2]


async def test_a_long_history_reads_one_conversation_among_many(open_chat, account, monkeypatch):
    for number in range(3):
        await open_chat("hi", "ok", f"topic {number}", "ok").send_message("go on")
    chat = open_chat(*(text for turn in range(300) for text in (f"turn {turn}", "ok")))
    await chat.send_message("go on")
    fetch_calls, fetch_message_nodes = [], stored.fetch_message_nodes
    monkeypatch.setattr(
        stored,
        "fetch_message_nodes",
        lambda *args: fetch_calls.append(args) or fetch_message_nodes(*args),
    )
    point = await history_sync.find_insertion_point(
        account, "assistant", chat.history, ClientMessage("user", "next"), ConversationKey()
    )
    assert (point.parent_id, point.new_messages, len(fetch_calls)) == (
        point.conversation.head,
        [],
        1,
    )
