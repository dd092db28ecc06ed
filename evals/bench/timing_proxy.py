"""A proxy that times a real Ollama's calls and gives all clients equal reply lengths."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Literal

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from memorist.core.schemas import build_object_schema
from memorist.evals.bench import mock_ollama
from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.mock_ollama import Json

TOKENS_PER_WORD = 1.15
"""Measured on the corpus's English text."""

_PAUSE_SECONDS = 0.2
_MAX_MEMORY_CHARS = 100


class ProxyMode(BaseModel):
    """How the proxy handles chat calls. Embedding calls are always forwarded.

    `mock`: no model runs. `first-token`: the model generates one token, followed by `reply_tokens`
    of synthetic text. `full`: the model generates up to `reply_tokens`.
    """

    kind: Literal["mock", "first-token", "full"] = "mock"
    reply_tokens: int = 100


class ModelCall(BaseModel):
    """One timed call. `input_tokens` includes cached ones; `request` is None for embedding."""

    seconds: float
    input_tokens: int = 0
    output_tokens: int = 0
    request: str | None = None


class _TimingProxy:
    def __init__(self, upstream_url: str) -> None:
        self._http = httpx.AsyncClient(base_url=upstream_url, timeout=None, trust_env=False)
        self._mode, self._generator = ProxyMode(), TextGenerator(english=True)
        self._calls: list[ModelCall] = []

    async def reset_calls(self, mode: ProxyMode) -> None:
        self._mode, self._generator, self._calls = mode, TextGenerator(english=True), []

    async def get_calls(self) -> list[ModelCall]:
        return self._calls

    async def forward_request(self, request: Request) -> Response:
        start_time, path = time.perf_counter(), request.url.path
        response = await self._http.request(request.method, path, content=await request.body())
        if path == "/api/embed":
            self._calls.append(ModelCall(seconds=time.perf_counter() - start_time))
        return _copy_response(response)

    async def handle_chat(self, request: Request) -> Response:
        body: Json = await request.json()
        mode, last_message = self._mode, body["messages"][-1].get("content", "")
        if mode.kind == "mock":
            return mock_ollama.to_response(mock_ollama.generate_chat_frame(body, self._generator))
        if is_extraction := _is_extraction(body):
            body = _inline_tools(body)
        options = {key: value for key, value in body["options"].items() if value is not None}
        # Constrained tool calling nests the reply in JSON, as one choice of its schema.
        is_nested_reply = "anyOf" in (body.get("format") or {})
        is_internal = body.get("format") or "num_predict" in options
        is_reply = is_nested_reply or not is_internal
        if is_reply:
            options["num_predict"] = 1 if mode.kind == "first-token" else mode.reply_tokens
        start_time = time.perf_counter()
        response = await self._http.post("/api/chat", json=body | {"options": options})
        if response.is_error:
            return _copy_response(response)
        result = _merge_frames([json.loads(line) for line in response.content.splitlines()])
        call = ModelCall(seconds=time.perf_counter() - start_time, request=last_message)
        call.input_tokens = result.get("prompt_eval_count", 0)
        call.output_tokens = result.get("eval_count", 0)
        self._calls.append(call)
        if is_reply and mode.kind == "first-token":
            return StreamingResponse(self._stream_synthetic_reply(body))
        if is_nested_reply:  # The token limit may have truncated the JSON.
            content = from_json(result["message"]["content"], allow_partial="trailing-strings")
            result["message"]["content"] = json.dumps(content)
        if is_extraction:
            function = json.loads(result["message"]["content"])
            result["message"] |= {"content": "", "tool_calls": [{"function": function}]}
        return mock_ollama.to_response(result | {"done_reason": "stop"} if is_reply else result)

    async def _stream_synthetic_reply(self, request: Json) -> AsyncIterator[bytes]:
        text = self._generator.generate_reply(round(self._mode.reply_tokens / TOKENS_PER_WORD))
        first, rest = text.split(" ", 1)
        yield to_json(mock_ollama.build_frame(request, f"{first} ", done=False)) + b"\n"
        # The pause exposes an interface that buffers the first token.
        await asyncio.sleep(_PAUSE_SECONDS)
        yield to_json(mock_ollama.build_frame(request, rest, done=True)) + b"\n"


def create_app(upstream_url: str) -> FastAPI:
    app, proxy = FastAPI(), _TimingProxy(upstream_url)
    app.post("/calls")(proxy.reset_calls)
    app.get("/calls")(proxy.get_calls)
    app.add_route("/api/chat", proxy.handle_chat, ["POST"])
    for path in ("tags", "show", "embed", "version"):
        app.add_route(f"/api/{path}", proxy.forward_request, ["GET", "POST"])
    return app


def _merge_frames(frames: list[Json]) -> Json:
    deltas = [frame.get("message", {}) for frame in frames]
    message = {
        "role": "assistant",
        "content": "".join(delta.get("content", "") for delta in deltas),
        "tool_calls": [call for delta in deltas for call in delta.get("tool_calls", ())],
    }
    logprobs = [token for frame in frames for token in frame.get("logprobs") or ()]
    return frames[-1] | {"message": message, "logprobs": logprobs or None}


def _is_extraction(request: Json) -> bool:
    """Return whether `request` is LangMem's memory extraction call."""
    return any(tool["function"]["name"] == "Memory" for tool in request.get("tools") or ())


def _inline_tools(request: Json) -> Json:
    """Emulate tool calling for LangMem as Ollama's templates do, limited to one short call.

    A small model's native call can run to the end of the context, which would flatter Memorist.
    """
    tools = "\n".join(json.dumps(tool) for tool in request["tools"])
    first, *others = request["messages"]
    system = f"{first['content']}\n\nYou may call these tools:\n{tools}"
    memory = build_object_schema(content={"type": "string", "maxLength": _MAX_MEMORY_CHARS})
    return request | {
        "messages": [first | {"content": system}, *others],
        "tools": None,
        "format": build_object_schema(name={"enum": ["Memory"]}, arguments=memory),
    }


def _copy_response(response: httpx.Response) -> Response:
    return Response(response.content, response.status_code, media_type="application/json")
