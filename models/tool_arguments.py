"""Carries Ollama's tool arguments through its client and `ChatOllama` unchanged.

The client rejects arguments that arrive as one JSON string, and `ChatOllama` parses each top-level
string that looks like JSON. Nested under one key, the first is parsed and the second is not.
"""

import json
from collections.abc import AsyncIterator
from contextlib import suppress

import httpx
from langchain_core.messages import ToolCall

_KEY = "memorist_arguments"


class ArgumentWrappingStream(httpx.AsyncByteStream):
    """The body of an /api/chat response, with each tool call's arguments nested under `_KEY`."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        buffer = bytearray()
        async for chunk in self._response.aiter_bytes():
            buffer += chunk
            if b"\n" in chunk:
                *lines, buffer = buffer.split(b"\n")
                yield b"".join(_wrap_arguments(bytes(line)) + b"\n" for line in lines)
        yield _wrap_arguments(bytes(buffer))

    async def aclose(self) -> None:
        await self._response.aclose()


def unwrap_arguments(call: ToolCall) -> ToolCall | None:
    """Return `call` with the arguments that Ollama sent, or None if they are not an object."""
    arguments = call["args"].get(_KEY, call["args"]) or {}
    return ToolCall(**call | {"args": arguments}) if isinstance(arguments, dict) else None


def _wrap_arguments(line: bytes) -> bytes:
    if b'"tool_calls"' in line:
        # The client reports a malformed frame.
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            frame = json.loads(line)
            for call in frame["message"]["tool_calls"]:
                call["function"]["arguments"] = {_KEY: call["function"]["arguments"]}
            return json.dumps(frame).encode()
    return line
