"""Two instances of the graph API, on one Redis and one Postgres."""

import asyncio
import shutil
import threading

import pytest

from memorist import Memory
from tests.support.graph_servers import (
    SUMMARY,
    build_user_input,
    create_server_environment,
    create_thread_id,
    get_reply_text,
    get_transcript_texts,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")

LONG_MESSAGE = "We walked along the river and talked. " * 380
"""One such message makes a conversation's summary due at once."""
RUNS_WITH_STATUS = "SELECT run_id FROM memorist_server.runs WHERE user_id = %s AND status = %s"


@pytest.fixture(scope="module")
def shared_environment(postgres, tmp_path_factory):
    """A database that no other server does upkeep on, and that Aegra has yet to migrate."""
    with create_server_environment(postgres, tmp_path_factory) as environment:
        yield environment


@pytest.fixture
def broker(environment, needs_aegra):
    return environment.shared("redis", environment.redis)


@pytest.fixture
def instances(environment, broker):
    def start_instance():
        return environment.graph_api(MEMORIST_REDIS_URL=broker.url, REAPER_INTERVAL_SECONDS="1")

    return environment.get_shared_servers({"first": start_instance, "second": start_instance})


async def stream_turn(client, thread, text, **options):
    """With Redis, `runs.wait` polls every two seconds. A stream ends with the run."""
    parts = [
        p
        async for p in client.runs.stream(thread, "agent", input=build_user_input(text), **options)
    ]
    return [part.data for part in parts if part.event == "values"][-1]


def is_summary(request):
    return not (request.get("tools") or request.get("format"))


async def test_no_turn_is_lost_when_both_serve_the_same_threads(instances, alice, ollama):
    clients = [instance.client(alice) for instance in instances]
    threads = [await create_thread_id(clients[i % 2]) for i in range(3)]
    texts = [f"message {i}" for i in range(8)]
    states = await asyncio.gather(
        *(stream_turn(clients[i % 2], t, text) for t in threads for i, text in enumerate(texts))
    )
    assert {get_reply_text(state) for state in states} == {"Noted."}
    assert len(ollama.chats) == len(threads) * len(texts)
    for thread in threads:
        stored = await get_transcript_texts(alice, thread)
        assert sorted(stored[::2]) == texts
        for client in clients:
            window = (await client.threads.get_state(thread))["values"]["messages"]
            assert [message["content"] for message in window] == stored


async def test_upkeep_is_done_once_though_both_are_asked(instances, alice, ollama, sql):
    """Each instance's scheduler hears the request, and each also runs the upkeep graph."""
    clients, gate = [instance.client(alice) for instance in instances], threading.Event()
    default_respond = ollama.respond
    ollama.respond = lambda request: (
        ScriptedResponse(SUMMARY, gate=gate) if is_summary(request) else default_respond(request)
    )
    threads = [await create_thread_id(clients[0]) for _ in range(4)]
    for i, thread in enumerate(threads):
        await stream_turn(clients[i % 2], thread, f"Walk number {i}. {LONG_MESSAGE}")
    await wait_until(lambda: any(map(is_summary, ollama.chats)))
    runs = [
        await client.runs.create(await create_thread_id(client), "upkeep", input={})
        for client in clients
    ]
    await wait_until(lambda: len(sql(RUNS_WITH_STATUS, [alice.name, "running"])) == 2)
    gate.set()
    await wait_until(
        lambda: len(sql(RUNS_WITH_STATUS, [alice.name, "success"])) == len(threads) + len(runs)
    )

    summaries = "SELECT summary, due_since FROM conversations WHERE id = ANY(%s::uuid[])"
    assert sql(summaries, [threads]) == [(SUMMARY, None)] * len(threads)
    for i in range(len(threads)):
        related_requests = [
            c for c in ollama.chats if f"Walk number {i}" in str(c) and not c.get("tools")
        ]
        assert sum(map(is_summary, related_requests)) == 1
        assert len(related_requests) == len(
            {str(request["messages"]) for request in related_requests}
        )


async def test_a_forget_reaches_the_streams_in_redis(instances, broker, alice):
    import redis

    client = instances[0].client(alice)
    await stream_turn(client, await create_thread_id(client), "My locker code is zq4711")
    with redis.Redis.from_url(broker.url) as store:

        def has_secret():
            lists = [store.lrange(key, 0, -1) for key in store.scan_iter(_type="list")]
            return "zq4711" in repr(lists)

        assert has_secret()
        await Memory(alice.name).forget("zq4711")
        await wait_until(lambda: not has_secret())


async def test_the_other_instance_finishes_a_dead_ones_runs_exactly_once(
    instances, environment, alice, bob, ollama, sql
):
    failing_instance, remaining_instance = instances
    gate, default_respond = threading.Event(), ollama.respond

    def respond(request):
        should_block = is_summary(request) or "Slow" in request["messages"][-1]["content"]
        return (
            ScriptedResponse(default_respond(request), gate=gate)
            if should_block and not request.get("format")
            else default_respond(request)
        )

    async def start_blocked_run(user, text):
        """Either instance may claim a run, so retry until `failing_instance` has claimed one."""
        client = failing_instance.client(user)
        while True:
            thread, calls = await create_thread_id(client), len(ollama.chats)
            options = {"input": build_user_input(text), "context": {"upkeep": "inline"}}
            run_id = (await client.runs.create(thread, "agent", **options))["run_id"]
            await wait_until(
                lambda calls=calls: len(ollama.chats) >= calls + (2 if text == LONG_MESSAGE else 1)
            )
            [(worker,)] = sql(f"SELECT claimed_by {run_filter}", [run_id])
            if f"-{failing_instance.process.pid}-" in worker:
                return thread, run_id

    run_filter = "FROM memorist_server.runs WHERE run_id = %s"
    ollama.respond = respond
    unanswered = await start_blocked_run(alice, "Slow question")
    stored = await start_blocked_run(alice, LONG_MESSAGE)
    forgotten = await start_blocked_run(bob, "Slow, but my locker code is zq4711")
    failing_instance.kill()
    gate.set()
    client = remaining_instance.client(alice)
    await stream_turn(client, stored[0], "Meanwhile")
    await Memory(bob.name).add("My locker code is zq4711")
    await Memory(bob.name).forget("zq4711")
    # Instead of waiting half a minute for the killed instance's leases to expire.
    sql(
        "UPDATE memorist_server.runs SET lease_expires_at = now() WHERE claimed_by LIKE %s",
        [f"%-{failing_instance.process.pid}-%"],
    )

    for (_, run_id), status in (unanswered, "success"), (stored, "success"), (forgotten, "error"):
        await wait_until(
            lambda r=run_id, s=status: sql(f"SELECT status {run_filter}", [r]) == [(s,)]
        )
    assert await get_transcript_texts(alice, unanswered[0]) == ["Slow question", "Noted."]
    assert get_reply_text(await client.runs.join(*stored)) == "Noted."
    await stream_turn(client, stored[0], "Afterwards", context={"recall": "off"})
    assert "Meanwhile" in ollama.prompt()
    user_texts = [text[:9] for text in (await get_transcript_texts(alice, stored[0]))[::2]]
    assert user_texts == ["We walked", "Meanwhile", "Afterward"]
    assert await get_transcript_texts(bob, forgotten[0]) == []
    assert "zq4711" not in repr(sql(f"SELECT * {run_filter}", [forgotten[1]]))
