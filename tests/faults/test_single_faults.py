"""Faults at the exact moments that the seeded test reaches only by chance."""

import random
from contextlib import asynccontextmanager

import pytest
from langchain_core.messages import HumanMessage

from memorist import Agent, Chat
from memorist.core.errors import ModelError, StorageError
from memorist.core.text import sanitize_text
from memorist.models.embeddings import Embedder
from memorist.models.loading import load_model
from memorist.nodes import turn_storage
from tests.faults import ollama_faults
from tests.support import consolidation

MALFORMED_RESPONSES = ollama_faults.generate_malformed_responses(random.Random(0))


async def get_contents(chat):
    return [message.content for message in await chat.history()]


def drop_commit_connection(monkeypatch, account, sql, *, committed, run_concurrently=None):
    """Postgres drops the connection of the turn's transaction, just before or after its commit."""
    transaction, store, connections = account.db.transaction, turn_storage._write_turn, []

    async def record_connection(conn, *args):
        connections.append(conn)
        return await store(conn, *args)

    @asynccontextmanager
    async def open_failing_transaction():
        async with transaction() as conn:
            yield conn
            if (first := connections == [conn]) and not committed:
                sql("SELECT pg_terminate_backend(%s, 30000)", [conn.info.backend_pid])
        if first:
            connections.append(None)
            if run_concurrently:
                await run_concurrently()
            raise StorageError("Postgres failed: the connection is lost.")

    monkeypatch.setattr(turn_storage, "_write_turn", record_connection)
    monkeypatch.setattr(account.db, "transaction", open_failing_transaction)


@pytest.mark.parametrize("committed", [False, True])
async def test_a_turn_whose_commit_is_in_doubt_is_stored_once(account, sql, monkeypatch, committed):
    drop_commit_connection(monkeypatch, account, sql, committed=committed)
    chat = Chat("s1", "alice")
    assert await chat.invoke("Hello") == "Noted."
    assert sql("SELECT content FROM messages ORDER BY id") == [("Hello",), ("Noted.",)]


async def test_resolving_an_ambiguous_commit_keeps_a_concurrent_turn(
    account, ollama, sql, monkeypatch
):
    async def run_concurrently():
        await consolidation.store_user_turns(account, "s1", "From elsewhere")

    drop_commit_connection(
        monkeypatch, account, sql, committed=True, run_concurrently=run_concurrently
    )
    chat = Chat("s1", "alice")
    await chat.invoke("Hello")
    assert await get_contents(chat) == ["Hello", "Noted.", "From elsewhere", "I see."]
    await chat.invoke("And now?")
    assert "From elsewhere" in str(ollama.chats[-1]["messages"][:-1])


async def test_a_committed_turn_is_acknowledged_if_postgres_then_fails(account, monkeypatch):
    def raise_storage_error(*args, **kwargs):
        raise StorageError("Postgres failed: it is gone.")

    chat = Chat("s1", "alice")
    with monkeypatch.context() as patch:
        commit = turn_storage._commit_turn

        async def commit_then_disconnect(*args):
            stored = await commit(*args)
            patch.setattr(account.db, "connection", raise_storage_error)
            return stored

        patch.setattr(turn_storage, "_commit_turn", commit_then_disconnect)
        assert await chat.invoke("Hello") == "Noted."
    await chat.invoke("Again")
    assert await get_contents(chat) == ["Hello", "Noted.", "Again", "Noted."]


async def test_a_small_model_that_calls_whatever_it_is_shown_orders_once(settings, ollama):
    orders = []

    def order() -> str:
        orders.append("seeds")
        return "Ordered."

    call = {"tool": "order", "arguments": {}}
    ollama.respond = lambda request: call if "order" in str(request["format"]) else "Done."
    assert await Chat(agent=Agent("plain", tools=[order])).invoke("Order seeds") == "Done."
    assert orders == ["seeds"]


@pytest.mark.parametrize("path", ["/api/show", "/api/tags", "/api/embed", "/api/chat"])
async def test_a_malformed_ollama_response_is_ignored_or_a_one_line_error(settings, ollama, path):
    def send_malformed_response(request_path, body, connection):
        if request_path == path:
            connection.sendall(response)
        return request_path == path

    ollama.intercept, errors = send_malformed_response, []
    for number, response in enumerate(MALFORMED_RESPONSES):  # noqa: B007
        ollama.models[f"m{number}"] = ollama.models["chat"]
        try:
            await Embedder(settings).embed_texts(["Hello"])
            await (await load_model(settings, f"m{number}")).generate_response([HumanMessage("Hi")])
        except ModelError as error:
            errors.append(str(error))
    assert len(errors) > len(MALFORMED_RESPONSES) // 2
    assert all(line == sanitize_text(line) and line.isprintable() for line in errors)
