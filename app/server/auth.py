"""The API key, rate and body size checks, for our routes and for the graph servers' routes."""

import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from memorist.core.settings import Settings
from memorist.memory import access, end_users
from memorist.memory.account import Account, open_account
from memorist.server.background_turns import BackgroundTurns
from memorist.server.forwarding import ForwardedResponse, WorkerGroup
from memorist.server.incognito import IncognitoChats
from memorist.server.limits import RateLimiter, limit_body_size
from memorist.server.problems import Problem, logger, to_problem
from memorist.store.database import open_database
from memorist.store.keys import ApiUser, KeyOwner

_bearer = HTTPBearer(scheme_name="API key", auto_error=False)
_PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_END_USER_HEADER = "X-OpenWebUI-User-Id"


@dataclass(frozen=True, slots=True)
class ServerState:
    """The state that one server's requests share."""

    settings: Settings
    rate_limiter: RateLimiter
    workers: WorkerGroup
    incognito_chats: IncognitoChats = field(default_factory=IncognitoChats)
    background_turns: BackgroundTurns = field(default_factory=BackgroundTurns)
    transferring_user_ids: set[str] = field(default_factory=set)

    def apply_limits(self, request: Request, user: ApiUser, *, is_upload: bool = False) -> Request:
        """Count `request` against the rate limit of `user`, and return it with a size limit."""
        self.rate_limiter.count_request(user.name)
        max_bytes = self.settings.max_upload_bytes if is_upload else self.settings.max_body_bytes
        return limit_body_size(request, max_bytes)


@dataclass(frozen=True, slots=True)
class RequestContext:
    """The caller's identity, which only the API key determines."""

    account: Account
    is_admin: bool
    server: ServerState
    api_key: str = field(repr=False)
    key_owner: KeyOwner


class ErrorResponse(BaseModel):
    detail: str


async def require_api_user(
    settings: Settings, api_key: str | None, *, accept_gateway_key: bool = False
) -> KeyOwner:
    """Return the owner of `api_key`, or raise a 401 or a 403."""
    user = api_key and await access.authenticate_key(await open_database(settings), api_key)
    if not user:
        raise HTTPException(
            401,
            "The API key is missing, wrong or revoked. Send `Authorization: Bearer KEY`, or pass "
            "`api_key=KEY` to the client; `memorist users key NAME` makes one.",
            {"WWW-Authenticate": "Bearer"},
        )
    if user.key_kind == "gateway" and not accept_gateway_key:
        raise HTTPException(403, "A gateway key opens only /v1 and /mcp. Use an ordinary key here.")
    return user


async def open_end_user_account(
    caller: RequestContext, request: Request, *identifiers: str | None
) -> Account:
    """Return the account of the end user that `request` names, in a header or `identifiers`."""
    account, identifiers = (
        caller.account,
        (*request.headers.getlist(_END_USER_HEADER), *identifiers),
    )
    user_id = await end_users.resolve_user_id(account.db, caller.key_owner, identifiers)
    return account if user_id == account.user_id else await open_account(user_id, account.settings)


class AuthenticatedRoute(APIRoute):
    """Runs the checks itself, because FastAPI reads a whole body before it runs a dependency."""

    requires_admin = False
    accepts_gateway_key = False
    is_upload = False

    def build_error_response(self, problem: Problem) -> Response:
        return problem.to_response()

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            start_time = time.monotonic()
            try:
                user, api_key = await self._authenticate_request(request)
                server: ServerState = request.app.state.memorist
                if socket_path := server.workers.find_other_owner(user.name):
                    return ForwardedResponse(socket_path)
                response = await handler(await self._authorize_request(request, user, api_key))
            except Exception as error:  # noqa: BLE001 - the server would log its text
                response = self.build_error_response(to_problem(error))
            response.headers.update(_PRIVATE_HEADERS)
            # Log the route's pattern, because the real path and query contain user data.
            elapsed_ms = 1000 * (time.monotonic() - start_time)
            logger.info(
                "%s %s %d %.0f ms", request.method, self.path, response.status_code, elapsed_ms
            )
            return response

        return handle_request

    async def _authenticate_request(self, request: Request) -> tuple[KeyOwner, str]:
        """Return the key's owner, and the key."""
        settings, bearer = request.app.state.memorist.settings, await _bearer(request)
        api_key = bearer.credentials if bearer else ""
        user = await require_api_user(
            settings, api_key, accept_gateway_key=self.accepts_gateway_key
        )
        return user, api_key

    async def _authorize_request(self, request: Request, user: KeyOwner, api_key: str) -> Request:
        """Store the `RequestContext` on `request`, and return it with a size limit."""
        server: ServerState = request.app.state.memorist
        request = server.apply_limits(request, user, is_upload=self.is_upload)
        if self.requires_admin and not user.admin:
            raise HTTPException(403, "Only an admin may do that.")
        account = await open_account(user.name, server.settings)
        request.state.context = RequestContext(account, user.admin, server, api_key, user)
        return request


class AdminRoute(AuthenticatedRoute):
    requires_admin = True


class GatewayRoute(AuthenticatedRoute):
    """Its handler must reach memory through `open_end_user_account`, never `Caller.account`."""

    accepts_gateway_key = True


class UploadRoute(AuthenticatedRoute):
    is_upload = True


def create_router(
    tag: str, route_class: type[AuthenticatedRoute] = AuthenticatedRoute, prefix: str = "/api"
) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=route_class,
        dependencies=[Depends(_bearer)],
        responses={"default": {"model": ErrorResponse, "description": "The cause and the remedy."}},
    )


async def _get_request_context(request: Request) -> RequestContext:
    context: RequestContext = request.state.context
    return context


Caller = Annotated[RequestContext, Depends(_get_request_context)]
