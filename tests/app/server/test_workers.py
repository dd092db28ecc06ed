"""`memorist serve --workers`. Each request uses a new connection, so any worker may get it."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx

from memorist.core.daemons import poll_until
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.server import ServerProcess

RATE_LIMIT = 60


def list_worker_ids(server):
    command = ["pgrep", "--parent", str(server.process.pid), "--full", "spawn_main"]
    return list(map(int, subprocess.run(command, capture_output=True, check=False).stdout.split()))


def check_incognito_chat(client, ollama):
    turn = {"incognito": True}
    for index in range(8):
        response = client.post("/api/chat", json=turn | {"message": f"Note {index}"})
        turn["conversation_id"] = response.raise_for_status().json()["conversation_id"]
    assert all(f"Note {index}" in ollama.prompt() for index in range(8))


def check_running_turn(client, ollama):
    gate, turn_id = threading.Event(), str(uuid4())
    ollama.script(ScriptedResponse("A long reply.", gate=gate))
    body = {"message": "Hello", "turn_id": turn_id}
    for _ in range(4):
        with client.stream("POST", "/api/chat/stream", json=body) as response:
            assert "event: text" in response.iter_lines()
    assert client.delete(f"/api/turns/{turn_id}").status_code == 204
    gate.set()
    assert "The turn was stopped" in client.get(f"/api/turns/{turn_id}").text


def check_single_import(client, home):
    line = b'{"conversation": "a", "role": "user", "content": "My heron is called Pike"}\n'
    release = threading.Event()

    def send_slowly():
        yield line
        release.wait(60)

    with ThreadPoolExecutor() as executor:
        upload = executor.submit(client.post, "/api/import", content=send_slowly())
        assert poll_until(lambda: any(home.glob("transfers/*/*")), 30)
        statuses = {client.post("/api/import", content=line).status_code for _ in range(6)}
        release.set()
        assert statuses == {409} and upload.result().is_success, upload.result().text
    assert "Pike" in client.get("/api/search", params={"q": "heron & Pike?"}).json()[0]["text"]


def test_workers_share_a_users_state_restart_and_stop(settings, ollama, cli, home, monkeypatch):
    monkeypatch.setenv("MEMORIST_REQUESTS_PER_MINUTE", str(RATE_LIMIT))
    home.mkdir()
    keys = [cli("users", "add", name).stdout.split("mem_")[1][:64] for name in ("ada", "eve")]
    server = ServerProcess(home.parent / "log", "--workers", "2")
    ada, eve = (
        httpx.Client(
            base_url=server.url,
            headers={"Authorization": f"Bearer mem_{key}"},
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=60,
        )
        for key in keys
    )
    try:
        check_incognito_chat(ada, ollama)
        check_running_turn(ada, ollama)
        check_single_import(ada, home)
        statuses = [eve.get("/api/me").status_code for _ in range(RATE_LIMIT + 5)]
        assert statuses.count(200) == RATE_LIMIT and statuses[-1] == 429

        for worker_id in list_worker_ids(server):
            os.kill(worker_id, signal.SIGKILL)
        assert ada.get("/api/me").json()["name"] == "ada"
        assert len(list_worker_ids(server)) == 2
    finally:
        assert server.stop() == 0
    assert "Traceback" not in server.output


def test_the_graph_api_refuses_several_workers(cli):
    assert "one worker" in cli("serve", "--graph-api", "--workers", "2", ok=False).stderr
