"""The connection count is independent of the number of concurrent users."""

import asyncio
import threading

import pytest

from memorist import Chat
from memorist.store import database
from memorist.store.database import POOL_SIZE
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.waiting import wait_until

USERS = 4 * POOL_SIZE
EXTRA_CONNECTIONS = 3
"""One for advisory locks, one for upkeep's LISTEN, and one that diagnoses pool timeouts."""


@pytest.fixture
def sessions(sql):
    query = """SELECT state FROM pg_stat_activity WHERE datname = current_database()
               AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    return lambda: [state for (state,) in sql(query)]


async def test_users_who_wait_for_a_slow_model_hold_no_connection(account, ollama, sessions):
    gate = threading.Event()
    ollama.respond = lambda request: ScriptedResponse("At last.", gate=gate)
    # Two turns for each conversation: one waits for the model, and one for its lock.
    chats = [Chat("s1", f"user{number % USERS}") for number in range(2 * USERS)]
    turns = asyncio.gather(*(chat.invoke("Hello") for chat in chats))
    await wait_until(lambda: len(ollama.chats) == USERS, 55)

    stats = account.db.pool.get_stats
    await wait_until(lambda: stats()["pool_available"] == stats()["pool_size"])
    assert len(sessions()) <= POOL_SIZE + EXTRA_CONNECTIONS
    assert "idle in transaction" not in sessions()
    ollama.script("Not held up.")
    assert await Chat("s1", "latecomer").invoke("Hello") == "Not held up."

    gate.set()
    assert await turns == ["At last."] * 2 * USERS


async def test_a_queue_for_the_pool_opens_no_connection_for_each_waiter(account, monkeypatch):
    db, probes = account.db, []
    open_connection = db.open_connection
    monkeypatch.setattr(db, "open_connection", lambda: probes.append(1) or open_connection())
    monkeypatch.setattr(database, "_ACQUIRE_TIMEOUTS", (0.05, 60))
    held = [await db.pool.getconn(60) for _ in range(POOL_SIZE)]

    async def run_query():
        async with db.connection() as conn:
            return await database.fetch_value(conn, "SELECT 1")

    before = db.pool.get_stats()["requests_queued"]
    waiters = asyncio.gather(*(run_query() for _ in range(300)))
    await wait_until(lambda: db.pool.get_stats()["requests_queued"] >= before + 600)
    for conn in held:
        await db.pool.putconn(conn)
    assert await waiters == [1] * 300
    assert len(probes) <= 3


async def test_the_pool_does_not_return_a_terminated_connection(account, sql):
    for _ in range(3):
        async with account.db.connection() as conn:
            session = await database.fetch_value(conn, "SELECT pg_backend_pid()")
        assert sql("SELECT pg_terminate_backend(%s, 30000)", [session]) == [(True,)]
