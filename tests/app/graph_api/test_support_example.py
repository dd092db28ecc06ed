"""examples/support on both graph servers, through the graph API and the HTTP API."""

import pytest

from tests.support.graph_servers import create_thread_id, get_reply_text, run_thread_turn
from tests.support.support_example import APP_VARIABLES, REFUND_VALUE, respond_as_support


@pytest.fixture(params=["dev", "aegra"])
def support_server(request, environment):
    if request.param == "aegra":
        request.getfixturevalue("needs_aegra")
    environment.ollama.respond = respond_as_support
    start = environment.start_langgraph_dev if request.param == "dev" else environment.graph_api
    server = start(**APP_VARIABLES).ready()
    yield server
    server.stop()


@pytest.mark.timeout(90)
async def test_a_refund_is_handed_off_and_approved(support_server, alice):
    client = support_server.client(alice)
    thread = await create_thread_id(client)
    paused = await run_thread_turn(client, thread, "Please refund order 12.")
    assert (paused["agent"], paused["__interrupt__"][0]["value"]) == ("billing", REFUND_VALUE)
    done = await client.runs.wait(thread, "agent", command={"resume": True})
    assert (done["agent"], get_reply_text(done)) == ("billing", "Refunded 49.00 EUR for order 12.")

    # A message declines the call, and the other interface shares the pause.
    await run_thread_turn(client, thread, "Please refund order 13.")
    declined = await run_thread_turn(client, thread, "yes")
    assert "refund_order: Declined" in str(declined["messages"])
    await run_thread_turn(client, thread, "Please refund order 13.")
    async with support_server.http(alice) as http:
        response = await http.post("/api/chat", json={"conversation_id": thread, "resume": True})
    assert response.json()["response"] == "Refunded 15.50 EUR for order 13."
