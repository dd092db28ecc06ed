"""Rejects or normalizes requests that a graph server would mishandle or answer with a 500."""

import json
import re
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from langchain_core.messages import convert_to_messages
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from memorist.core.errors import InvalidInput
from memorist.core.text import sanitize_json
from memorist.graph.serving import is_studio_server

_UNSUPPORTED_ROUTES = {
    r"/copy$": "A thread is a conversation, and can't be copied.",
    r" /store\b|/runs/crons\b": "This server offers no store and no crons. Memory is under /api.",
    r"/storage$": "This server does not report a thread's size.",
    r"^PATCH /threads/[^/]+/runs/": "A run's status can't be set. Cancel the run instead.",
}


class _HistoryQuery(BaseModel):
    limit: int | None = Field(None, ge=0, le=1000)
    before: str | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("before", "configurable", "checkpoint_id"),
            AliasPath("before", "checkpoint_id"),
            "before",
        ),
    )


def validate_route(request: Request) -> None:
    path = request.scope["path"].rstrip("/")
    for pattern, reason in _UNSUPPORTED_ROUTES.items():
        if re.search(pattern, f"{request.method} {path}"):
            raise HTTPException(403, reason)
    if "\0" in path or b"%00" in request.scope["query_string"]:
        raise HTTPException(422, "The URL holds a NUL character. Leave it out.")
    if path.endswith("/history"):
        _parse_history_query(dict(request.query_params))


def normalize_body(request: Request, body: bytes) -> bytes:
    """Validate `body`, and return it with NUL characters and lone surrogates replaced."""
    try:
        payload = sanitize_json(
            json.loads(body, parse_int=_limit_to_64_bits(int), parse_float=_limit_to_64_bits(float))
        )
    except (ValueError, RecursionError):
        return body  # The graph server reports the syntax error.
    route = request.scope["path"].rstrip("/").rpartition("/")[2]
    for item in payload if isinstance(payload, list) else [payload]:
        if isinstance(item, dict):
            reject_outbound_calls(item)
            if route == "state":
                _validate_messages(item.get("values"))
            if route in ("search", "count") and item.get("values"):
                raise HTTPException(422, "Threads can't be searched by values. Use /api/search.")
            if route == "history" and (before := _parse_history_query(item).before):
                # The only form that both servers accept.
                item["before"] = {"configurable": {"checkpoint_id": before}}
    return json.dumps(payload).encode()


def reject_outbound_calls(run: dict[str, Any]) -> None:
    """Reject options for which LangGraph's servers call another host. Aegra ignores them."""
    for key in ("webhook", "feedback_keys", "langsmith_tracer"):
        if run.get(key):
            raise InvalidInput(f"This server calls no host for a client. Leave out {key}.")


def _limit_to_64_bits(parse: Callable[[str], float]) -> Callable[[str], float]:
    """Wrap `parse`: a larger number in a checkpoint makes a thread unreadable in Studio."""

    def parse_number(text: str) -> float:
        if abs(number := parse(text)) >= 2**63 and is_studio_server():
            raise HTTPException(422, "A number is larger than 64 bits. Send it as a string.")
        return number

    return parse_number


def _parse_history_query(payload: dict[str, Any]) -> _HistoryQuery:
    try:
        return _HistoryQuery.model_validate(payload)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _validate_messages(values: object) -> None:
    if isinstance(values, dict) and "messages" in values:
        messages = values["messages"]
        try:
            convert_to_messages(messages if isinstance(messages, list) else [messages])
        except (ValueError, TypeError, NotImplementedError):
            raise HTTPException(422, "Each message needs a role and its content.") from None
