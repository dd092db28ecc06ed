"""A mock Ollama HTTP server that returns scripted responses."""

import functools
import json
import math
import re
import socket
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from tests.support.scripted_facts import ScriptedFactModel, is_fact_request

STOP_WORDS = set(
    """a about am an and are at be did do does for have how i in is it me my of on or s that the
    this to was what when where which who with you your""".split()  # noqa: SIM905
)


@dataclass
class ScriptedResponse:
    """One chat response. Shorthands: a string for `text`, a dict for JSON, a float for P(yes)."""

    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments) pairs
    thinking: str = ""
    status: int = 200
    done_reason: str | None = "stop"  # None ends the stream with no `done` frame
    error: str = ""  # sent mid-stream, under HTTP 200
    raw: bytes = b""  # sent in place of the frames
    probabilities: dict | None = None  # of the first token; by default, 1 for the first word
    gate: threading.Event | None = None  # the stream waits for this after its first frame


@functools.lru_cache(maxsize=10_000)
def _generate_word_vector(word, dimensions):
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(dimensions)


def compute_mock_embedding(text, dimensions, salt=""):
    """Return a hashed bag-of-words vector, so that texts with shared words are similar."""
    vector = np.zeros(dimensions)
    for word in set(re.findall(r"\w+", text.lower())) - STOP_WORDS or {""}:
        vector += _generate_word_vector(salt + word[:6], dimensions)
    return (vector / np.linalg.norm(vector)).round(5).tolist()


class ScriptedOllama:
    """Chat answers come from `script(...)` in order, and then from `respond(request)`.

    Questions about facts are separate: `fact_model` answers them, and `fact_chats` lists them.
    """

    def __init__(self):
        self.models = {
            "chat": {"capabilities": ["completion", "tools"], "context": 32768},
            "plain": {"capabilities": ["completion"], "context": 8192},
            "embed": {"capabilities": ["embedding"], "context": 512, "dimensions": 384},
        }
        self.respond = lambda request: "Noted."
        self.fact_model = ScriptedFactModel()
        self.embed_status = 200
        # Called first for each request. It returns True if it has responded on the socket.
        self.intercept = lambda path, body, connection: False
        self.requests = []  # (path, body)
        self._queue = deque()
        self._sockets = []
        self.port = 0
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def chats(self):
        return [b for path, b in self.requests if path == "/api/chat" and not is_fact_request(b)]

    @property
    def fact_chats(self):
        return [b for path, b in self.requests if path == "/api/chat" and is_fact_request(b)]

    def prompt(self, index=-1):
        """All the text of one chat request."""
        return "\n".join(message.get("content", "") for message in self.chats[index]["messages"])

    def script(self, *responses):
        self._queue.extend(responses)

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.ollama = self
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def pop_response(self, request):
        if is_fact_request(request):
            response = self.fact_model.respond(request)
        else:
            try:
                response = self._queue.popleft()
            except IndexError:
                response = self.respond(request)
        if isinstance(response, float):
            probabilities = {"yes": response, "no": 1 - response}
            return ScriptedResponse("yes" if response > 0.5 else "no", probabilities=probabilities)
        if isinstance(response, dict):
            response = json.dumps(response)
        return ScriptedResponse(response) if isinstance(response, str) else response


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):
            raise  # many tests disconnect on purpose


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.ollama = self.server.ollama
        self.ollama._sockets.append(self.connection)

    def log_message(self, *args):
        pass

    def _run_interceptor(self, body):
        is_handled = self.ollama.intercept(self.path, body, self.connection)
        self.close_connection |= is_handled
        return is_handled

    def do_GET(self):
        if self._run_interceptor({}):
            return
        names = [name if ":" in name else f"{name}:latest" for name in self.ollama.models]
        entries = [
            {"name": name, "model": name, "digest": model.get("digest", name)}
            for name, model in zip(names, self.ollama.models.values(), strict=True)
        ]
        self._send_json(
            {"version": "0.24.0"} if self.path == "/api/version" else {"models": entries}
        )

    def do_POST(self):
        size = int(self.headers.get("content-length", 1))
        if len(content := self.rfile.read(size)) < size:
            raise ConnectionError("The client disconnected before the end of the request body.")
        body = json.loads(content)
        self.ollama.requests.append((self.path, body))
        if self._run_interceptor(body):
            return None
        model = self.ollama.models.get(body["model"].removesuffix(":latest"))
        if model is None:
            return self._send_json({"error": f"model '{body['model']}' not found"}, 404)
        return getattr(self, "_handle_" + self.path.removeprefix("/api/"))(body, model)

    def _handle_show(self, body, model):
        self._send_json({**model, "model_info": {"llama.context_length": model["context"]}})

    def _handle_embed(self, body, model):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if self.ollama.embed_status != 200:
            return self._send_json({"error": "the embedder is down"}, self.ollama.embed_status)
        if body.get("truncate") is False and any(len(t) > 4 * model["context"] for t in texts):
            return self._send_json({"error": "the input length exceeds the context length"}, 400)
        salt = model.get("digest", body["model"])
        return self._send_json(
            {"embeddings": [compute_mock_embedding(t, model["dimensions"], salt) for t in texts]}
        )

    def _handle_chat(self, body, model):
        if body.get("tools") and "tools" not in model["capabilities"]:
            return self._send_json({"error": f"{body['model']} does not support tools"}, 400)
        response = self.ollama.pop_response(body)
        if response.status != 200:
            return self._send_json({"error": response.error or "scripted failure"}, response.status)
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for line in [response.raw] if response.raw else _build_frames(body, response):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            if response.gate:
                response.gate.wait(60)
        return self.wfile.write(b"0\r\n\r\n")

    def _send_json(self, data, status=200):
        payload = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)


def _build_logprobs(response):
    probabilities = response.probabilities
    if probabilities is None:
        probabilities = {response.text.partition(" ")[0]: 1}
    tokens = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.items() if p]
    return [{**tokens[0], "top_logprobs": tokens}] if tokens else None


def _build_frames(body, response):
    def build_frame(message, done=False, **fields):
        message = {"role": "assistant", "content": "", **message}
        data = {"model": body["model"], "message": message, "done": done, **fields}
        return json.dumps(data).encode() + b"\n"

    if response.thinking:
        yield build_frame({"thinking": response.thinking})
    step = max(5, len(response.text) // 20)
    for start in range(0, len(response.text), step):
        fields = {"logprobs": _build_logprobs(response)} if body.get("logprobs") else {}
        yield build_frame({"content": response.text[start : start + step]}, **fields)
    if response.calls:
        calls = [{"function": {"name": name, "arguments": args}} for name, args in response.calls]
        yield build_frame({"tool_calls": calls})
    if response.error:
        yield json.dumps({"error": response.error}).encode() + b"\n"
    elif response.done_reason:
        prompt_tokens = sum(len(message.get("content", "")) for message in body["messages"]) // 4
        counts = {"prompt_eval_count": prompt_tokens, "eval_count": len(response.text) // 4 + 1}
        yield build_frame({}, True, done_reason=response.done_reason, **counts)
