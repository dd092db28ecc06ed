"""Gateway keys, `/v1`, `/mcp` and a user's time zone, on both graph servers."""

from datetime import datetime
from zoneinfo import ZoneInfo

from memorist import Memory
from memorist.memory import access
from tests.support.graph_servers import User, build_user_input, create_thread_id, run_thread_turn

COMPLETION = {"model": "assistant", **build_user_input("Hello")}
LIST_FACTS = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "facts"}}


async def test_a_gateway_key_opens_only_v1_and_mcp(server, alice):
    memory = Memory(alice.name)
    await memory.add_fact("I live in Bergen")
    new_key = await access.add_key((await memory.get_account()).db, alice.name, kind="gateway")
    async with server.http(alice) as http:
        assert "Bergen" in (await http.post("/mcp", json=LIST_FACTS)).text

    async with server.http(User(alice.name, new_key.key)) as gateway:
        gateway.headers["X-OpenWebUI-User-Id"] = alice.name
        for path in "/threads", "/threads/search", "/assistants/search", "/runs/wait", "/api/chat":
            assert (await gateway.post(path, json={})).status_code == 403, path
        result = (await gateway.post("/mcp", json=LIST_FACTS)).json()["result"]
        assert result["structuredContent"] == {"facts": []}
        (await gateway.post("/v1/chat/completions", json=COMPLETION)).raise_for_status()
    assert await memory.conversations() == []


async def test_the_prompt_has_the_users_date(server, alice, ollama):
    client = server.client(alice)
    # These zones are 25 hours apart, so they never share a date.
    for zone in "Pacific/Kiritimati", "Pacific/Pago_Pago":
        await Memory(alice.name).set_preferences(timezone=zone)
        today = datetime.now(ZoneInfo(zone))
        await run_thread_turn(client, await create_thread_id(client), "Hello")
        async with server.http(alice) as http:
            (await http.post("/v1/chat/completions", json=COMPLETION)).raise_for_status()
        for request in [request for request in ollama.chats if request.get("tools")][-2:]:
            first_line = request["messages"][-1]["content"].partition("\n")[0]
            assert f" {today.day} {today:%B %Y}" in first_line
