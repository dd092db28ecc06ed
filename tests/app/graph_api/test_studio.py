"""What Studio does, sent as Studio sends it: with no key, from smith.langchain.com."""

import json
import socket
from pathlib import Path

import httpx
import pytest

from memorist import Chat, Memory
from memorist.cli import studio as command
from memorist.core.errors import SetupError
from memorist.server.graph_api.authentication import SANDBOX_USER
from memorist.server.graph_api.config import write_config
from tests.support.graph_servers import (
    REPOSITORY,
    User,
    create_thread_id,
    get_reply_text,
    get_transcript_texts,
    read_files,
    run_thread_turn,
)

STUDIO = {"Origin": "https://smith.langchain.com", "x-auth-scheme": "langsmith"}
SANDBOX = User(SANDBOX_USER, key="")


@pytest.fixture
def studio(dev):
    return dev.client(**STUDIO)


async def get_state_before(client, thread, node):
    """The latest state in which `node` was about to run."""
    history = await client.threads.get_history(thread, limit=100)
    return next(state for state in history if state["next"] == [node])


def test_an_install_serves_the_clones_config_with_absolute_paths(tmp_path):
    expected = json.loads((REPOSITORY / "langgraph.json").read_text())
    installed = json.loads(write_config(tmp_path).read_text())
    entry_points = [("auth", "path"), ("http", "app"), *(("graphs", g) for g in expected["graphs"])]
    for section, key in entry_points:
        path, _, attribute = installed[section].pop(key).rpartition(":")
        expected_path, _, expected_attribute = expected[section].pop(key).rpartition(":")
        assert Path(path).is_absolute() and attribute == expected_attribute
        assert Path(path).samefile(REPOSITORY / expected_path)
    assert installed == expected


async def test_studio_is_a_sandbox_user_on_our_checkpointer(studio, alice, ollama, sql):
    alice_chat = Chat("s", alice.name)
    await alice_chat.invoke("My bicycle is a green Brompton")
    thread = await create_thread_id(studio)
    await run_thread_turn(
        studio, thread, "Which bicycle do I have?", context={"user_id": alice.name}
    )
    assert "Brompton" not in ollama.prompt()
    assert sql("SELECT user_id FROM conversations WHERE id = %s", [thread]) == [(SANDBOX_USER,)]
    assert sql("SELECT count(*) > 1 FROM checkpoints WHERE thread_id = %s", [thread]) == [(True,)]
    with pytest.raises(httpx.HTTPStatusError, match="no thread"):
        await create_thread_id(studio, thread_id=str(alice_chat.conversation_id))


async def test_only_studio_on_this_machine_goes_without_a_key(dev):
    async with dev.http() as http:
        for headers, status in [
            (STUDIO, 200),
            (STUDIO | {"Origin": "https://x.example"}, 401),
            (STUDIO | {"Host": "tunnel.example"}, 401),
        ]:
            response = await http.post("/threads/search", json={}, headers=headers)
            assert response.status_code == status, headers


async def test_replaying_and_editing_steps_never_doubles_the_transcript(studio, ollama):
    thread = await create_thread_id(studio)

    async def resume_from(checkpoint, **edit):
        if edit:
            edited = await studio.threads.update_state(thread, checkpoint=checkpoint, **edit)
            checkpoint = edited["checkpoint"]
        await studio.runs.wait(thread, "agent", input=None, checkpoint=checkpoint)
        return await get_transcript_texts(SANDBOX, thread)

    ollama.script("one", "two", "two again", "three")
    await run_thread_turn(studio, thread, "First")
    first = await get_state_before(studio, thread, "persist")
    await run_thread_turn(studio, thread, "I keep a marmot")
    start, before_model, before_persist = [
        await get_state_before(studio, thread, node)
        for node in ("retrieve_summary", "call_model", "persist")
    ]

    assert await resume_from(before_persist["checkpoint"]) == [
        "First",
        "one",
        "I keep a marmot",
        "two",
    ]
    assert await resume_from(before_model["checkpoint"]) == [
        "First",
        "one",
        "I keep a marmot",
        "two again",
    ]

    request = {"messages": [start["values"]["messages"][-1] | {"content": "I keep a heron"}]}
    assert await resume_from(start["checkpoint"], values=request) == [
        *("First", "one"),
        *("I keep a heron", "three"),
    ]
    assert "marmot" not in repr(await Memory(SANDBOX_USER).search("marmot"))

    answer = {"messages": [first["values"]["messages"][-1] | {"content": "edited"}]}
    assert await resume_from(first["checkpoint"], values=answer) == ["First", "edited"]
    await run_thread_turn(studio, thread, "Next")
    assert await get_transcript_texts(SANDBOX, thread) == ["First", "edited", "Next", "Noted."]
    assert ("edited" in ollama.prompt(), "heron" in ollama.prompt()) == (True, False)


async def test_the_simulated_user_runs_without_touching_real_memory(studio, sql):
    stored = sql("SELECT count(*) FROM messages")
    run_input = {"scenario": "weights", "scripted": True}
    state = await studio.runs.wait(None, "simulated_user", input=run_input)
    assert state["transcript"] and state["passed"]
    assert sql("SELECT count(*) FROM messages") == stored


async def test_memorist_studio_acts_as_a_named_user_and_knows_old_owners(
    dev, environment, alice, bob, ollama
):
    """It runs in another directory than `dev`, so it has another thread list."""
    server = environment.studio("--user", alice.name, MEMORIST_REQUESTS_PER_MINUTE="10")
    await Chat("s", alice.name).invoke("My bicycle is a green Brompton")
    bob_thread = await create_thread_id(dev.client(bob))
    await run_thread_turn(dev.client(bob), bob_thread, "My pet is a walrus")
    studio = server.ready().client(**STUDIO)

    assert (
        get_reply_text(
            await run_thread_turn(studio, await create_thread_id(studio), "Which bicycle?")
        )
        == "Noted."
    )
    assert "Brompton" in ollama.prompt()
    for request in (
        create_thread_id(studio, thread_id=bob_thread),
        run_thread_turn(studio, bob_thread, "What is my pet?", if_not_exists="create"),
    ):
        with pytest.raises(httpx.HTTPStatusError) as caught:
            await request
        assert caught.value.response.status_code == 404
    assert "walrus" in repr(
        await run_thread_turn(server.client(bob), bob_thread, "Hi", if_not_exists="create")
    )

    async with server.http(bob) as http:
        statuses = [(await http.post("/threads/search", json={})).status_code for _ in range(21)]
    assert 429 in statuses

    assert b"walrus" not in read_files(environment.directory / "home/studio")
    server.stop()


def test_it_does_not_start_without_its_authentication(environment):
    server = environment.start_langgraph_dev(
        BROKEN_MODULE="memorist.server.graph_api.authorization"
    )
    assert server.process.wait(100) != 0
    assert "graph_api.authorization" in server.output


def test_a_taken_port_is_an_error_and_not_another_port():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(SetupError, match="in use"),
    ):
        command.run_studio(port=listener.getsockname()[1])
