"""Authorizes access to the graph servers' resources. Resources without a rule are refused."""

from typing import Any

from langgraph_sdk import Auth

from memorist.core.errors import InvalidInput, NotFound
from memorist.graph import serving
from memorist.server.graph_api.authentication import RESERVED_OWNER, AuthError
from memorist.server.graph_api.validation import reject_outbound_calls
from memorist.store import users


async def authorize_request(ctx: Auth.types.AuthContext, value: Any) -> dict[str, Any]:
    """Raise, or return the filter that restricts the request to the caller's resources."""
    if ctx.resource not in ("threads", "assistants"):
        # Memorist uses neither, forgetting would miss them, and a cron would outlive its key.
        raise AuthError(403, f"This server offers no {ctx.resource}. Memory is under /api.")
    user_id = ctx.user.identity
    account = await serving.open_server_account(user_id)
    try:
        if value.get("thread_id"):
            await serving.validate_thread_id(account, value["thread_id"])
        if ctx.action in ("create", "update", "create_run"):
            _validate_run_options(value)
            _set_owner(value, user_id)
    except NotFound as error:
        raise AuthError(404, str(error)) from None
    except InvalidInput as error:
        raise AuthError(422, str(error)) from None
    if ctx.action == "create":
        # Create the user's row: Studio's user has none yet, and data without one counts as erased.
        async with account.db.transaction() as conn:
            await users.lock_user(conn, user_id)
    if serving.is_studio_server() and ctx.action in ("create", "create_run"):
        from memorist.server.graph_api.studio_sync import register_user

        await register_user(user_id)
    if ctx.resource == "assistants" and ctx.action in ("read", "search"):
        return {"$or": [{"owner": user_id}, {"created_by": RESERVED_OWNER}]}
    return {"owner": user_id}


def _validate_run_options(value: dict[str, Any]) -> None:
    """Validate options before the server stores them. Each server and protocol nests them."""
    for request in filter(None, map(_to_dict, (value, value.get("kwargs"), value.get("params")))):
        reject_outbound_calls(request)  # WebSocket commands bypass `GraphApiMiddleware`.
        serving.parse_client_options(_to_dict(request.get("context")))
        serving.parse_client_options(_to_dict(_to_dict(request.get("config")).get("configurable")))


def _set_owner(value: dict[str, Any], user_id: str) -> None:
    if not isinstance(value.get("metadata"), dict):
        value["metadata"] = {}
    if value["metadata"].get("created_by") == RESERVED_OWNER:
        del value["metadata"]["created_by"]
    value["metadata"]["owner"] = user_id


def _to_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
