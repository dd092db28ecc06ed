"""A turn's events in the `custom` stream of both servers."""

import asyncio
import json
import uuid

import httpx

from memorist import Chat, Memory
from memorist.chat.stored_agents import add_agent
from memorist.core.types import StoredAgent
from tests.support.graph_servers import build_user_input, create_thread_id, run_thread_turn


async def collect_events(client, thread_id, text, **options):
    stream = client.runs.stream(
        thread_id, "agent", input=build_user_input(text), stream_mode="custom", **options
    )
    return [part.data async for part in stream if part.event == "custom"]


async def test_recall_and_pruning_events_are_json_without_recalled_text(server, alice, ollama):
    account = await Memory(alice.name).get_account()
    agent = await add_agent(account.db, StoredAgent(alice.name, "Be brief.", None, 2048))
    context = {"agent": agent.name, "summary_memory": False, "user_analysis_memory": False}
    client = server.client(alice)
    thread_id = await create_thread_id(client)
    ollama.script("Noted. " + "lorem ipsum " * 400, "A fine name.")
    await run_thread_turn(client, thread_id, "My parrot is called Kiwi", context=context)
    events = await collect_events(client, thread_id, "What is my parrot called?", context=context)

    request, *_, reply = await Chat(thread_id, alice.name).history()
    recall, pruning, *text_events, reply_event = events
    assert recall["type"] == "recall"
    assert str(request.id) in [item["id"] for item in recall["recalled"]]
    assert pruning == {"type": "pruning", "turns": 1}
    assert "".join(event["text"] for event in text_events) == "A fine name."
    assert (reply_event["type"], reply_event["id"]) == ("reply", reply.id)
    assert "Kiwi" in ollama.prompt()
    assert "Kiwi" not in json.dumps(events)


async def test_recalled_text_is_in_no_state_or_stored_run(server, alice, ollama):
    await Chat("earlier", alice.name).invoke("My bicycle is a green Brompton")
    client = server.client(alice)
    thread_id = await create_thread_id(client)
    modes = ["values", "updates", "debug", "custom"]
    message = build_user_input("Which bicycle do I have?")
    stream = client.runs.stream(thread_id, "agent", input=message, stream_mode=modes)
    parts = [part async for part in stream]
    assert "Brompton" in ollama.prompt()
    stored = [await client.runs.list(thread_id), await client.threads.get_history(thread_id)]
    assert "Brompton" not in repr([parts, stored])


async def test_forget_removes_a_runs_stored_events(server, alice, ollama):
    client, code = server.client(alice), f"zq{uuid.uuid4().hex[:6]}"
    thread_id = await create_thread_id(client)
    ollama.script(f"Your code is {code}")
    await collect_events(client, thread_id, f"My code is {code}", stream_resumable=True)
    [run] = await client.runs.list(thread_id)

    async def replay_stream():
        try:
            stream = client.runs.join_stream(thread_id, run["run_id"], last_event_id="-1")
            return repr([part async for part in stream])
        except httpx.HTTPStatusError as error:
            return error.response.text

    async with asyncio.timeout(20):
        assert code in await replay_stream()
        await Memory(alice.name).forget(code)
        while code in await replay_stream():
            await asyncio.sleep(0.1)
