"""Routes for import and export."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from typing import BinaryIO

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from memorist.core.types import DEFAULT_AGENT, ProgressCallback
from memorist.memory import agents
from memorist.memory.account import Account
from memorist.memory.export import export_user
from memorist.memory.importers import ImportReport, import_file
from memorist.memory.importers.pipeline import embed_imported_data, store_file
from memorist.server.auth import Caller, RequestContext, UploadRoute, create_router
from memorist.server.files import RAW_BODY_SCHEMA, open_transfer_directory, receive_upload
from memorist.server.streams import EventStream, format_error_event, format_event

router = create_router("import and export", UploadRoute)

_CHUNK_BYTES = 2**20
_PROGRESS_INTERVAL_SECONDS = 0.25


class JsonLinesResponse(StreamingResponse):
    media_type = "application/x-ndjson"


@router.post("/import", openapi_extra=RAW_BODY_SCHEMA, response_model=ImportReport)
async def import_history(
    caller: Caller, request: Request, filename: str = "upload", agent: str = DEFAULT_AGENT
) -> ImportReport | Response:
    """The body is native JSON Lines, or an export from ChatGPT, Claude or Memorist.

    With `Accept: text/event-stream`, `progress` events come first, and then `report` or `error`.
    """
    await agents.get_agent(caller.account.db, agent)
    if EventStream.media_type in request.headers.get("accept", ""):
        events = _stream_import_events(request, caller, filename, agent)
        await anext(events)  # Receive the upload while an error can still set the status.
        return EventStream(events)
    async with receive_upload(request, caller, filename) as path:
        return await import_file(caller.account, path, agent=agent)


@router.get("/export", response_class=JsonLinesResponse)
async def export(caller: Caller) -> JsonLinesResponse:
    """All of your conversations, facts and measurements, as one file that import restores."""
    # The export goes to a file first, so that a slow download holds no connection to the database.
    async with open_transfer_directory(caller) as directory:
        path = directory / "memorist.jsonl"
        await export_user(caller.account, path)
        size = (await asyncio.to_thread(path.stat)).st_size
        file = await asyncio.to_thread(lambda: path.open("rb"))
    headers = {
        "Content-Length": str(size),
        "Content-Disposition": f'attachment; filename="{path.name}"',
    }
    return JsonLinesResponse(_read_chunks(file), headers=headers)


async def _stream_import_events(
    request: Request, caller: RequestContext, filename: str, agent: str
) -> AsyncGenerator[bytes]:
    """Yield an empty item once the upload is complete, then the import's server-sent events."""
    is_uploaded = False
    try:
        async with receive_upload(request, caller, filename) as path:
            is_uploaded = True
            yield b""
            progress_state: dict[str, object] = {"stage": "storing", "done": 0, "total": None}
            import_task = asyncio.create_task(
                _import_with_progress(caller.account, path, agent, progress_state)
            )
            try:
                while not import_task.done():
                    yield format_event("progress", progress_state)
                    await asyncio.wait([import_task], timeout=_PROGRESS_INTERVAL_SECONDS)
            finally:
                import_task.cancel()
                await asyncio.gather(import_task, return_exceptions=True)
            report = import_task.result()
        yield format_event("report", report)
    except Exception as error:
        if not is_uploaded:
            raise
        yield format_error_event(error)


async def _import_with_progress(
    account: Account, path: Path, agent: str, progress_state: dict[str, object]
) -> ImportReport:
    def start_stage(name: str) -> ProgressCallback:
        progress_state.update(stage=name, done=0, total=None)
        return lambda done, total: progress_state.update(done=done, total=total)

    report = await store_file(account, path, agent=agent, progress=start_stage("storing"))
    return await embed_imported_data(account, report, start_stage("embedding"))


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
