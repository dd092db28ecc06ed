"""Forgetting reaches what both servers keep of runs and threads."""

import asyncio
import threading
import uuid

import pytest

from memorist import Memory
from memorist.core.errors import Conflict
from memorist.core.settings import load_settings
from memorist.store import backup
from tests.support.graph_servers import (
    create_thread_id,
    get_reply_text,
    read_server_copies,
    run_thread_turn,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call
from tests.support.waiting import wait_until


async def test_a_forget_in_a_chat_asks_first_and_leaves_no_trace(server, alice, dump, ollama):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    client, code = server.client(alice), f"zq{uuid.uuid4().hex[:6]}"
    script_tool_call(ollama, f"Forget my locker code {code}", "forget", what=f"locker code {code}")
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, f"My locker code is {code}")
    interrupted = await run_thread_turn(client, thread, f"Forget my locker code {code}")
    assert code in interrupted["__interrupt__"][0]["value"]["question"]
    declined = await client.runs.wait(thread, "agent", command={"resume": False})
    assert get_reply_text(declined) == "All right, nothing was forgotten."
    await run_thread_turn(client, thread, "Forget my locker code")
    assert code in dump()
    done = await client.runs.wait(thread, "agent", command={"resume": "yes"})
    assert get_reply_text(done).startswith("Forgotten")
    assert code not in dump()
    assert code not in await read_server_copies(client, thread)
    assert code not in repr(await run_thread_turn(client, thread, "What is my locker code?"))


async def test_forget_and_erase_reach_the_server_from_another_process(server, alice, bob, dump):
    alice_client, bob_client = server.client(alice), server.client(bob)
    code = f"zq{uuid.uuid4().hex[:6]}"
    thread, other = await create_thread_id(alice_client), await create_thread_id(bob_client)
    await alice_client.assistants.create("agent", name="mine")
    await asyncio.gather(
        run_thread_turn(alice_client, thread, f"My locker code is {code}"),
        run_thread_turn(bob_client, other, "Hi"),
    )
    await Memory(alice.name).forget(code)
    assert code not in dump()
    assert code not in await read_server_copies(alice_client, thread)
    await run_thread_turn(alice_client, thread, f"Again, it is {code}")
    await Memory(alice.name).erase()
    assert code not in dump()
    assert alice.name not in dump()
    assert len(await bob_client.runs.list(other)) == 1
    assert get_reply_text((await bob_client.threads.get_state(other))["values"]) == "Noted."


async def test_a_message_that_is_not_to_be_stored_leaves_no_copy(server, alice, ollama, dump):
    client, code = server.client(alice), f"zq{uuid.uuid4().hex[:6]}"
    thread = await create_thread_id(client)
    ollama.script(ScriptedResponse(calls=[("skip_storing", {})]), "It is valid.")
    state = await run_thread_turn(client, thread, f"Don't store this: is {code} valid?")
    assert get_reply_text(state).endswith("It is valid.")
    assert code not in await read_server_copies(client, thread)
    assert code not in dump()
    assert get_reply_text(await run_thread_turn(client, thread, "I like tea")) == "Noted."
    assert "I like tea" in repr(await client.runs.list(thread))


async def test_a_run_concurrent_with_a_forget_stores_nothing(server, alice, ollama, dump):
    client, gate = server.client(alice), threading.Event()
    code = f"zq{uuid.uuid4().hex[:6]}"
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, f"My locker code is {code}")
    ollama.script(ScriptedResponse(f"Yes, it is {code}", gate=gate))
    concurrent_run = asyncio.create_task(run_thread_turn(client, thread, f"Is it {code}?"))
    await wait_until(lambda: len(ollama.chats) == 2)
    await Memory(alice.name).forget(code)
    gate.set()
    with pytest.raises(Exception, match="Something was forgotten"):
        await concurrent_run
    assert code not in dump()
    assert code not in await read_server_copies(client, thread)


async def test_a_restore_clears_the_runs_of_the_memory_it_replaces(server, alice, dump, tmp_path):
    client, code = server.client(alice), f"zq{uuid.uuid4().hex[:6]}"
    await backup.create_backup(load_settings(), tmp_path / "backup")
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, f"My locker code is {code}")
    with pytest.raises(Conflict):
        await backup.restore_backup(load_settings(), tmp_path / "backup")
    assert code in repr(await client.runs.list(thread))
    await backup.restore_backup(load_settings(), tmp_path / "backup", replace=True)
    assert code not in dump()
    assert await client.threads.search() == []
    assert (
        get_reply_text(await run_thread_turn(client, await create_thread_id(client), "Hello again"))
        == "Noted."
    )
