"""Per-user rate limits, and request body size limits."""

import math
import time

from fastapi import HTTPException, Request
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.types import Message


class RateLimiter:
    """Counts each user's requests in this process."""

    def __init__(self, requests_per_minute: int) -> None:
        self._rate = RateLimitItemPerMinute(requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count_request(self, user_id: str) -> None:
        """Count one request of `user_id`. Raise a 429 if it exceeds the limit."""
        if self._limiter.hit(self._rate, user_id):
            return
        reset_time = self._limiter.get_window_stats(self._rate, user_id).reset_time
        retry_seconds = max(1, math.ceil(reset_time - time.time()))
        raise HTTPException(
            429,
            f"The limit is {self._rate.amount:,} requests a minute. Retry in {retry_seconds} s.",
            {"Retry-After": str(retry_seconds)},
        )


def limit_body_size(request: Request, max_bytes: int) -> Request:
    """Return a request that raises a 413 once its declared or read size exceeds `max_bytes`."""
    received_bytes = 0

    def check_size(size: int) -> None:
        if size > max_bytes:
            raise HTTPException(413, f"The request is larger than {max_bytes:,} bytes. Send less.")

    async def receive() -> Message:
        nonlocal received_bytes
        message = await request.receive()
        received_bytes += len(message.get("body", b""))
        check_size(received_bytes)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)
