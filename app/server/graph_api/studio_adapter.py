"""The adapter for `langgraph dev`: the only module that imports `langgraph_api`.

Its operations run without an authentication context, so each one filters by owner.
"""

import asyncio
import contextvars
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any, cast

from langgraph_api import embedded_core
from langgraph_api.graph import GRAPHS
from langgraph_api.grpc.ops import Assistants, Runs, Threads
from starlette.exceptions import HTTPException

Row = dict[str, Any]

_PAGE_SIZE = 500
_POLL_SECONDS = 0.1
_RESPONSE_SECONDS = 0.5
"""The time for which a run outlives its end, so that its client can read the result."""
_EMPTY_CHECKPOINT: Row = {"values": {"messages": []}}
"""The core keeps the previous values if the new ones are `{}`."""
_THREAD_FIELDS = ["thread_id", "metadata"]
_ASSISTANT_FIELDS = [
    *("assistant_id", "graph_id", "name", "description"),
    *("config", "context", "metadata"),
]

_deleted_run_ids: set[str] = set()

# It warns that a deleted run's checkpoints are kept, although the forget has deleted them.
logging.getLogger("langgraph_api.grpc.servicers.checkpointer").setLevel(logging.ERROR)


def disable_file_persistence() -> None:
    """Make the server's lifespan start an in-memory core. Call it while the app is imported.

    The CLI drops `disable_persistence` from langgraph.json, and has already started a core on
    `.langgraph_api/core.sqlite`. That core then receives no data.
    """
    os.environ.pop(embedded_core.ADDRESS_ENV, None)
    os.environ["LANGGRAPH_DISABLE_FILE_PERSISTENCE"] = "true"


def patch_operations() -> None:
    """Work around the core's faults. Call it once, while the app is imported."""
    Assistants.put = partial(_put_assistant, Assistants.put)
    Runs.delete = partial(_delete_run, Runs.delete)
    Threads.delete = partial(_delete_thread, Threads.delete)
    stream = Threads.Stream
    stream.join_event_streaming = partial(_filter_events, stream.join_event_streaming)


async def _delete_run(
    delete: Callable[..., Awaitable[Any]], conn: Any, run_id: Any, **options: Any
) -> Any:
    result = await delete(conn, run_id, **options)
    _deleted_run_ids.add(str(run_id))
    return result


async def _delete_thread(
    delete: Callable[..., Awaitable[Any]], conn: Any, thread_id: Any, *args: Any, **options: Any
) -> Any:
    runs = []
    with _ignore_not_found():
        runs = await asyncio.create_task(_list_runs(thread_id), context=contextvars.Context())
    result = await delete(conn, thread_id, *args, **options)
    _deleted_run_ids.update(str(run["run_id"]) for run in runs)
    return result


async def _filter_events(
    join: Callable[..., Any], *args: Any, **options: Any
) -> AsyncIterator[Any]:
    """The core replays a deleted run's events on its thread's stream until they expire."""
    async with aclosing(join(*args, **options)) as events:
        async for event in events:
            *_, run_id = event
            if run_id not in _deleted_run_ids:
                yield event


async def _put_assistant(
    put: Callable[..., Awaitable[Any]], conn: Any, assistant_id: Any, **options: Any
) -> Any:
    """For an existing id, the in-memory core deadlocks ("do_nothing") or fails ("raise")."""
    get = partial(Assistants.get, conn, assistant_id)
    try:
        # An empty context has no caller, so it finds any user's assistant.
        await asyncio.create_task(get(), context=contextvars.Context())
    except HTTPException as error:
        if error.status_code != 404:
            raise
        return await put(conn, assistant_id, **options | {"if_exists": "raise"})
    if options["if_exists"] == "raise":
        raise HTTPException(409, f"The assistant {assistant_id} already exists.")
    return await get()


async def list_threads(user_id: str) -> list[Row]:
    """The ids and metadata of the user's threads, oldest first."""
    return await _list_owned(Threads, user_id, _THREAD_FIELDS, values=None, status=None)


async def list_assistants(user_id: str) -> list[Row]:
    """The current versions of the user's assistants, oldest first."""
    filters = {"graph_id": None, "name": None, "graph_id_allowlist": list(GRAPHS)}
    return await _list_owned(Assistants, user_id, _ASSISTANT_FIELDS, **filters)


async def create_resources(threads: list[Row], assistants: list[Row]) -> None:
    """Recreate the results of `list_threads` and `list_assistants`."""
    for thread in threads:
        await Threads.put(None, **thread, if_exists="raise")
    for assistant in assistants:
        # The server returns `context` in `configurable` too, but refuses to get both.
        config = {key: value for key, value in assistant["config"].items() if key != "configurable"}
        await Assistants.put(None, **assistant | {"config": config}, if_exists="raise")


async def delete_resources(user_id: str) -> None:
    """Delete the user's threads and assistants. This also stops and deletes their runs."""
    for thread in await list_threads(user_id):
        with _ignore_not_found():
            await Threads.delete(None, thread["thread_id"])
    for assistant in await list_assistants(user_id):
        with _ignore_not_found():
            await Assistants.delete(None, assistant["assistant_id"])


async def delete_runs(user_id: str) -> None:
    """Delete the user's runs that have started, once they end, and each thread's state copy."""
    started_runs = {}
    for thread in await list_threads(user_id):
        with _ignore_not_found():
            runs = await _list_runs(thread["thread_id"])
            started_runs[thread["thread_id"]] = [run for run in runs if run["status"] != "pending"]
    for thread_id, runs in started_runs.items():
        for run in runs:
            with _ignore_not_found():
                if run["status"] == "running":
                    await _wait_for_run(thread_id, run["run_id"])
                await Runs.delete(None, run["run_id"], thread_id=thread_id)
        with _ignore_not_found():
            await Threads.set_status(None, thread_id, _EMPTY_CHECKPOINT, exception=None)


async def _wait_for_run(thread_id: str, run_id: str) -> None:
    while {"run_id": run_id, "status": "running"} in await _list_runs(thread_id):
        await asyncio.sleep(_POLL_SECONDS)
    await asyncio.sleep(_RESPONSE_SECONDS)


async def _list_runs(thread_id: str) -> list[Row]:
    return await _read_pages(partial(Runs.search, None, thread_id, select=["run_id", "status"]))


async def _list_owned(resource: Any, user_id: str, fields: list[str], **filters: Any) -> list[Row]:
    async def search_page(**page: int) -> AsyncIterator[Row]:
        rows, _ = await resource.search(
            None,
            metadata={"owner": user_id},
            select=fields,
            sort_by="created_at",
            sort_order="asc",
            **filters,
            **page,
        )
        return cast(AsyncIterator[Row], rows)

    id_field = fields[0]
    return [row | {id_field: str(row[id_field])} for row in await _read_pages(search_page)]


async def _read_pages(search_page: Callable[..., Awaitable[AsyncIterator[Row]]]) -> list[Row]:
    rows: list[Row] = []
    while True:
        page = [row async for row in await search_page(limit=_PAGE_SIZE, offset=len(rows))]
        rows += page
        if len(page) < _PAGE_SIZE:
            return rows


@contextmanager
def _ignore_not_found() -> Iterator[None]:
    """A client, or the end of a threadless run, can delete a thread at any time."""
    try:
        yield
    except HTTPException as error:
        if error.status_code != 404:
            raise
