"""Faulty responses that the scripted Ollama writes directly to its socket."""

import json
import socket
import threading
from contextlib import suppress

from tests.faults import workload

FAULT_KINDS = ("hang", "cut", "garbage")
TARGETS = ("turn", "upkeep", "embedder")

_STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
_FRAME = b'{"message": {"role": "assistant", "content": "HALFWAY "}, "done": false}\n'
INVALID_BODIES = [
    None,
    7,
    "text",
    [1, 2],
    {},
    {"done": True, "message": "text", "embeddings": "text", "models": "text"},
    {"done": True, "message": {"role": "assistant", "content": 7}, "models": [7]},
    {"done": True, "message": {"role": "assistant", "tool_calls": [{"function": 7}]}},
    {"embeddings": [[1, 2], [3]], "models": [{"name": None}], "model_info": [1]},
    {"embeddings": [[{}]], "models": {"a": 1}, "capabilities": 7, "template": 7},
    {"error": {"nested": "\0"}, "model_info": {"llama.context_length": "many"}},
    {"error": "a NUL \0 and half an emoji \ud83d"},
]


def encode_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode_response(data, status=200):
    head = b"HTTP/1.1 %d X\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
    return head % (status, len(data)) + data


def generate_malformed_responses(rng):
    """Return one raw HTTP response for each kind of malformed output."""
    return [
        rng.randbytes(200),
        encode_response(rng.randbytes(200)),
        encode_response(b"\0" + rng.randbytes(200), 500),
        encode_response(b"<html>Bad gateway</html>", 502),
        encode_response(b"[" * 100_000),
        *(encode_response(json.dumps(body).encode() + b"\n") for body in INVALID_BODIES),
    ]


class FaultInjector:
    """An `intercept` hook that corrupts the next request of `target`, then sets `done`."""

    def __init__(self, kind, target, rng):
        self.done = threading.Event()
        self._kind, self._target = kind, target
        self._once = threading.Lock()
        partial = _STREAM + encode_chunk(_FRAME)
        responses = {
            "hang": [b"", partial],
            "cut": [b"", partial, partial + encode_chunk(_FRAME)[:20], partial + encode_chunk(b"")],
            "garbage": generate_malformed_responses(rng),
        }
        self._response = rng.choice(responses[kind])

    def __call__(self, path, body, connection):
        target = "embedder"
        if path == "/api/chat":
            target = "turn" if workload.is_turn(body) else "upkeep"
        if path == "/api/show" or target != self._target or not self._once.acquire(False):
            return False
        with suppress(OSError):
            connection.sendall(self._response)
            if self._kind == "hang":
                connection.recv(1)  # Blocks until the client times out.
            connection.shutdown(socket.SHUT_RDWR)
        self.done.set()
        return True
