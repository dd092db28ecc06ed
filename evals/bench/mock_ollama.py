"""A mock Ollama with no model latency, so that timings contain only the caller's work."""

import functools
import json
import random
import zlib
from datetime import UTC, datetime
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.mock_judge import answer_question
from memorist.memory.facts.prompts import INSTRUCTIONS

CHAT_MODEL, EMBED_MODEL, OTHER_EMBED_MODEL = "mock", "mock-embed", "mock-embed-2"
DIMENSIONS = 384
CONTEXT_TOKENS = 131_072

_WORD_VECTORS = np.random.default_rng(0).standard_normal((8192, DIMENSIONS)).astype(np.float32)
_MIN_WORD_LENGTH = 4
_PHASES = ("total", "load", "prompt_eval", "eval")

_rng = random.Random(0)

Json = dict[str, Any]


def create_app() -> FastAPI:
    app, generator = FastAPI(), TextGenerator(seed=1)

    async def list_models(request: Request) -> Response:
        names = [f"{name}:latest" for name in (CHAT_MODEL, EMBED_MODEL, OTHER_EMBED_MODEL)]
        return to_response({"models": [{"name": n, "model": n, "digest": n} for n in names]})

    async def show_model(request: Request) -> Response:
        details = {"llama.context_length": CONTEXT_TOKENS}
        return to_response({"capabilities": ["completion", "tools"], "model_info": details})

    async def embed_texts(request: Request) -> Response:
        inputs = from_json(await request.body())["input"]
        texts = [inputs] if isinstance(inputs, str) else inputs
        return to_response({"embeddings": [_embed_text(text).tolist() for text in texts]})

    async def generate_reply(request: Request) -> Response:
        return to_response(generate_chat_frame(from_json(await request.body()), generator))

    app.add_route("/api/tags", list_models)
    for path, handler in {"show": show_model, "embed": embed_texts, "chat": generate_reply}.items():
        app.add_route(f"/api/{path}", handler, ["POST"])
    return app


def generate_chat_frame(request: Json, generator: TextGenerator) -> Json:
    """Return a one-frame reply: synthetic text, or a minimal instance of the `format` schema."""
    schema = request.get("format")
    if schema == "json":  # mem0's extraction gets one memory, as LangMem's does below.
        memories = {"memory": [{"id": "0", "text": generator.generate_message()}]}
        return build_frame(request, json.dumps(memories), done=True)
    if any(tool["function"]["name"] == "Memory" for tool in request.get("tools") or ()):
        return _build_call_frame(request, "Memory", {"content": generator.generate_message()})
    first, last = request["messages"][0], request["messages"][-1]
    if first.get("content") == INSTRUCTIONS and not schema:
        answer = answer_question(last["content"])
        logprob = {"token": answer, "logprob": 0}
        frame = build_frame(request, answer, done=True)
        return frame | {"logprobs": [logprob | {"top_logprobs": [logprob]}]}
    for tool in request.get("tools") or ():
        if (name := tool["function"]["name"]).startswith("transfer_to_"):
            return _build_call_frame(request, name, {})
    text = json.dumps(_build_minimal_instance(schema)) if schema else generator.generate_reply()
    return build_frame(request, text, done=True)


def build_frame(request: Json, text: str, *, done: bool) -> Json:
    """Build a frame with every field of Ollama's, because ChatOllama stores them in messages."""
    header = {"model": request["model"], "created_at": datetime.now(UTC).isoformat(), "done": done}
    prompt_chars = sum(len(message.get("content") or "") for message in request["messages"])
    counts = {"prompt_eval_count": prompt_chars // 4, "eval_count": len(text) // 4}
    durations = {f"{phase}_duration": _rng.getrandbits(30) for phase in _PHASES}
    final_fields = {"done_reason": "stop", **counts, **durations} if done else {}
    return {**header, "message": {"role": "assistant", "content": text}, **final_fields}


def to_response(data: Json) -> Response:
    return Response(to_json(data) + b"\n", media_type="application/json")


def _build_call_frame(request: Json, name: str, arguments: Json) -> Json:
    frame = build_frame(request, "", done=True)
    frame["message"]["tool_calls"] = [{"function": {"name": name, "arguments": arguments}}]
    return frame


def _build_minimal_instance(schema: Json) -> Any:
    if choices := schema.get("enum"):
        return choices[-1]
    if choices := schema.get("anyOf"):
        return _build_minimal_instance(choices[0])
    if "items" in schema:
        return [_build_minimal_instance(schema["items"])]
    if "properties" in schema:
        return {
            name: _build_minimal_instance(schema["properties"][name])
            for name in schema.get("required", ())
        }
    return ""


def _embed_text(text: str) -> NDArray[np.float64]:
    """Return a bag-of-words unit vector, so that texts with shared long words are similar."""
    words = (word.strip(".,?") for word in text.lower().split())
    rows = {_hash_word(word) for word in words if len(word) >= _MIN_WORD_LENGTH} or {0}
    total: NDArray[np.float64] = _WORD_VECTORS[list(rows)].sum(axis=0, dtype=np.float64)
    return (total / np.linalg.norm(total)).round(8)


@functools.lru_cache(100_000)
def _hash_word(word: str) -> int:
    return zlib.crc32(word.encode()) % len(_WORD_VECTORS)
