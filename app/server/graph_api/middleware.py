"""Applies the checks of `server.auth`, and request validation, to the graph servers' routes."""

import re

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memorist.graph import serving
from memorist.server.auth import ServerState
from memorist.server.graph_api.authentication import identify_user
from memorist.server.graph_api.validation import normalize_body, validate_route
from memorist.server.problems import logger, to_problem

_GRAPH_ROUTES = re.compile(r"/(assistants|threads|runs|store)\b")
# `langgraph dev` requires no key for these, which read or delete any thread, or upload the code.
_BLOCKED_ROUTES = re.compile(r"/(internal|deploy)\b")
_THREAD_ROUTE = re.compile(r"/threads/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


class GraphApiMiddleware:
    """Both servers read a body of any size, and Aegra does so before it looks for a key."""

    def __init__(self, app: ASGIApp, server: ServerState) -> None:
        self._app = app
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_checked = scope["type"] == "http" and scope["method"] != "OPTIONS"
        if is_checked and _BLOCKED_ROUTES.match(scope["path"]):
            return await JSONResponse({"detail": "Not Found"}, 404)(scope, receive, send)
        if not (route := is_checked and _GRAPH_ROUTES.match(scope["path"])):
            return await self._app(scope, receive, send)

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                logger.info("%s %s %d", scope["method"], route[0], message["status"])
            await send(message)

        try:
            unread_bodies = [await self._read_validated_body(Request(scope, receive))]
        except Exception as error:  # noqa: BLE001 - the server would log its text
            return await to_problem(error).to_response()(scope, receive, send_and_log)

        async def replay_body() -> Message:
            return (
                {"type": "http.request", "body": unread_bodies.pop()}
                if unread_bodies
                else await receive()
            )

        return await self._app(scope, replay_body, send_and_log)

    async def _read_validated_body(self, request: Request) -> bytes:
        user = await identify_user(request.headers, request.scope)
        request = self._server.apply_limits(request, user)
        validate_route(request)
        # `langgraph dev` starts some streams with status 200 before it checks the thread's owner.
        if thread := _THREAD_ROUTE.match(request.scope["path"]):
            account = await serving.open_server_account(user.name)
            await serving.validate_thread_id(account, thread[1])
        return normalize_body(request, await request.body())
