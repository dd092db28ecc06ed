"""One langgraph.json, on `langgraph dev` and on Aegra, through the real SDK."""

import asyncio
import json
import threading

from memorist import Chat, Memory
from tests.support.graph_servers import (
    build_user_input,
    create_thread_id,
    get_transcript_texts,
    run_thread_turn,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until


async def test_the_three_graphs_load_and_the_context_is_described(server, alice):
    client = server.client(alice)
    assistants = {
        assistant["graph_id"]: assistant for assistant in await client.assistants.search()
    }
    assert assistants.keys() == {"agent", "upkeep", "simulated_user"}
    for graph_id, node in (
        ("agent", "call_model"),
        ("upkeep", "find_due"),
        ("simulated_user", "talk"),
    ):
        graph = await client.assistants.get_graph(assistants[graph_id]["assistant_id"])
        assert node in [each["id"] for each in graph["nodes"]]
    schemas = await client.assistants.get_schemas(assistants["agent"]["assistant_id"])
    options = schemas["context_schema"]["properties"]
    assert {"agent", "recall", "summary_memory"} <= options.keys()
    assert all(option["description"] for option in options.values())


async def test_a_reply_streams_and_the_state_shows_what_was_recalled(server, alice, ollama):
    await Chat("earlier", alice.name).invoke("My bicycle is a green Brompton")
    [source_message, *_] = await Chat("earlier", alice.name).history()
    client = server.client(alice)
    thread = await create_thread_id(client)
    ollama.script("<think>secret thoughts</think>It is a green Brompton, you said.")
    stream = client.runs.stream(
        thread,
        "agent",
        input=build_user_input("Which bicycle do I have?"),
        stream_mode="messages-tuple",
    )
    deltas = [part.data[0]["content"] async for part in stream if part.event == "messages"]
    assert len(deltas) > 1
    assert "".join(deltas) == "It is a green Brompton, you said."
    recalled = (await client.threads.get_state(thread))["values"]["recalled"]
    assert str(source_message.id) in [item["id"] for item in recalled]
    assert "Brompton" not in json.dumps(recalled)


async def test_a_conversation_alternates_with_the_terminal(server, alice, ollama):
    client, chat = server.client(alice), Chat("trip", alice.name)
    await chat.invoke("one")
    thread = await create_thread_id(client, thread_id=str(chat.conversation_id))
    await run_thread_turn(client, thread, "two \x00")
    await chat.invoke("three")
    # As a chat client does, it names the latest checkpoint, which is no reason to branch.
    latest = (await client.threads.get_state(thread))["checkpoint"]
    async with Memory(alice.name) as memory:
        await memory.add([{"role": "user", "content": "four"}], conversation="trip")
    await run_thread_turn(client, thread, "five", checkpoint=latest)
    texts = ["one", "two \ufffd", "three", "four", "five"]
    assert [text for text in await get_transcript_texts(alice, "trip") if text != "Noted."] == texts
    assert all(text in ollama.prompt() for text in texts)


async def test_an_assistant_holds_an_agent_and_options(server, alice, ollama, sql):
    client = server.client(alice)
    context = {"agent": "fitcoach", "recall": "off"}
    assistant = (await client.assistants.create("agent", context=context))["assistant_id"]
    thread = await create_thread_id(client)
    await client.runs.wait(thread, assistant, input=build_user_input("Hello"))
    assert "You are FitCoach" in ollama.prompt()
    query = "SELECT agent, options->>'recall' FROM conversations WHERE id = %s"
    assert sql(query, [thread]) == [("fitcoach", "off")]


async def test_runs_on_one_thread_are_serialized(server, alice, ollama):
    client = server.client(alice)
    thread = await create_thread_id(client)
    texts = [f"message {i}" for i in range(3)]
    await asyncio.gather(*(run_thread_turn(client, thread, text) for text in texts))
    assert sorted((await get_transcript_texts(alice, thread))[::2]) == texts
    assert all(text in ollama.prompt() for text in texts)


async def test_a_cancelled_run_stores_nothing_and_the_thread_continues(server, alice, ollama):
    client, gate = server.client(alice), threading.Event()
    thread = await create_thread_id(client)
    ollama.script(ScriptedResponse("A long answer that never ends", gate=gate))
    run = await client.runs.create(thread, "agent", input=build_user_input("first"))
    await wait_until(lambda: ollama.chats)
    await client.runs.cancel(thread, run["run_id"], wait=True)
    gate.set()
    assert (await client.runs.get(thread, run["run_id"]))["status"] == "interrupted"
    await run_thread_turn(client, thread, "second")
    assert await get_transcript_texts(alice, thread) == ["second", "Noted."]


async def test_bad_requests_are_refused_before_they_are_stored(server, alice, ollama, dump):
    thread = await create_thread_id(server.client(alice))
    run = {"assistant_id": "agent", "input": build_user_input("hush-hush")}
    async with server.http(alice) as http:
        for extra, cause in [
            ({"context": {"incognito": True}}, "can't be incognito"),
            ({"config": {"configurable": {"incognito": True}}}, "can't be incognito"),
            ({"context": {"recall": "psychic"}}, "recall is not valid"),
        ]:
            response = await http.post(f"/threads/{thread}/runs/wait", json=run | extra)
            assert (response.status_code, cause in response.text) == (422, True), response.text
        for outbound_option in {"webhook": f"{ollama.url}/hook"}, {"feedback_keys": ["good"]}:
            response = await http.post(f"/threads/{thread}/runs/wait", json=run | outbound_option)
            assert (response.status_code, "calls no host" in response.text) == (400, True)
        assert (await http.post("/threads", json={"thread_id": "mine"})).status_code == 422
        assert (await http.post(f"/threads/{thread}/copy")).status_code == 403
        assert (await http.get(f"/threads/{thread}/runs")).json() == []
    assert "hush-hush" not in dump()


async def test_bad_reads_and_edits_of_state_are_the_clients_error(server, alice):
    client = server.client(alice)
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, "Hello")
    [latest] = await client.threads.get_history(thread, limit=1)
    assert latest not in await client.threads.get_history(thread, before=latest["checkpoint"])
    async with server.http(alice) as http:
        for route, body in [
            ("history", {"limit": -1}),
            ("history", {"before": {"configurable": 5}}),
            ("history?before=%00", {}),
            ("state", {"values": {"messages": [5]}}),
            ("state", {"values": build_user_input("Hi"), "as_node": "nowhere"}),
        ]:
            response = await http.post(f"/threads/{thread}/{route}", json=body)
            assert response.status_code in (400, 422), (route, body, response.text)
        await http.post(f"/threads/{thread}/state", json={"checkpoint": {"large": {"n": 1e300}}})
        assert (await http.get(f"/threads/{thread}/state")).status_code == 200
        assert (await http.post("/threads/search", json={"values": {"a": 1}})).status_code == 422
        filtered = await http.post(f"/threads/{thread}/history", json={"metadata": {"step": 1}})
        assert filtered.status_code in (200, 422)


async def test_half_an_emoji_does_not_fail_the_turn(server, alice):
    thread = await create_thread_id(server.client(alice))
    body = json.dumps(
        {"assistant_id": "agent", "input": build_user_input("cut \ud83d, whole \U0001f600")}
    )
    async with server.http(alice) as http:
        headers = {"Content-Type": "application/json"}
        await http.post(f"/threads/{thread}/runs/wait", content=body, headers=headers)
    assert await get_transcript_texts(alice, thread) == ["cut \ufffd, whole \U0001f600", "Noted."]
