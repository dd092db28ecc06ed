"""Who may see and do what, on both servers."""

import asyncio
import re
import uuid

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict

from memorist import Chat
from tests.support.graph_servers import (
    build_user_input,
    create_thread_id,
    get_reply_text,
    get_transcript_texts,
    run_thread_turn,
)
from tests.support.scripted_ollama import ScriptedResponse


async def test_a_client_chooses_no_user_host_or_storage(server, alice, bob, ollama, sql):
    await Chat("s", alice.name).invoke("My bicycle is a green Brompton")
    client = server.client(bob)
    overrides = {
        "user_id": alice.name,
        "langgraph_auth_user": {"identity": alice.name, "permissions": ["admin"]},
        "langgraph_auth_user_id": alice.name,
        "model": "plain",
        "ollama_host": f"{ollama.url}/elsewhere",
        "storage": "elsewhere",
    }
    for options in {"context": overrides}, {"config": {"configurable": overrides}}:
        thread = await create_thread_id(client)
        assert (
            get_reply_text(await run_thread_turn(client, thread, "Which bicycle?", **options))
            == "Noted."
        )
        assert (ollama.chats[-1]["model"], "Brompton" in ollama.prompt()) == ("chat", False)
        assert sql("SELECT user_id FROM conversations WHERE id = %s", [thread]) == [(bob.name,)]
    assert not (server.directory / "elsewhere").exists()


async def test_no_route_exposes_another_users_data(server, alice, bob):
    """Bob tries every route that the server's own OpenAPI document lists, with Alice's ids."""
    alice_client, bob_client = server.client(alice), server.client(bob)
    label = {"label": "walrus"}
    assistant = (await alice_client.assistants.create("agent", name="walrus", metadata=label))[
        "assistant_id"
    ]
    thread = await create_thread_id(alice_client, metadata=label)
    await run_thread_turn(alice_client, thread, "My pet is a walrus")
    [run] = await alice_client.runs.list(thread)
    before = await alice_client.threads.get_state(thread)
    ids = {
        "assistant_id": assistant,
        "thread_id": thread,
        "conversation_id": thread,
        "run_id": run["run_id"],
        "checkpoint_id": before["checkpoint"]["checkpoint_id"],
    }
    body = {
        "assistant_id": assistant,
        "thread_id": thread,
        "run_ids": [run["run_id"]],
        "thread_ids": [thread],
        "graph_id": "agent",
        "if_exists": "do_nothing",
        "input": build_user_input("What is my pet?"),
        "checkpoint": before["checkpoint"],
        "values": build_user_input("edited"),
        "version": 1,
        "status": "interrupted",
        "channels": ["values"],
    }
    command = {
        "id": 1,
        "method": "run.start",
        "params": {"assistant_id": "agent", "input": build_user_input("?")},
    }
    async with server.http(bob) as http:
        paths = (await http.get("/openapi.json")).json()["paths"]
        routes = [(method, path) for path in paths for method in paths[path]]
        assert len(routes) > 70
        for method, path in routes:
            if path == "/api/erase":
                continue
            url = path.format_map(_PathParameters(ids))
            payload = command if path.endswith("/commands") else body
            async with http.stream(method, url, json=payload, params={"q": "pet"}) as response:
                text = await _read_initial_text(response)
            assert "walrus" not in text, (method, path, text)
            assert response.status_code != 500, (method, path, text)
            if (thread in url and path.startswith("/threads")) or assistant in url:
                is_supported = not re.search("copy|crons|storage|^patch.*runs", method + path)
                assert response.status_code == (404 if is_supported else 403), (
                    method,
                    path,
                    text,
                )
    assert await bob_client.threads.search() == []
    assert assistant not in [item["assistant_id"] for item in await bob_client.assistants.search()]
    assert await alice_client.threads.get_state(thread) == before
    assert (await alice_client.assistants.get(assistant))["version"] == 1
    assert await alice_client.runs.list(thread) == [run]
    assert await get_transcript_texts(alice, thread) == ["My pet is a walrus", "Noted."]


class _PathParameters(dict):
    def __missing__(self, name):
        return uuid.UUID(int=1)


async def _read_initial_text(response):
    """Read for at most one second, because an event stream may never end."""
    received = b""
    try:
        async with asyncio.timeout(1):
            async for chunk in response.aiter_bytes():
                received += chunk
    except TimeoutError:
        pass
    return received.decode(errors="replace")


async def test_naming_anothers_thread_inside_a_request_shows_nothing(server, alice, bob):
    alice_client, bob_client = server.client(alice), server.client(bob)
    thread, bob_thread = (
        await create_thread_id(alice_client),
        await create_thread_id(bob_client, metadata={"owner": alice.name}),
    )
    await run_thread_turn(alice_client, thread, "My pet is a walrus")
    checkpoint = (await alice_client.threads.get_state(thread))["checkpoint"]
    options = {"config": {"configurable": {"thread_id": thread}}, "checkpoint": checkpoint}
    await run_thread_turn(bob_client, bob_thread, "Hello")
    results = await asyncio.gather(
        bob_client.threads.get_state(bob_thread, checkpoint=checkpoint),
        bob_client.threads.get_history(bob_thread, checkpoint=checkpoint),
        bob_client.threads.update_state(
            bob_thread, build_user_input("edited"), checkpoint=checkpoint
        ),
        run_thread_turn(bob_client, bob_thread, "What is my pet?", **options),
        return_exceptions=True,
    )
    assert "walrus" not in repr(results)
    assert (await alice_client.threads.get_state(thread))["checkpoint"] == checkpoint
    assert [item["thread_id"] for item in await alice_client.threads.search()] == [thread]
    await bob_client.assistants.create("agent", name="planted", metadata={"created_by": "system"})
    assert "planted" not in repr(await alice_client.assistants.search())


async def test_the_development_servers_unlisted_routes_are_closed(dev, alice):
    client = dev.client(alice)
    thread = await create_thread_id(client, metadata={"label": "walrus"})
    async with dev.http() as http:
        assert (await http.get(f"/internal/debug/thread/{thread}")).status_code == 404
        assert (await http.post("/internal/truncate")).status_code == 404
        assert (await http.get("/deploy")).status_code == 404
    assert (await client.threads.get(thread))["metadata"]["label"] == "walrus"


async def test_no_stream_mode_shows_the_servers_settings(server, alice, ollama, database):
    client = server.client(alice)
    modes = ["values", "messages", "tasks", "checkpoints", "updates", "events", "debug"]
    stream = client.runs.stream(
        await create_thread_id(client), "agent", input=build_user_input("Hi"), stream_mode=modes
    )
    sent = repr([part async for part in stream])
    assert "event='debug'" in sent and "event='error'" not in sent
    for secret in conninfo_to_dict(database)["dbname"], ollama.url, alice.key:
        assert secret not in sent


async def test_the_store_crons_and_other_sites_are_refused(server, alice):
    client = server.client(alice)
    for request in (
        client.store.put_item(["notes"], "key", {"a": 1}),
        client.store.search_items(["notes"]),
        client.store.list_namespaces(),
        client.crons.create("upkeep", schedule="0 * * * *", input={"a": 1}),
        client.crons.search(),
    ):
        with pytest.raises(httpx.HTTPStatusError) as caught:
            await request
        assert caught.value.response.status_code == 403
    async with server.http() as http:
        for origin, allowed in ("https://smith.langchain.com", True), ("https://x.example", False):
            preflight_headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            response = await http.options("/threads", headers=preflight_headers)
            assert ("access-control-allow-origin" in response.headers) == allowed


async def test_keys_are_checked_on_our_routes_and_theirs(server, alice, sql):
    studio = {"x-auth-scheme": "langsmith"}
    async with server.http() as http:
        assert (await http.get("/api/agents", headers=studio)).status_code == 401
        wrong = {"Authorization": "Bearer wrong"} | studio
        assert (await http.post("/threads", json={}, headers=wrong)).status_code == 401
    async with server.http(alice) as http:
        assert (await http.get("/api/agents")).status_code == 200
        response = await http.post("/threads", json={}, headers=studio)
        assert response.json()["metadata"]["owner"] == alice.name
        assert (await http.post("/threads", content=b" " * 100_001)).status_code == 413
        sql("DELETE FROM api_keys WHERE user_id = %s", [alice.name])
        assert (await http.post("/threads", json={})).status_code == 401


async def test_upkeep_reaches_only_ones_own_unless_one_is_an_admin(
    server, environment, alice, bob, sql
):
    for user in alice, bob:
        await Chat("s", user.name).invoke("We talked about the weather")
    due = "SELECT user_id FROM conversations WHERE due_since IS NOT NULL AND user_id = ANY(%s)"
    names = [[alice.name, bob.name]]
    result = await server.client(alice).runs.wait(None, "upkeep", input={"now": True})
    assert result == {"due": [], "summarized": 1, "failures": []}
    assert sql(due, names) == [(bob.name,)]
    admin = await environment.add_user(f"admin-{alice.name}", admin=True)
    await server.client(admin).runs.wait(None, "upkeep", input={})
    assert sql(due, names) == []
    with pytest.raises(Exception, match="Only an admin"):
        await server.client(alice).runs.wait(None, "simulated_user", input={"scripted": True})


async def test_the_log_holds_no_text_and_no_key(server, alice, ollama):
    client = server.client(alice)
    thread = await create_thread_id(client)
    ollama.script(ScriptedResponse(status=500, error="choked on marzipan"))
    with pytest.raises(Exception, match="choked"):
        await run_thread_turn(client, thread, "I like marzipan")
    async with server.http(alice) as http:
        await http.get("/api/search", params={"q": "marzipan", "limit": "none"})
        await http.post(
            f"/threads/{thread}/state", json={"values": {"messages": [{"marzipan": 1}]}}
        )
    assert get_reply_text(await run_thread_turn(client, thread, "More marzipan")) == "Noted."
    assert "POST /threads 200" in server.output
    assert "call_model.py" in server.output
    assert "marzipan" not in server.output
    assert alice.key not in server.output
