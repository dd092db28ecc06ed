"""`/mcp`: the caller's memory over MCP's streamable HTTP transport, without sessions."""

from typing import Any

from fastapi import Request, Response
from mcp.server.mcpserver import Context
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Message, Receive, Scope, Send

from memorist.core.settings import Settings
from memorist.memory.memory import Memory
from memorist.server.auth import Caller, GatewayRoute, create_router, open_end_user_account
from memorist.server.mcp import create_server

router = create_router("mcp", GatewayRoute, "")


def create_transport(settings: Settings) -> StreamableHTTPSessionManager:
    """Return the transport, which serves requests while its `run()` context is open."""
    server = create_server(_get_request_memory)
    server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        max_request_body_size=settings.max_body_bytes,
        # Every request needs a key, which a page that rebinds a DNS name does not have.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return server.session_manager


@router.api_route("/mcp", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def serve_mcp(caller: Caller, request: Request) -> Response:
    account = await open_end_user_account(caller, request)
    request.state.memory = Memory(account.user_id, settings=account.settings)
    return _TransportResponse(request.app.state.mcp_transport, await request.body())


def _get_request_memory(context: Context[Any, Any]) -> Memory:
    request = context.request_context.request
    assert request is not None
    memory: Memory = request.state.memory
    return memory


class _TransportResponse(Response):
    """Lets the transport respond to a request whose body has been read within the size limit."""

    def __init__(self, transport: StreamableHTTPSessionManager, request_body: bytes) -> None:
        super().__init__()
        self.raw_headers = []
        self._transport = transport
        self._unread: list[Message] = [{"type": "http.request", "body": request_body}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replay_body() -> Message:
            return self._unread.pop() if self._unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *self.raw_headers]}
            await send(message)

        await self._transport.handle_request(scope, replay_body, send_with_headers)
