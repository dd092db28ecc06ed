"""Identifies the caller of a graph server's own routes."""

import os

from fastapi import HTTPException
from fastapi.security.utils import get_authorization_scheme_param
from langgraph_sdk import Auth
from starlette.datastructures import Headers
from starlette.types import Scope

from memorist.graph.serving import get_server_settings, is_studio_server
from memorist.server.auth import require_api_user
from memorist.server.graph_api.config import STUDIO_ORIGINS
from memorist.store.keys import ApiUser

AuthError = Auth.exceptions.HTTPException

SANDBOX_USER = "studio-sandbox"
RESERVED_OWNER = "system"
"""Both servers show the assistants of this owner to everyone."""

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_LANGSMITH_KEY_PREFIX = "lsv2_"


def get_studio_user() -> str:
    return os.environ.get("MEMORIST_STUDIO_USER") or SANDBOX_USER


async def identify_user(headers: Headers, scope: Scope | None) -> ApiUser:
    """Return the API key's owner or, for a keyless Studio request to `langgraph dev`, its user."""
    api_key = _get_api_key(headers)
    if api_key is None and scope is not None and _is_studio_request(headers, scope):
        return ApiUser(get_studio_user(), admin=False)
    user = await require_api_user(get_server_settings(), api_key)
    if user.name == RESERVED_OWNER:
        raise HTTPException(
            403, f"This server reserves the name {RESERVED_OWNER}. Use another user."
        )
    return user


def _get_api_key(headers: Headers) -> str | None:
    if "authorization" in headers:
        return get_authorization_scheme_param(headers["authorization"])[1]
    # LangGraph's clients send `api_key` in this header, or else a LangSmith key if they find one.
    api_key = headers.get("x-api-key")
    return None if api_key and api_key.startswith(_LANGSMITH_KEY_PREFIX) else api_key


def _is_studio_request(headers: Headers, scope: Scope) -> bool:
    """Studio sends no key. These checks exclude other machines, tunnels and other origins."""
    host = headers.get("host", "")
    return (
        is_studio_server()
        and (scope.get("client") or [None])[0] in _LOOPBACK
        and host.rsplit(":", 1)[0].strip("[]") in _LOOPBACK
        and headers.get("origin") in (None, f"http://{host}", *STUDIO_ORIGINS)
    )
