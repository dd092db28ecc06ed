"""Maps exceptions to an HTTP status and a one-line message, without logging users' text."""

import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from memorist.core import errors
from memorist.core.text import sanitize_text, to_single_line

logger = logging.getLogger("memorist.server")

_STATUSES: dict[type[Exception], int] = {
    errors.TooLarge: 413,
    errors.InvalidInput: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.ModelError: 502,
    errors.MemoristError: 503,
}


@dataclass(frozen=True, slots=True)
class Problem:
    status: int
    detail: str
    headers: Mapping[str, str] | None = None
    param: str | None = None
    """The invalid field of the request body."""
    is_overflow: bool = False
    """Whether the content, and not only the HTTP body, is too large."""

    def to_response(self) -> JSONResponse:
        return JSONResponse({"detail": self.detail}, self.status, self.headers)


class InvalidParameter(errors.InvalidInput):
    def __init__(self, param: str, message: str) -> None:
        super().__init__(message)
        self.param = _sanitize_line(to_single_line(param, 100))


def to_problem(error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        return Problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        if isinstance(first_error.get("input"), bytes):
            return Problem(415, "The body must be JSON. Send `Content-Type: application/json`.")
        if first_error["type"] == "json_invalid":
            return Problem(
                400, f"The body is not valid JSON at character {first_error['loc'][-1]}."
            )
        location = ".".join(str(part) for part in first_error["loc"])
        detail = _sanitize_line(
            f"{to_single_line(location, 100)} is not valid: {first_error['msg']}."
        )
        return Problem(
            422, detail, param=next((_sanitize_line(str(p)) for p in first_error["loc"][1:]), None)
        )
    if isinstance(error, InvalidParameter):
        return Problem(400, _sanitize_line(str(error)), param=error.param)
    if isinstance(error, ClientDisconnect):
        return Problem(499, "The client disconnected.")
    for error_type, status in _STATUSES.items():
        if isinstance(error, error_type):
            return Problem(status, _sanitize_line(str(error)), is_overflow=status == 413)
    logger.error("A request failed.\n%s", format_redacted_traceback(error))
    return Problem(500, f"The server failed with {type(error).__name__}. Its log says where.")


def format_redacted_traceback(error: BaseException) -> str:
    """Return the traceback without the exception's text, which may quote a message."""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__qualname__])


def _sanitize_line(text: str) -> str:
    return sanitize_text(to_single_line(text))
