"""The `auth` that langgraph.json names."""

from typing import Any

from fastapi import HTTPException
from langgraph_sdk import Auth
from starlette.datastructures import Headers

from memorist.graph.serving import ADMIN_PERMISSION, is_studio_server
from memorist.server.graph_api.authentication import AuthError, identify_user
from memorist.server.graph_api.authorization import authorize_request

auth = Auth()
auth.on(authorize_request)


@auth.authenticate
async def authenticate(headers: dict[Any, Any], scope: Any = None) -> Auth.types.MinimalUserDict:
    """Aegra passes only the headers, as text. LangGraph's servers pass the whole request."""
    try:
        user = await identify_user(Headers(scope=scope) if scope else Headers(headers), scope)
    except HTTPException as error:
        raise AuthError(error.status_code, error.detail) from None
    # Cancelling a run must not wait for that run to end.
    if is_studio_server() and not scope["path"].endswith("/cancel"):
        from memorist.server.graph_api.studio_sync import require_synchronized

        await require_synchronized(user.name)
    return {"identity": user.name, "permissions": [ADMIN_PERMISSION] if user.admin else []}
