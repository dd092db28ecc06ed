"""What `langgraph dev` stores, and how forgetting reaches it: the contract of `studio_adapter`."""

import asyncio
import signal
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from memorist import Memory
from memorist.core.errors import StorageError
from tests.support.graph_servers import (
    REPOSITORY,
    build_user_input,
    create_thread_id,
    read_files,
    read_server_copies,
    run_thread_turn,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until


@pytest.fixture
def code():
    return f"zq{uuid.uuid4().hex[:6]}"


async def read_event_replays(server, user, thread, run_id):
    """The text of each stream that replays stored events, read for half a second."""

    async def read_stream(method, path, **options):
        text = ""
        with suppress(TimeoutError):
            async with server.http(user) as http, http.stream(method, path, **options) as response:
                async with asyncio.timeout(0.5):
                    async for chunk in response.aiter_text():
                        text += chunk
        return text

    from_start = {"Last-Event-ID": "0-0"}
    return [
        await read_stream("GET", f"/threads/{thread}/runs/{run_id}/stream", headers=from_start),
        await read_stream("GET", f"/threads/{thread}/stream", headers=from_start),
        await read_stream(
            "POST", f"/threads/{thread}/stream/events", json={"channels": ["values"], "since": 0}
        ),
    ]


async def test_forget_removes_resumable_events_and_errors(dev, alice, ollama, code):
    client = dev.client(alice)
    thread, failed_thread = await create_thread_id(client), await create_thread_id(client)
    run = await client.runs.create(
        thread, "agent", input=build_user_input(f"My code is {code}"), stream_resumable=True
    )
    await client.runs.join(thread, run["run_id"])
    ollama.script(ScriptedResponse(status=500, error=f"choked on {code}"))
    with pytest.raises(Exception, match="choked"):
        await run_thread_turn(client, failed_thread, "Hello")
    replays = await read_event_replays(dev, alice, thread, run["run_id"])
    assert [code in replay for replay in replays] == [True] * 3
    assert code.encode() not in read_files(dev.directory / ".langgraph_api")

    await Memory(alice.name).forget(code)
    assert code not in await read_server_copies(client, thread)
    replays = await read_event_replays(dev, alice, thread, run["run_id"])
    assert [code in replay for replay in replays] == [False] * 3


async def test_forget_is_complete_for_a_suspended_server_without_notification(
    dev, alice, sql, code
):
    client = dev.client(alice)
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, f"My code is {code}")
    dev.process.send_signal(signal.SIGSTOP)
    try:
        assert sql(
            """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
               WHERE datname = current_database() AND query = 'LISTEN memorist_forgetful_users'"""
        )
        await Memory(alice.name).forget(code)
    finally:
        dev.process.send_signal(signal.SIGCONT)
    assert code not in await read_server_copies(client, thread)


async def test_reads_wait_for_a_stale_run_which_can_be_cancelled(dev, alice, ollama, code):
    client, gate = dev.client(alice), threading.Event()
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, f"My code is {code}")
    ollama.script(ScriptedResponse("Yes", gate=gate))
    run = await client.runs.create(thread, "agent", input=build_user_input(f"Is it {code}?"))
    await wait_until(lambda: len(ollama.chats) == 2)
    await Memory(alice.name).forget(code)
    copies, _ = await asyncio.gather(
        read_server_copies(client, thread), client.runs.cancel(thread, run["run_id"])
    )
    gate.set()
    assert code not in copies


async def test_a_restart_keeps_threads_and_assistants_but_nothing_forgotten(
    dev, environment, alice, bob, dump, code
):
    client = dev.client(alice)
    assistant = await client.assistants.create("agent", name="mine", context={"recall": "off"})
    thread = await create_thread_id(client, metadata={"label": "trip"})
    await client.threads.delete(await create_thread_id(client))
    await run_thread_turn(client, thread, "My pet is a walrus")
    await run_thread_turn(
        dev.client(bob), await create_thread_id(dev.client(bob)), f"My code is {code}"
    )
    dev.stop()
    await Memory(bob.name).erase()
    assert code.encode() not in read_files(dev.directory / ".langgraph_api")
    assert (code in dump(), bob.name in dump()) == (False, False)
    old_file = dev.directory / ".langgraph_api/.langgraph_ops.pckl"
    old_file.write_text(code)

    restarted = environment.shared("dev", environment.start_langgraph_dev)
    assert not old_file.exists()
    client = restarted.client(alice)
    [restored] = await client.threads.search()
    assert (restored["thread_id"], restored["metadata"]["label"]) == (thread, "trip")
    assert "walrus" in repr(await client.threads.get_state(thread))
    restored = await client.assistants.get(assistant["assistant_id"])
    assert (restored["name"], restored["context"]) == ("mine", {"recall": "off"})
    assert await restarted.client(await environment.add_user(bob.name)).threads.search() == []


@pytest.mark.parametrize("is_clone", [True, False])
async def test_forget_deletes_old_files_of_memorist_only(
    environment, alice, tmp_path, monkeypatch, is_clone
):
    monkeypatch.chdir(tmp_path)
    config_text = (REPOSITORY / "langgraph.json").read_text() if is_clone else "{}"
    (tmp_path / "langgraph.json").write_text(config_text)
    paths = [
        directory / ".langgraph_api/core.sqlite-wal"
        for directory in (environment.directory / "home/studio", tmp_path)
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("My code is 4711")
    await Memory(alice.name).forget("4711")
    assert [path.exists() for path in paths] == [False, not is_clone]


async def test_forget_and_erase_fail_if_an_old_file_cannot_be_deleted(
    environment, alice, monkeypatch
):
    def deny_unlink(path, missing_ok):
        raise PermissionError(13, "Permission denied", str(path))

    path = environment.directory / "home/studio/.langgraph_api/core.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("My code is 4711")
    memory = Memory(alice.name)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", deny_unlink)
        with pytest.raises(StorageError, match=r"core\.sqlite could not be deleted"):
            await memory.forget("4711")
        with pytest.raises(StorageError, match="Permission denied"):
            await memory.erase()
