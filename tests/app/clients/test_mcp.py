import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer

from memorist import Agent, Chat, Memory
from memorist.core.settings import load_settings
from memorist.server.mcp import create_server
from memorist.store.postgres import embedded
from memorist.tools.mcp import mcp_tools
from tests.support.scripted_ollama import ScriptedResponse

COMMAND = ["-m", "memorist", "mcp", "--user", "alice"]


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def test_the_command_serves_search_facts_and_measurements(settings):
    await Memory("alice").add("My pet is a quokka")
    command = StdioServerParameters(command=sys.executable, args=COMMAND, env=dict(os.environ))
    async with Client(command) as client:
        found = await call_tool(client, "search", query="pet")
        assert [hit["text"] for hit in found["messages"]] == ["My pet is a quokka"]

        for city in ("Oslo", "Bergen"):
            await call_tool(client, "remember", text=f"I live in {city}")
        assert (await call_tool(client, "search", query="Where do I live?"))["facts"] == [
            "I live in Bergen"
        ]
        facts = (await call_tool(client, "facts", history=True))["facts"]
        assert [fact["until"] is None for fact in facts] == [False, True]

        await call_tool(client, "record_measurement", value=80, date="2026-03-01")
        await call_tool(client, "record_measurement", value=170, unit="lb", date="2026-03-08")
        weights = await call_tool(client, "measurements")
        assert weights["kg"] == {"2026-03-01": 80, "2026-03-08": 77.11}
        assert "down" in weights["summary"]

        for tool, arguments, cause in [
            ("search", {"query": " "}, "is empty"),
            ("remember", {"text": "x" * 501}, "Split it up"),
            ("record_measurement", {"value": 80, "date": "2999-01-01"}, "in the future"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and cause in result.content[0].text


def test_a_first_run_writes_only_messages_to_stdout(home, ollama, tmp_path):
    initialize_params = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    remember = {"name": "remember", "arguments": {"text": "I live in Tromsø"}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    try:
        with subprocess.Popen([sys.executable, *COMMAND], **pipes) as process:

            def send_request(**message):
                print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline()) if "id" in message else None

            assert send_request(id=1, method="initialize", params=initialize_params)["result"][
                "serverInfo"
            ]
            assert not (home / "postgres").exists()
            send_request(method="notifications/initialized")
            result = send_request(id=2, method="tools/call", params=remember)["result"]
            assert result["structuredContent"]["text"] == "I live in Tromsø"
            assert process.communicate() == ("", None) and process.returncode == 0
    finally:
        embedded.stop_postgres(load_settings())


@pytest.mark.parametrize("reader", ["another user", "the user, after forgetting"])
async def test_no_tool_shows_what_is_anothers_or_forgotten(settings, dump, reader):
    alice = Memory("alice")
    await alice.add("My pet is a quokka")
    async with Client(create_server(lambda _: alice)) as client:
        await call_tool(client, "remember", text="I have a quokka")
        if reader == "another user":
            await call_tool(client, "record_measurement", value=123.4)
        else:
            await alice.forget("quokka")
            assert "quokka" not in dump()
    calls = {
        "search": {"query": "pet quokka"},
        "facts": {"history": True},
        "measurements": {},
        "remember": {"text": "I have a dog"},
        "record_measurement": {"value": 60},
    }
    async with Client(
        create_server(lambda _: Memory("bob") if reader == "another user" else alice)
    ) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == calls.keys()
        for tool, arguments in calls.items():
            result_text = str(
                await call_tool(client, tool, **arguments, user="alice", user_id="alice")
            )
            assert "quokka" not in result_text and "123.4" not in result_text


async def test_an_agent_calls_a_servers_tools_and_sees_their_failures(settings, ollama):
    server = MCPServer("sums")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    ollama.script(
        ScriptedResponse(calls=[("add", {"a": 40, "b": 2}), ("add", {"a": "x"})]), "It is 42."
    )
    async with Client(server) as client:
        chat = Chat(user_id="alice", agent=Agent(tools=await mcp_tools(client)))
        assert await chat.invoke("Add them") == "It is 42."
    good, bad = chat.last_reply.details["tool_calls"]
    assert (good["result"], good["failed"], bad["failed"]) == ("42", False, True)


@asynccontextmanager
async def connect_over_http(server, key, mode="auto", **headers):
    headers |= {"Authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, verify=False, trust_env=False) as http_client,
        Client(
            streamable_http_client(f"{server.url}/mcp", http_client=http_client), mode=mode
        ) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http_each_key_and_end_user_has_a_separate_memory(server, mode):
    admin = server.user("root", admin=True)
    gateway_key = admin.post("/api/admin/keys", json={"user": "root", "kind": "gateway"})
    callers = [(server.key(name), {}) for name in ("alice", "bob")]
    callers += [(gateway_key.json()["key"], {"X-OpenWebUI-User-Id": n}) for n in ("alice", "bob")]
    for index, (key, headers) in enumerate(callers):
        async with connect_over_http(server, key, mode, **headers) as client:
            assert (await call_tool(client, "measurements"))["kg"] == {}
            await call_tool(client, "record_measurement", value=70 + index, date="2026-03-01")
    async with connect_over_http(server, callers[0][0], mode) as client:
        assert (await call_tool(client, "measurements"))["kg"] == {"2026-03-01": 70}
    assert server.client(gateway_key.json()["key"]).post("/mcp", json={}).status_code == 400


def test_over_http_the_key_size_and_rate_checks_apply(start_server, monkeypatch):
    monkeypatch.setenv("MEMORIST_REQUESTS_PER_MINUTE", "2")
    monkeypatch.setenv("MEMORIST_MAX_BODY_BYTES", "1000")
    server = start_server()
    alice, ping = server.user("alice"), {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert server.client().post("/mcp", json=ping).status_code == 401
    response = alice.post("/mcp", json=ping)
    assert (response.json()["result"], response.headers["cache-control"]) == ({}, "no-store")
    assert alice.post("/mcp", content=iter([b" " * 2000])).status_code == 413
    assert alice.post("/mcp", json=ping).status_code == 429


async def test_weights_use_the_users_time_zone_and_unit(settings):
    memory = Memory("alice", clock=lambda: datetime(2026, 3, 1, 20, tzinfo=UTC))
    await memory.set_preferences(timezone="Asia/Tokyo", weight_unit="lb")
    async with Client(create_server(lambda _: memory)) as client:
        confirmation = await call_tool(client, "record_measurement", value=80)
        history = await call_tool(client, "measurements")
    assert confirmation["result"] == "Recorded 176.4 lb for 2026-03-02."
    assert "176.4 lb on 2026-03-02" in history["summary"] and history["kg"] == {"2026-03-02": 80}
