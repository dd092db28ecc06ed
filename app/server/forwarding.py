"""Routes each user's requests to one worker process.

That worker alone holds the user's incognito chats, running turns, rate count and upload.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx
from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from memorist.server.problems import Problem
from memorist.server.streams import run_while_connected

_HOP_HEADERS = {b"connection", b"date", b"expect", b"keep-alive", b"transfer-encoding"}
# A client that reconnects soon reaches its own worker, and then keeps that connection.
_CLOSE_HEADER = b"connection", b"close"
_WORKER_STOPPED = "The worker process stopped, and is restarting. Check the result, then try again."

Headers = list[tuple[bytes, bytes]]


@dataclass(frozen=True, slots=True)
class WorkerGroup:
    """The Unix sockets of all workers, and the `index` of this one."""

    socket_paths: Sequence[str] = ("",)
    index: int = 0

    def find_other_owner(self, user_id: str) -> str | None:
        """Return the socket path of the worker that serves `user_id`, or None if this one does."""
        owner_index = zlib.crc32(user_id.encode()) % len(self.socket_paths)
        return None if owner_index == self.index else self.socket_paths[owner_index]


class ForwardedResponse(Response):
    """Streams an unread request to the worker at `socket_path`, and its response back."""

    def __init__(self, socket_path: str) -> None:
        super().__init__()
        self._socket_path = socket_path
        self._is_body_read = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_after_body() -> Message:
            await self._is_body_read.wait()
            return await receive()

        with suppress(ClientDisconnect):
            relay = self._relay_request(Request(scope, receive), send)
            await run_while_connected(receive_after_body, relay)

    async def _relay_request(self, request: Request, send: Send) -> None:
        async def read_body() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            self._is_body_read.set()

        scope = request.scope
        query = scope["query_string"]
        forwarded = httpx.Request(
            request.method,
            "http://worker",
            headers=_drop_hop_headers(scope["headers"]),
            content=read_body(),
            extensions={"target": scope["raw_path"] + (query and b"?" + query)},
        )
        # TLS is unused, and verification would load the CA certificates.
        async with httpx.AsyncHTTPTransport(uds=self._socket_path, verify=False) as transport:
            try:
                response = await transport.handle_async_request(forwarded)
            except httpx.TransportError:
                await Problem(503, _WORKER_STOPPED).to_response()(scope, request.receive, send)
                return
            headers = [*_drop_hop_headers(response.headers.raw), _CLOSE_HEADER]
            await send(
                {"type": "http.response.start", "status": response.status_code, "headers": headers}
            )
            # After an error here the response stays incomplete, so the server drops the connection.
            with suppress(httpx.TransportError):
                async with aclosing(response):
                    async for chunk in response.aiter_raw():
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body"})


def _drop_hop_headers(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_HEADERS]
