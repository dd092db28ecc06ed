import asyncio
import threading

import pytest

from memorist import Agent, Chat
from memorist.core.settings import load_settings
from memorist.memory.upkeep.jobs import run_due_upkeep
from memorist.store.locks import LockType
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("settings")

SUMMARY = "The user keeps a parrot called Kiwi."
WORKER_PIDS_QUERY = f"""SELECT pid FROM pg_locks WHERE classid = {LockType.WORKER}
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def is_upkeep(request):
    return not request.get("tools")


@pytest.fixture(autouse=True)
def scripted_upkeep(ollama):
    def respond(request):
        if not is_upkeep(request):
            return "Noted."
        return SUMMARY

    ollama.respond = respond


@pytest.fixture
def get_summaries(sql):
    return lambda: [row[0] for row in sql("SELECT summary FROM conversations WHERE summary > ''")]


async def run_filler_turns(chat, turn_count):
    for n in range(turn_count):
        await chat.invoke(f"Filler {n}. " + "lorem ipsum " * 40)


async def test_nothing_runs_while_chat_is_active(ollama, get_summaries):
    await run_filler_turns(Chat("s1", "alice"), 3)
    assert (len(ollama.chats), get_summaries()) == (3, [])


async def test_inline_upkeep_puts_the_summary_in_the_system_message(ollama):
    await run_filler_turns(Chat("s1", "alice", Agent(max_context_tokens=2048), upkeep="inline"), 7)
    last = [request for request in ollama.chats if not is_upkeep(request)][-1]
    assert SUMMARY in last["messages"][0]["content"]
    assert {request["options"]["num_ctx"] for request in ollama.chats} == {2048}


async def test_a_full_window_is_summarized_in_the_background_without_delaying_replies(
    ollama, get_summaries
):
    unblock, respond = threading.Event(), ollama.respond
    ollama.respond = lambda r: (
        ScriptedResponse(SUMMARY, gate=unblock)
        if is_upkeep(r) and not r.get("format")
        else respond(r)
    )
    await run_filler_turns(Chat("s1", "alice", Agent(max_context_tokens=2048)), 9)
    assert get_summaries() == []
    unblock.set()
    await wait_until(get_summaries)


async def test_idle_upkeep_starts_automatically_and_is_preempted_by_a_turn(
    ollama, get_summaries, sql
):
    unblock = threading.Event()
    chat = Chat("s1", "alice", settings=load_settings(upkeep_idle=0.3), user_analysis_memory=False)
    ollama.script("Noted.", ScriptedResponse("A summary that is cancelled.", gate=unblock))
    await chat.invoke("My parrot is called Kiwi")
    await wait_until(lambda: len(ollama.chats) == 2)
    await chat.invoke("Hello again")
    await wait_until(get_summaries)
    unblock.set()
    assert sql("SELECT summary, watermark FROM conversations") == [(SUMMARY, 4)]


async def test_a_chat_that_is_never_idle_is_consolidated_after_the_maximum_delay(get_summaries):
    await Chat("s1", "alice", settings=load_settings(upkeep_longest_delay=0.2)).invoke("Hello")
    await wait_until(get_summaries)


@pytest.mark.parametrize("failure", [ScriptedResponse(status=500), ScriptedResponse("")])
async def test_a_failed_summary_loses_nothing_is_shown_and_is_retried(
    ollama, cli, get_summaries, failure
):
    chat = Chat("s1", "alice", user_analysis_memory=False)
    await chat.invoke("My parrot is called Kiwi")
    await chat.memory.summarize()
    await chat.invoke("She is green")
    original_respond, ollama.respond = ollama.respond, lambda request: failure
    assert len((await chat.memory.summarize()).failures) == 1
    assert (get_summaries(), len(await chat.history())) == ([SUMMARY], 4)
    assert "FAIL  upkeep: 1 conversation pending, 1 failed" in cli("doctor", ok=False).stdout
    ollama.respond = original_respond
    assert cli("summarize").stdout == "Summarized 1 conversation.\n"
    assert "ok    upkeep: 0 conversations pending" in cli("doctor").stdout


async def test_one_failure_does_not_stop_the_rest(ollama, settings, get_summaries):
    ollama.models["other"] = ollama.models["chat"]
    await Chat("first", "alice", Agent(summary_model="absent")).invoke("Hello")
    await Chat("second", "bob", Agent(summary_model="other")).invoke("Hello")
    report = await run_due_upkeep(settings)
    assert (report.summarized, get_summaries()) == (1, [SUMMARY])
    assert [(f.conversation, "absent" in f.error) for f in report.failures] == [("first", True)]
    assert {request["model"] for request in ollama.chats[2:]} == {"other"}


async def test_upkeep_is_not_done_twice(ollama, settings):
    await Chat("s1", "alice", user_analysis_memory=False).invoke("Hello")
    await asyncio.gather(run_due_upkeep(settings), run_due_upkeep(settings))
    assert len(ollama.chats) == 2


async def test_imports_are_consolidated_only_on_demand(ollama, get_summaries, sql):
    chat = Chat("s1", "alice", settings=load_settings(upkeep_idle=0))
    await chat.memory.add("My parrot is called Kiwi", conversation="imported")
    await chat.invoke("Hello")
    await wait_until(lambda: sql("SELECT count(due_since) FROM conversations") == [(1,)])
    assert len(get_summaries()) == 1
    await chat.memory.summarize()
    assert len(get_summaries()) == 2


async def test_an_exiting_process_leaves_a_worker_that_finishes_and_ends(
    cli, sql, get_summaries, monkeypatch
):
    monkeypatch.setenv("MEMORIST_UPKEEP_IDLE", "2")
    cli("chat", "My parrot is called Kiwi")
    await wait_until(get_summaries)
    await wait_until(lambda: not sql(WORKER_PIDS_QUERY))


async def test_there_is_one_worker_and_db_stop_ends_it(cli, sql, get_summaries):
    cli("chat", "one")
    await wait_until(lambda: sql(WORKER_PIDS_QUERY))
    worker = sql(WORKER_PIDS_QUERY)
    cli("chat", "two")
    assert sql(WORKER_PIDS_QUERY) == worker
    cli("db", "stop")
    await wait_until(lambda: sql(WORKER_PIDS_QUERY) != worker)
    assert get_summaries() == []
