"""Private temporary files for uploads and downloads."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request

from memorist.core.errors import Conflict, InvalidInput, StorageError
from memorist.core.loops import run_shielded
from memorist.core.transfers import create_transfer_directory, delete_abandoned_transfers
from memorist.server.auth import RequestContext

RAW_BODY_SCHEMA: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


@asynccontextmanager
async def open_transfer_directory(caller: RequestContext) -> AsyncIterator[Path]:
    """Yield a temporary directory. A user has one at a time, which bounds their disk usage."""
    user_id, active_user_ids = caller.account.user_id, caller.server.transferring_user_ids
    if user_id in active_user_ids:
        raise Conflict("Another import or export of yours is running. Wait for it to end.")
    active_user_ids.add(user_id)
    try:
        stack, settings = ExitStack(), caller.account.settings
        await asyncio.to_thread(delete_abandoned_transfers, settings)
        directory = await asyncio.to_thread(
            stack.enter_context, create_transfer_directory(settings, user_id)
        )
        try:
            yield directory
        except InvalidInput as error:
            raise type(error)(str(error).replace(f"{directory}/", "")) from None
        finally:
            await run_shielded(asyncio.to_thread(stack.close))
    except OSError as error:
        raise StorageError(
            f"The server can't write a temporary file: {error.strerror}. "
            "Free some space in MEMORIST_HOME."
        ) from None
    finally:
        active_user_ids.discard(user_id)


@asynccontextmanager
async def receive_upload(
    request: Request, caller: RequestContext, filename: str
) -> AsyncIterator[Path]:
    """Save the request body, and yield its path. `filename` gives the suffix, and errors' label."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body: curl --data-binary @FILE.")
    name = re.sub(r"[^\w.() -]", "_", filename)[-60:].lstrip(".") or "upload"
    async with open_transfer_directory(caller) as directory:
        with await asyncio.to_thread((directory / name).open, "wb") as file:
            async for chunk in request.stream():
                await asyncio.to_thread(file.write, chunk)
        yield directory / name
