"""How the graph API starts, refuses to start, and recovers after it was killed."""

import socket
import sys
import threading

import httpx
import pytest

from memorist.core.errors import SetupError
from memorist.core.settings import load_settings
from memorist.server.graph_api import launch
from tests.support.graph_servers import (
    build_user_input,
    create_thread_id,
    get_reply_text,
    get_transcript_texts,
    run_thread_turn,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call
from tests.support.waiting import wait_until


def test_python_3_11_gets_an_error_with_the_remedy(monkeypatch):
    settings = load_settings()
    with monkeypatch.context() as patch, pytest.raises(SetupError, match=r"needs Python 3\.12"):
        patch.setattr(sys, "version_info", (3, 11, 9))
        launch.run_server(settings, "127.0.0.1", 0)


async def test_aegra_listens_on_loopback_serves_the_page_and_has_no_keyless_user(aegra):
    assert f"Memorist is at {aegra.url}," in aegra.output
    async with aegra.http() as http:
        assert "<html" in (await http.get("/")).text
    with pytest.raises(httpx.HTTPStatusError, match="API key"):
        await create_thread_id(aegra.client(**{"x-auth-scheme": "langsmith"}))


def test_it_does_not_start_without_its_authentication_or_its_redis(environment, needs_aegra):
    variables = {"BROKEN_MODULE": "memorist.server.graph_api.authorization"}
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        redis = f"redis://127.0.0.1:{unused_socket.getsockname()[1]}"
        for server, cause in [
            (environment.graph_api(**variables), "authentication failed to load"),
            (environment.graph_api(MEMORIST_REDIS_URL=redis), "Redis can't be reached"),
        ]:
            assert server.process.wait(100) != 0
            assert cause in server.output


async def test_a_restart_keeps_threads_and_questions_and_fails_the_killed_run(
    aegra, environment, alice, ollama
):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    client, gate = aegra.client(alice), threading.Event()
    thread, interrupted_thread = await create_thread_id(client), await create_thread_id(client)
    await run_thread_turn(client, interrupted_thread, "My locker code is 4711")
    assert "__interrupt__" in await run_thread_turn(
        client, interrupted_thread, "Forget my locker code"
    )
    await run_thread_turn(client, thread, "My pet is a walrus")
    ollama.script(ScriptedResponse("An answer that is cut short", gate=gate))
    run = await client.runs.create(thread, "agent", input=build_user_input("Lost in the crash"))
    await wait_until(lambda: "Lost in the crash" in ollama.prompt())
    aegra.kill()
    gate.set()

    client = environment.shared("aegra", environment.graph_api).client(alice)
    assert (await client.runs.get(thread, run["run_id"]))["status"] == "error"
    assert (await client.threads.get(thread))["status"] == "error"
    await run_thread_turn(client, thread, "Again", context={"recall": "off"})
    assert "walrus" in ollama.prompt()
    assert (await get_transcript_texts(alice, thread))[::2] == ["My pet is a walrus", "Again"]
    done = await client.runs.wait(interrupted_thread, "agent", command={"resume": True})
    assert get_reply_text(done).startswith("Forgotten")
