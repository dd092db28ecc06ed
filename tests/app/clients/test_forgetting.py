"""A client keeps resending forgotten messages, and the question that quoted them."""

import hashlib
from unittest.mock import AsyncMock

import pytest

from memorist import Chat, Memory
from memorist.core.attachments import ATTACHMENT_ONLY_TEXT, Attachment
from memorist.server.openai.history_sync import ClientMessage
from memorist.server.openai.stateless_completion import stream_stateless_completion
from memorist.server.openai.turns import TOMBSTONE_NOTICE
from memorist.tools.forget_replies import EXPIRED_REPLY
from tests.support.tool_calls import script_tool_call

SECRET = "My locker code is zx4711"


@pytest.fixture(autouse=True)
def script_forget_calls(open_chat, ollama):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    script_tool_call(ollama, "Forget that", "forget", what="that")


@pytest.fixture(autouse=True)
def postpone_upkeep(monkeypatch):
    """Upkeep that started before a forget could still send its text to the model."""
    monkeypatch.setenv("MEMORIST_UPKEEP_IDLE", str(10**9))
    # A window that starts with tombstones makes the summarize node request upkeep at once.
    monkeypatch.setattr("memorist.store.upkeep.request_upkeep", AsyncMock())


@pytest.fixture
def memory(settings):
    return Memory("alice", settings=settings)


@pytest.fixture
def watch_secret(dump, ollama):
    """Call it after the forget. It returns a function that asserts the secret is still absent."""

    def start_watching():
        request_count = len(ollama.requests)

        def assert_secret_absent():
            stored = dump().replace("-", "")
            assert "zx4711" not in stored and "zx4711" not in str(ollama.requests[request_count:])
            for text in (SECRET, SECRET.replace(" ", "")):
                for digest in (hashlib.md5, hashlib.sha256):
                    assert digest(text.encode()).hexdigest() not in stored

        return assert_secret_absent

    return start_watching


@pytest.mark.parametrize(
    ("before", "after"), [([], []), (["hi"], []), ([], ["later"]), (["hi"], ["later"])]
)
async def test_what_is_forgotten_in_the_chat_stays_forgotten(
    open_chat, watch_secret, get_live_texts, before, after
):
    chat = open_chat()
    for text in [*before, SECRET, *after]:
        await chat.send_message(text)
    assert "zx4711" in await chat.send_message("Forget my locker code")
    assert (await chat.send_message("yes")).startswith("Forgotten: 2 messages")
    assert_secret_absent = watch_secret()
    await chat.send_message("What is my code?")
    await chat.send_message("Cut short", history_limit=5)
    await chat.send_message("And again")
    assert_secret_absent()
    [texts] = get_live_texts()
    assert texts[::2] == [*before, *after, "What is my code?", "Cut short", "And again"]


async def test_a_new_chat_can_forget_what_another_said(open_chat, watch_secret, get_live_texts):
    old, new = open_chat(), open_chat()
    await old.send_message(SECRET)
    await new.send_message("Forget my locker code")
    assert (await new.send_message("Yes")).startswith("Forgotten")
    assert_secret_absent = watch_secret()
    assert await new.copy_prefix(2).send_message("Yes") == EXPIRED_REPLY
    await new.send_message("Thanks")
    await old.send_message("Still there?")
    assert_secret_absent()
    assert sorted(texts[0] for texts in get_live_texts()) == ["Still there?", "Thanks"]


async def test_only_a_yes_to_the_question_shown_forgets(open_chat, get_live_texts):
    chat = open_chat()
    await chat.send_message(SECRET)
    await chat.send_message("Forget my locker code")
    assert await chat.send_message("no") == "All right, nothing was forgotten."
    await chat.send_message("Forget my locker code")
    assert await chat.copy_prefix(2).send_message("yes") == "R2"
    assert await chat.send_message("yes") == EXPIRED_REPLY
    assert get_live_texts() == [[SECRET, "R1", "yes", "R2"]]


async def test_forget_that_on_a_branch_takes_the_message_that_it_showed(open_chat, get_live_texts):
    chat = open_chat()
    for text in ("hi", SECRET, "I like tea"):
        await chat.send_message(text)
    edited = chat.copy_prefix(4)
    assert "zx4711" in await edited.send_message("Forget that")
    await edited.send_message("yes")
    assert get_live_texts() == [["hi", "R1", "I like tea", "R3"], ["hi", "R1"]]


async def test_regenerating_a_forgotten_turn_does_not_read_it(
    open_chat, memory, watch_secret, get_live_texts
):
    chat = open_chat()
    await chat.send_message("hi")
    await chat.send_message(SECRET)
    await memory.forget("locker code")
    assert_secret_absent = watch_secret()
    assert await chat.copy_prefix(2).send_message(SECRET) == TOMBSTONE_NOTICE
    edited = chat.copy_prefix(2)
    await edited.send_message("Something new")
    await edited.send_message("More")
    assert_secret_absent()
    assert get_live_texts() == [["hi", "R1", "Something new", "R3", "More", "R4"]]


async def test_truncation_other_agents_and_stateless_requests_do_not_restore_it(
    open_chat, memory, watch_secret
):
    chat = open_chat()
    for text in ("hi", "two", SECRET):
        await chat.send_message(text)
    await memory.forget("locker code")
    assert_secret_absent = watch_secret()
    await chat.copy_prefix(6).send_message("Only the forgotten turn is sent", history_limit=2)
    for history_limit in (None, 1):
        await chat.copy_prefix(6).send_message(
            "Give this a title", history_limit=history_limit, stream=stream_stateless_completion
        )
    chat.history += [
        ClientMessage("user", "Repeat it"),
        ClientMessage("assistant", "Another model says zx4711"),
    ]
    await chat.send_message("Back again")
    chat.agent = "fitcoach"
    await chat.send_message("Another agent")
    await chat.send_message("And on")
    assert_secret_absent()


async def test_a_conversation_forgotten_twice_stays_forgotten(
    open_chat, memory, watch_secret, get_live_texts
):
    chat = open_chat()
    await chat.send_message(SECRET)
    for text in ("It is still zx4711", "The end"):
        [listing] = await memory.conversations()
        await memory.forget(conversation=listing.session_id)
        assert_secret_absent = watch_secret()
        chat.agent = "fitcoach"
        await chat.send_message(text)
    assert_secret_absent()
    assert get_live_texts() == [["The end", "R3"]]


async def test_a_longer_history_from_elsewhere_is_kept_after_a_forget(
    open_chat, memory, get_live_texts
):
    chat = open_chat()
    await chat.send_message("hi")
    await chat.send_message(SECRET)
    await memory.forget("locker code")
    other = open_chat("one", "two", "three", "four")
    await other.send_message("five")
    assert get_live_texts() == [["hi", "R1"], other.texts]


async def test_a_stateless_request_omits_forgotten_messages_that_it_quotes(
    open_chat, watch_secret, ollama
):
    chat = open_chat()
    for text in ("hi", SECRET, "Forget my locker code", "yes", "I like tea"):
        await chat.send_message(text)
    assert_secret_absent = watch_secret()
    for quoted in (chat.history[2:8], chat.history):
        lines = "\n".join(f"{message.role.upper()}: {message.text}" for message in quoted)
        await open_chat().send_message(
            f"Suggest.\n<chat_history>\n{lines}\n</chat_history>",
            stream=stream_stateless_completion,
        )
    assert_secret_absent()
    kept = "USER: hi\nASSISTANT: R1\nUSER: I like tea\nASSISTANT: R3"
    assert ollama.prompt() == f"Suggest.\n<chat_history>\n{kept}\n</chat_history>"


async def test_an_unrelated_history_keeps_its_opening_and_the_secret_opens_no_chat(
    open_chat, memory, watch_secret, get_live_texts
):
    await open_chat().send_message(SECRET)
    await memory.forget("locker code")
    assert_secret_absent = watch_secret()
    unrelated = open_chat("one", "two")
    await unrelated.send_message("three")
    assert await open_chat().send_message(SECRET) == TOMBSTONE_NOTICE
    await open_chat("four", "five", SECRET, "zx4711, I see").send_message("six")
    assert_secret_absent()
    assert get_live_texts() == [unrelated.texts, ["four", "five", "six", "R3"]]


async def test_a_message_that_is_not_to_be_stored_is_dropped_from_each_resent_history(
    open_chat, ollama, dump, get_live_texts
):
    script_tool_call(ollama, f"Off the record: {SECRET}", "skip_storing")
    chat = open_chat()
    for text in ("hi", f"Off the record: {SECRET}", "bye"):
        await chat.send_message(text)
    assert "zx4711" not in dump()
    assert [texts[::2] for texts in get_live_texts()] == [["hi", "bye"]]


async def test_forgetting_a_message_without_words_blocks_no_other(open_chat):
    chat = Chat("s1", "alice")
    await chat.invoke("", attachments=[Attachment("lease.md", "Notice takes three months.")])
    await chat.memory.forget(message=(await chat.history())[0].id)
    assert await open_chat().send_message(ATTACHMENT_ONLY_TEXT) != TOMBSTONE_NOTICE
