import json
import logging
import re
import socket

import httpx
import pytest

from memorist.core.errors import Conflict
from memorist.memory import access, facts
from memorist.server.launch import configure_logging
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.server import ServerProcess
from tests.support.waiting import wait_until


@pytest.fixture
def start_process(settings, tmp_path):
    started = []
    yield lambda: started.append(ServerProcess(tmp_path / f"log{len(started)}")) or started[-1]
    for process in started:
        process.stop()


async def test_serve_signs_in_once_does_upkeep_and_logs_no_secret(
    start_process, ollama, sql, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setenv("MEMORIST_UPKEEP_IDLE", "0.1")
    ollama.respond = lambda request: "Noted."
    first = start_process()
    [key] = re.findall(rf"{first.url}/#key=(\w+)", first.output)
    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=first.url, headers=headers, timeout=60) as client:
        assert client.get("/api/me").json().items() >= {"name": "ada", "admin": True}.items()
        ollama.script(ScriptedResponse("A quokka", error="quokka"))
        for body in [{"message": "My quokka"}] * 2 + [{"quokka": "quokka"}]:
            client.post("/api/chat", json=body)
        for path in ("/api/search?q=quokka", "/api/conversations/quokka", "/quokka"):
            client.get(path)
    await wait_until(lambda: sql("SELECT id FROM conversations WHERE watermark = 2"))

    assert first.url.startswith("http://127.0.0.1:") and first.stop() == 0
    assert "GET /api/search 200" in first.output
    assert "quokka" not in first.output and first.output.count(key) == 1

    monkeypatch.delenv("MEMORIST_MODEL")
    ollama.stop()
    second = start_process()
    assert "key=" not in second.output and "starts anyway" in second.output
    answer = httpx.post(f"{second.url}/api/chat", json={"message": "Hi"}, headers=headers)
    assert answer.status_code == 502


def test_an_unexpected_error_is_logged_without_its_text(alice, monkeypatch, caplog):
    async def raise_error(account, text):
        raise ValueError(text)

    monkeypatch.setattr(facts, "add_fact", raise_error)
    response = alice.post("/api/facts", json={"text": "My quokka"})

    assert response.status_code == 500
    assert "ValueError" in caplog.text and "quokka" not in caplog.text + response.text


def test_a_librarys_traceback_is_logged_without_its_text(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging()
    error = ValueError("quokka")
    logging.getLogger("asyncio").error("A task failed\nfuture: %r", error, exc_info=error)

    log = capsys.readouterr().err
    assert "ValueError" in log and "quokka" not in log


def test_a_port_in_use_gives_one_line(cli, settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        [line] = cli("serve", "--port", port, ok=False).stderr.splitlines()
    assert f"Port {port} is in use" in line


async def test_the_first_serve_never_promotes_a_key_that_was_already_issued(account):
    new_key = await access.add_user(account.db, "ada")
    with pytest.raises(Conflict, match="users admin ada"):
        await access.ensure_admin(account.db, "ada")
    assert not (await access.authenticate_key(account.db, new_key.key)).admin


def test_the_users_command_adds_lists_and_revokes(cli, server):
    first = server.client(cli("users", "add", "bob", "--admin").stdout.strip())
    second = server.client(cli("users", "key", "bob", "--label", "phone").stdout.strip())
    [bob] = json.loads(cli("users", "list", "--json").stdout)
    cli("users", "revoke", bob["keys"][0]["id"])

    assert first.get("/api/me").status_code == 401
    assert second.get("/api/me").json().items() >= {"name": "bob", "admin": True}.items()
    assert "phone" in cli("users", "list").stdout
