import asyncio
import threading

import httpx
import pytest

from memorist.server import incognito, streams
from memorist.store.database import POOL_SIZE
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.server import parse_sse_events
from tests.support.tool_calls import script_tool_call
from tests.support.waiting import wait_until


def post_message(client, message, previous_response=None, **fields):
    if previous_response:
        fields["conversation_id"] = previous_response["conversation_id"]
    return client.post("/api/chat", json={"message": message, **fields}).raise_for_status().json()


def stream_message(client, message, **fields):
    with client.stream("POST", "/api/chat/stream", json={"message": message, **fields}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        return list(parse_sse_events(response))


def test_a_conversation_continues_under_its_id_and_keeps_its_agent(alice, ollama):
    ollama.script("Hello, Alice.")
    first = post_message(alice, "Call me Alice", agent="fitcoach")
    second = post_message(alice, "Who am I?", first)

    assert first["response"] == "Hello, Alice."
    assert second["conversation_id"] == first["conversation_id"]
    assert "Call me Alice" in ollama.prompt() and "FitCoach" in ollama.prompt()
    switch = {"message": "Hi", "agent": "assistant", "conversation_id": first["conversation_id"]}
    assert alice.post("/api/chat", json=switch).status_code == 409


def test_an_imported_conversation_continues_under_its_id(alice, ollama, import_messages):
    import_messages(alice, ("trip", "We fly to Lisbon"))
    [trip] = alice.get("/api/conversations").json()
    post_message(alice, "And then?", conversation_id=trip["id"])

    assert "We fly to Lisbon" in ollama.prompt()
    assert [c["messages"] for c in alice.get("/api/conversations").json()] == [3]


@pytest.mark.parametrize("path", ["/api/chat", "/api/chat/stream"])
def test_a_bad_turn_gets_a_status_and_one_line(alice, path, sql):
    for body, status in [
        ({"message": " "}, 400),
        ({"message": "x" * 1_000_001}, 413),
        ({"message": "Hi", "agent": "nobody"}, 404),
        ({"message": "Hi", "conversation_id": "0" * 32}, 404),
        *(({"message": "Hi", field: "x"}, 422) for field in ("user_id", "storage", "ollama_host")),
    ]:
        response = alice.post(path, json=body)
        assert response.status_code == status
        assert "\n" not in response.json()["detail"]
    assert sql("SELECT id FROM conversations") == []


def test_a_stream_shows_the_turn_and_the_transcript_keeps_it(alice, ollama):
    first = post_message(alice, "My bicycle is a green Brompton")
    ollama.script(ScriptedResponse("It is green.\n\ndata: no event", thinking="The bicycle."))
    names, data = zip(*stream_message(alice, "Is my Brompton bicycle green?"), strict=True)

    assert list(dict.fromkeys(names)) == ["start", "recall", "reasoning", "text", "reply"]
    reply = data[-1]
    deltas = [delta["text"] for name, delta in zip(names, data, strict=True) if name == "text"]
    assert "".join(deltas) == reply["response"] == "It is green.\n\ndata: no event"
    quote = next(quote for quote in reply["recalled"] if "Brompton" in quote["text"])
    assert quote["conversation_id"] == first["conversation_id"]
    assert alice.get(f"/api/messages/{quote['message_id']}").json()["role"] == "user"
    stored = alice.get(f"/api/messages/{reply['message_id']}").json()
    assert (stored["recalled"], stored["reasoning"]) == (reply["recalled"], "The bicycle.")


def test_a_tool_call_is_an_event(alice, ollama):
    script_tool_call(ollama, "I weigh 75.5 kg today", "record_weight", value=75.5, unit="kg")
    events = dict(stream_message(alice, "I weigh 75.5 kg today", agent="fitcoach"))

    assert events["tool"]["name"] == "record_weight"
    assert events["reply"]["tool_calls"] == [events["tool"]]
    assert alice.get("/api/measurements/weight").json()["mean"] == 75.5


def test_a_model_failure_is_a_502_or_an_error_event(alice, ollama):
    ollama.respond = lambda request: ScriptedResponse("Half a rep", error="out of memory")
    name, data = stream_message(alice, "Hello")[-1]

    assert (name, data["status"]) == ("error", 502)
    assert alice.post("/api/chat", json={"message": "Hello"}).status_code == 502
    assert alice.get("/api/conversations").json() == []


@pytest.mark.parametrize("path", ["/api/chat", "/api/chat/stream"])
async def test_disconnecting_cancels_the_turn(server, alice, ollama, path):
    first, gate = post_message(alice, "One"), threading.Event()
    ollama.script(ScriptedResponse("A reply that never ends", gate=gate))
    body = {"message": "Two", "conversation_id": first["conversation_id"]}
    async with httpx.AsyncClient(base_url=server.url, headers=alice.headers) as client:
        request = asyncio.create_task(client.post(path, json=body))
        await wait_until(lambda: len(ollama.chats) == 2)
        request.cancel()
        await asyncio.wait([request])
    post_message(
        alice, "Three", first
    )  # It would wait for the gate if the turn were still running.
    gate.set()

    page = alice.get(f"/api/conversations/{first['conversation_id']}").json()
    assert [m["content"] for m in page["messages"][::2]] == ["One", "Three"]


def test_a_silent_model_keeps_the_stream_alive(alice, ollama, monkeypatch):
    monkeypatch.setattr(streams, "_PING_INTERVAL_SECONDS", 0.01)
    ollama.script(ScriptedResponse("A slow reply", gate=(gate := threading.Event())))
    with alice.stream("POST", "/api/chat/stream", json={"message": "Hi"}) as response:
        lines = response.iter_lines()
        assert ": ping" in lines
        gate.set()
        assert "event: reply" in lines


def test_an_incognito_chat_spans_turns_and_stores_nothing(alice, ollama, dump):
    first = post_message(alice, "The surprise is a xylophone", incognito=True, agent="fitcoach")
    post_message(alice, "What is it?", first, incognito=True)

    assert "xylophone" in ollama.prompt() and "FitCoach" in ollama.prompt()
    assert "xylophone" not in dump()
    again = {"message": "Hi", "conversation_id": first["conversation_id"]}
    assert alice.post("/api/chat", json=again).status_code == 404
    alice.delete(f"/api/incognito/{first['conversation_id']}").raise_for_status()
    assert alice.post("/api/chat", json=again | {"incognito": True}).status_code == 404


def test_incognito_chats_are_bounded_for_each_user_and_expire(server, alice, monkeypatch):
    def get_status(client, chat):
        body = {"message": "Hi", "conversation_id": chat["conversation_id"], "incognito": True}
        return client.post("/api/chat", json=body).status_code

    monkeypatch.setattr(incognito, "MAX_CHATS", 2)
    monkeypatch.setattr(incognito, "MAX_TURNS", 2)
    bob = server.user("bob")
    bob_chat = post_message(bob, "Hi", incognito=True)
    oldest, _, newest = (post_message(alice, "Hi", incognito=True) for _ in range(3))
    assert [get_status(alice, oldest), get_status(bob, bob_chat)] == [404, 200]
    assert [get_status(alice, newest), get_status(alice, newest)] == [200, 413]

    monkeypatch.setattr(incognito, "IDLE_SECONDS", 0)
    carol = server.user("carol")
    assert get_status(carol, post_message(carol, "Hi", incognito=True)) == 404


def test_forgetting_in_a_chat_asks_first(alice, dump, ollama):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    first = post_message(alice, "My locker code is zq7731")
    question = post_message(alice, "Forget my locker code", first)
    assert question["asks"] and "zq7731" in dump()

    assert not post_message(alice, "yes", first)["asks"]
    assert "zq7731" not in dump()


async def test_fifty_users_wait_for_a_slow_model_without_holding_connections(server, ollama, sql):
    gate = threading.Event()
    ollama.respond = lambda request: ScriptedResponse("A slow reply", gate=gate)
    keys = [{"Authorization": f"Bearer {server.key(f'user{n}')}"} for n in range(50)]
    async with httpx.AsyncClient(base_url=server.url, timeout=100) as client:
        turns = asyncio.gather(
            *(
                client.post(path, json={"message": "Hello"}, headers=key)
                for key, path in zip(keys, ["/api/chat", "/api/chat/stream"] * 25, strict=True)
            )
        )
        await wait_until(lambda: len(ollama.chats) == 50, 50)
        found = await client.get("/api/search", params={"q": "hello"}, headers=keys[0])
        [(connections,)] = sql(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        )
        gate.set()
        await turns

    assert found.status_code == 200
    assert connections <= POOL_SIZE + 3  # the locks', the scheduler's and this test's
    assert sql("SELECT count(*), count(DISTINCT user_id) FROM messages") == [(100, 50)]
