"""What is sent to Ollama's /api/chat, and the recovery from its errors."""

import json

import httpx
import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_ollama import ChatOllama
from pydantic import BaseModel

from memorist import Agent, Chat
from memorist.core.errors import ModelError
from memorist.core.events import Retraction
from memorist.models.loading import load_model
from memorist.models.sampling import Sampling
from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")

SCHEMA = {"type": "object", "required": ["city"]}


async def test_the_overflow_of_ollama_0_30_is_retried_with_the_reported_context(ollama):
    message = "request (5000 tokens) exceeds the available context size (4096 tokens)"
    ollama.models["limited"] = ollama.models["chat"]
    ollama.script(
        ScriptedResponse(status=400, error=json.dumps({"error": {"code": 400, "message": message}}))
    )
    assert await Chat(agent=Agent("limited")).invoke("Hello") == "Noted."
    assert [request["options"]["num_ctx"] for request in ollama.chats] == [8192, 4096]


async def test_malformed_tool_xml_is_retried_once(ollama):
    malformed = ScriptedResponse("Let me check", error="XML syntax error on line 8: unexpected EOF")
    chat = Chat("s1", "alice")
    ollama.script(malformed)
    assert Retraction() in [event async for event in chat.events("Hello")]
    assert chat.last_reply.text == "Noted."
    ollama.script(malformed, malformed)
    with pytest.raises(ModelError, match="broken tool call"):
        await chat.invoke("Again")
    assert len(ollama.chats) == 4


async def test_structured_output_works_when_format_needs_thinking(ollama, settings):
    ollama.models["thinker"] = {"capabilities": ["completion", "thinking"], "context": 8192}
    ollama.respond = lambda request: {"city": "Porto"} if request["think"] else "Porto, I think."
    model, prompt, deltas = await load_model(settings, "thinker"), [HumanMessage("Where?")], []
    await model.generate_response(prompt, schema=SCHEMA, on_delta=deltas.append)
    assert json.loads("".join(delta.text for delta in deltas)) == {"city": "Porto"}
    ollama.script({"city": "Leeds"})
    await model.generate_response(prompt, schema=SCHEMA)
    await model.with_sampling(Sampling(schema=SCHEMA)).generate_response(prompt)
    assert [request["think"] for request in ollama.chats] == [False, True, False, True]


async def test_a_tool_keeps_its_nested_schema_and_its_result_is_named(ollama):
    class Address(BaseModel):
        postcode: str

    def ship_order(address: Address) -> str:
        """Ship the order."""
        return "Shipped."

    ollama.script(ScriptedResponse(calls=[("ship_order", {"address": {"postcode": "LS1"}})]))
    await Chat(agent=Agent(tools=[ship_order])).invoke("Ship it")
    assert "postcode" in json.dumps(ollama.chats[0]["tools"])
    assert ollama.chats[1]["messages"][-1]["tool_name"] == "ship_order"


async def test_a_callers_headers_auth_format_and_num_predict_are_honoured(ollama):
    headers_by_path = {}

    class RecordingTransport(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            headers_by_path[request.url.path] = request.headers
            return await super().handle_async_request(request)

    async with RecordingTransport() as transport:
        model = ChatOllama(
            model="chat",
            format=SCHEMA,
            num_predict=5,
            client_kwargs={"headers": {"x-team": "blue"}, "auth": ("ana", "pw")},
            async_client_kwargs={"transport": transport},
        )
        ollama.script(ScriptedResponse('{"city":', done_reason="length"))
        assert await Chat(agent=Agent(model)).invoke("Where?") == '{"city":'
    for path in ("/api/show", "/api/chat"):
        assert headers_by_path[path]["x-team"] == "blue"
        assert headers_by_path[path]["authorization"] == "Basic YW5hOnB3"
    assert (ollama.chats[0]["format"], ollama.chats[0]["options"]["num_predict"]) == (SCHEMA, 5)


async def test_only_a_callers_own_proxy_is_used(ollama, monkeypatch):
    proxied_urls = []

    def reject_proxy_request(path, body, connection):
        if is_proxied := path.startswith("http://"):
            proxied_urls.append(path)
        return is_proxied

    ollama.intercept = reject_proxy_request
    monkeypatch.setenv("http_proxy", ollama.url)
    monkeypatch.setenv("no_proxy", "")
    await Chat().invoke("Hello")
    assert proxied_urls == []
    model = ChatOllama(model="chat", client_kwargs={"proxy": ollama.url})
    with pytest.raises(ModelError):
        await Chat(agent=Agent(model)).invoke("Hello")
    assert proxied_urls == [f"{ollama.url}/api/show"]


async def test_a_redirect_is_not_followed(ollama, settings):
    def redirect_chat(path, body, connection):
        if path == "/api/chat":
            connection.sendall(b"HTTP/1.1 307 X\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n")
        return path == "/api/chat"

    ollama.intercept = redirect_chat
    with pytest.raises(ModelError, match="HTTP 307"):
        await (await load_model(settings)).generate_response([HumanMessage("Hello")])
    assert "/moved" not in dict(ollama.requests)


async def test_a_model_with_fallbacks_uses_the_first_that_works(ollama):
    fallbacks = [ChatOllama(model="chat"), FakeListChatModel(responses=["Fallback."])]
    chat = Chat(agent=Agent(ChatOllama(model="absent").with_fallbacks(fallbacks)))
    assert await chat.invoke("Hello") == "Noted."
    assert ollama.chats[0]["truncate"] is False
    ollama.script(ScriptedResponse(status=500))
    assert await chat.invoke("Again") == "Fallback."
