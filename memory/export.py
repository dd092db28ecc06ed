"""Exports all of a user's data to one file."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import ExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import to_json

from memorist.core.errors import InvalidInput
from memorist.core.files import write_atomically
from memorist.core.loops import run_shielded
from memorist.core.types import ProgressCallback
from memorist.memory.account import Account
from memorist.memory.export_format import (
    FORMAT_VERSION,
    HEADER_KEY,
    RECORD_KINDS,
    EndRecord,
    IdMappers,
    remap_recalled_ids,
)
from memorist.store import exports
from memorist.store.database import Connection
from memorist.store.preferences import Preferences, fetch_preferences


async def export_user(
    account: Account, path: str | os.PathLike[str], progress: ProgressCallback | None = None
) -> Counter[str]:
    """Write a snapshot to `path` atomically, and return its record counts by kind."""
    counts: Counter[str] = Counter()
    stack = ExitStack()
    try:
        with stack:  # On failure, this removes the temporary file.
            file, is_overwrite = await run_shielded(
                asyncio.to_thread(_open_output, Path(path), stack)
            )
            async with (
                account.db.transaction() as conn,
                aclosing(_iter_record_batches(conn, account.user_id, progress)) as batches,
            ):
                async for batch in batches:
                    counts.update(RECORD_KINDS[type(record)] for record in batch)
                    await run_shielded(asyncio.to_thread(_write_records, file, batch))
            if is_overwrite and counts.keys() <= {RECORD_KINDS[Preferences]}:
                raise InvalidInput(
                    f"{account.user_id} has nothing to export, so {path} was left as it is. "
                    "To restore it, use `memorist import`."
                )
            await run_shielded(asyncio.to_thread(_write_records, file, [EndRecord(counts.total())]))
            await run_shielded(asyncio.to_thread(stack.close))
    except OSError as error:
        raise InvalidInput(
            f"{path} can't be written: {error.strerror}. Choose another path."
        ) from None
    return counts


def _open_output(path: Path, stack: ExitStack) -> tuple[BinaryIO, bool]:
    """Return a temporary file with the header written, and whether `path` holds an export."""
    header = json.dumps({HEADER_KEY: FORMAT_VERSION}).encode()
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is a directory or a device. Name a file.")
    existing_prefix = b""
    if path.exists():
        with path.open("rb") as existing_file:
            existing_prefix = existing_file.read(len(header))
    if existing_prefix and HEADER_KEY.encode() not in existing_prefix:
        raise InvalidInput(f"{path} exists and is not an export. Remove it, or name another file.")
    file = stack.enter_context(stack.enter_context(write_atomically(path.resolve())).open("wb"))
    file.write(header + b"\n")
    return file, bool(existing_prefix)


def _write_records(file: BinaryIO, records: Sequence[Any]) -> None:
    for record in records:
        file.write(
            b'{"kind":"%s",%s\n' % (RECORD_KINDS[type(record)].encode(), to_json(record)[1:])
        )


async def _iter_record_batches(
    conn: Connection, user_id: str, progress: ProgressCallback | None
) -> AsyncGenerator[Sequence[Any], None]:
    """Yield the records in file order, with ids renumbered from 1 to be database-independent."""
    await exports.begin_snapshot(conn)
    statements = await exports.fetch_statements(conn, user_id)
    statement_numbers = _renumber_ids([statement.id for statement in statements])
    message_numbers = _renumber_ids(await exports.fetch_message_ids(conn, user_id))
    id_mappers: IdMappers = {
        "message": lambda key: message_numbers.get(int(key)),
        "fact": lambda key: statement_numbers.get(int(key)),
        "summary": (await exports.fetch_session_ids(conn, user_id)).get,
    }
    yield await exports.fetch_conversations(conn, user_id)
    yield [
        replace(
            statement,
            id=statement_numbers[statement.id],
            fact_id=statement_numbers.get(statement.fact_id),
            replaces=statement_numbers.get(statement.replaces),
            ended_by=statement_numbers.get(statement.ended_by),
            message_id=message_numbers.get(statement.message_id),
        )
        for statement in statements
    ]
    async for batch in exports.stream_messages(conn, user_id):
        yield [
            replace(
                message,
                id=message_numbers[message.id],
                parent=message_numbers.get(message.parent),
                details=remap_recalled_ids(message.details, id_mappers),
            )
            for message in batch
        ]
        if progress:
            progress(message_numbers[batch[-1].id], len(message_numbers))
    yield await exports.fetch_measurements(conn, user_id)
    yield await exports.fetch_tombstones(conn, user_id)
    if (preferences := await fetch_preferences(conn, user_id)) != Preferences():
        yield [preferences]


def _renumber_ids(ids: Sequence[int]) -> dict[int | None, int]:
    return {key: number for number, key in enumerate(ids, 1)}
