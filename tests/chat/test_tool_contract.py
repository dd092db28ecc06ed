"""A caller's tools behave as they do in a stock LangGraph graph."""

import json
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import END
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command
from mcp import Client
from mcp.server.mcpserver import MCPServer

from memorist import Agent, Chat
from memorist.tools.mcp import mcp_tools
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = [pytest.mark.usefixtures("settings"), pytest.mark.filterwarnings("error::UserWarning")]


async def run_calls(ollama, tools, *calls):
    """Run one turn whose first response is `calls`, and return its reply and their results."""
    ollama.script(ScriptedResponse(calls=list(calls)))
    chat = Chat("s1", "ana", Agent(tools=tools))
    streamed = "".join([chunk async for chunk in chat.stream("Go")])
    reply = (await chat.history())[-1]
    assert streamed == reply.content
    return reply.content, [use["result"] for use in reply.details["tool_calls"]]


async def test_the_runtime_state_and_call_id_are_injected_and_cannot_be_forged(ollama):
    def get_user(runtime: ToolRuntime) -> str:
        runtime.stream_writer(None)
        return runtime.context.user_id

    @tool
    async def get_request(
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
        turn: ToolRuntime,
    ) -> str:
        """Return the user's message."""
        return f"{state['messages'][0].text} {call_id == turn.tool_call_id}"

    calls = [("get_user", {"runtime": "bob"}), ("get_request", {"state": {}})]
    assert await run_calls(ollama, [get_user, get_request], *calls) == (
        "Noted.",
        ["ana", "Go True"],
    )
    schemas = [item["function"]["parameters"] for item in ollama.chats[0]["tools"][-2:]]
    assert [schema["properties"] for schema in schemas] == [{}, {}]


@pytest.mark.parametrize(("goto", "expected_reply"), [((), "Noted."), (END, "Closed.")])
async def test_a_command_supplies_the_result_and_can_end_the_turn(ollama, goto, expected_reply):
    def close_ticket(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        return Command(
            update={"messages": [ToolMessage("Closed.", tool_call_id=call_id)]}, goto=goto
        )

    outcome = await run_calls(ollama, [close_ticket], ("close_ticket", {}))
    assert outcome == (expected_reply, ["Closed."])


async def test_a_return_direct_result_is_the_stored_reply_unless_it_fails(ollama):
    @tool(return_direct=True)
    def get_terms(page: int) -> str:
        """Return the terms."""
        return "The terms."

    assert (await run_calls(ollama, [get_terms], ("get_terms", {"page": 1})))[0] == "The terms."
    assert len(ollama.chats) == 1
    assert (await run_calls(ollama, [get_terms], ("get_terms", {})))[0] == "Noted."


@pytest.mark.parametrize("encode", [lambda value: value, json.dumps], ids=["object", "string"])
async def test_arguments_follow_the_schema(ollama, encode):
    def save_note(text: str, tags: list[str], extra: str) -> str:
        return repr([text, tags, extra])

    arguments = {"text": '{"a":1}', "tags": '["x"]', "extra": {"b": 2}}
    _, [result] = await run_calls(ollama, [save_note], ("save_note", encode(arguments)))
    assert result == repr(['{"a":1}', ["x"], '{"b": 2}'])


async def test_mcp_tools_keep_dotted_names_apart_and_receive_config(ollama):
    server = MCPServer("files")
    server.tool("files.read")(lambda config: f"dotted {config}")
    server.tool("files_read")(lambda config: f"plain {config}")
    server.tool("files.list")(lambda: "listed")
    async with Client(server) as client:
        tools = await mcp_tools(client)
        assert [item.name for item in tools[1:]] == ["files_read", "files_list"]
        assert tools[0].name.isidentifier()
        _, results = await run_calls(ollama, tools, *((t.name, {"config": "x"}) for t in tools))
    assert results == ["dotted x", "plain x", "listed"]
