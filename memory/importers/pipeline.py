"""The import pipeline: validate all records, store them, then embed them."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from memorist.core.errors import InvalidInput, ModelError, SetupError
from memorist.core.limits import validate_name
from memorist.core.text import to_single_line
from memorist.core.types import DEFAULT_AGENT, ProgressCallback
from memorist.memory.account import Account
from memorist.memory.dates.timestamps import AmbiguousDate
from memorist.memory.facts.statements import embed_facts
from memorist.memory.importers import chatgpt, claude, export_reader, native, sources
from memorist.memory.importers.batches import iter_batches
from memorist.memory.importers.entries import (
    ImportReport,
    ParsedMessage,
    SkippedItem,
    prefix_errors,
)
from memorist.memory.importers.restore import restore_export
from memorist.memory.importers.writer import MessageWriter, validate_conversation_agent
from memorist.memory.recall.index import embed_pending
from memorist.store import imports, users

Records = Iterable[tuple[str, Any]]
"""Pairs of a location and a JSON value."""

_VALIDATION_FRACTION = 0.15


async def import_file(
    account: Account,
    path: str | os.PathLike[str],
    *,
    agent: str = DEFAULT_AGENT,
    progress: ProgressCallback | None = None,
) -> ImportReport:
    """Import a file, zip or directory. `progress` runs for storage, then again for embedding."""
    report = await store_file(account, path, agent=agent, progress=progress)
    return await embed_imported_data(account, report, progress)


async def import_messages(
    account: Account,
    messages: Iterable[Mapping[str, Any]],
    *,
    agent: str = DEFAULT_AGENT,
    progress: ProgressCallback | None = None,
) -> ImportReport:
    """Import native messages, as the lines of one file, except that an invalid one raises."""
    records = [(f"Message {number}", message) for number, message in enumerate(messages, 1)]
    for location, record in records:
        _parse_record(location, record)
    report = await _store_records(account, records, records, agent, is_file=False)
    return await embed_imported_data(account, report, progress)


async def store_file(
    account: Account,
    path: str | os.PathLike[str],
    *,
    agent: str = DEFAULT_AGENT,
    progress: ProgressCallback | None = None,
) -> ImportReport:
    """Store the messages in `path` without embeddings, so that keyword search finds them."""
    file = Path(path)
    if await asyncio.to_thread(_is_export, file):
        return await restore_export(account, str(file), sources.iter_records(file, progress))
    validation_pass = sources.iter_records(file, _scale_progress(progress, 0, _VALIDATION_FRACTION))
    storage_pass = sources.iter_records(file, _scale_progress(progress, _VALIDATION_FRACTION, 1))
    return await _store_records(account, validation_pass, storage_pass, agent, is_file=True)


async def embed_imported_data(
    account: Account, report: ImportReport, progress: ProgressCallback | None = None
) -> ImportReport:
    """Embed pending passages and facts. A failure loses no data and sets `report.embed_error`."""
    try:
        await embed_pending(account, progress)
        await embed_facts(account)
    except (ModelError, SetupError) as error:
        report.embed_error = str(error)
    return report


async def _store_records(
    account: Account, validation_pass: Records, storage_pass: Records, agent: str, *, is_file: bool
) -> ImportReport:
    """Validate every record before storing any, so that a truncated file stores nothing."""
    validate_name(agent, "agent")
    async with account.db.transaction() as conn:
        forget_version = await users.lock_user(conn, account.user_id)
        generation = await users.fetch_generation(conn, account.user_id)
    session_ids: set[str] = set()
    async for batch in iter_batches(_iter_messages(validation_pass, ImportReport()), _count_chars):
        session_ids.update(message.conversation for message in batch)
    async with account.db.connection() as conn:
        for conversation in await imports.fetch_other_agents_conversations(
            conn, account.user_id, session_ids, agent
        ):
            validate_conversation_agent(conversation, agent)

    report = ImportReport()
    # Messages that are passed in memory follow any forget that precedes their first batch.
    writer = MessageWriter(account, agent, report, generation, forget_version if is_file else None)
    async for batch in iter_batches(_iter_messages(storage_pass, report), _count_chars):
        await writer.write_batch(batch)
    return report


def _is_export(file: Path) -> bool:
    return any(
        export_reader.is_export_header(record)
        for _, record in islice(sources.iter_records(file), 1)
    )


def _iter_messages(records: Records, report: ImportReport) -> Iterator[ParsedMessage]:
    """Yield the messages of the readable records. Raise if there are only unreadable ones."""
    has_readable_record = False
    for location, record in records:
        try:
            items = _parse_record(location, record)
        except AmbiguousDate:
            raise
        except InvalidInput as error:
            report.add_unreadable(error)
            continue
        has_readable_record = True
        for item in items:
            if isinstance(item, SkippedItem):
                report.add_skipped(item.reason, item.count)
            else:
                yield item
    if report.unreadable and not has_readable_record:
        raise InvalidInput(
            f"{report.unreadable[0]} No record is readable. {sources.ACCEPTED_FILES}"
        )


def _parse_record(location: str, record: Any) -> list[ParsedMessage | SkippedItem]:
    if isinstance(record, InvalidInput):
        raise record
    if isinstance(record, dict) and "role" not in record:
        title = record.get("title") or record.get("name")
        location += f" ({to_single_line(title, 60)!r})" if isinstance(title, str) else ""
    with prefix_errors(location):
        return list(_select_parser(record)(record))


def _select_parser(record: Any) -> Callable[[Any], Iterator[ParsedMessage | SkippedItem]]:
    if isinstance(record, dict) and "role" not in record:
        if "mapping" in record:
            return chatgpt.parse_record
        if "chat_messages" in record:
            return claude.parse_record
    return native.parse_record


def _count_chars(message: ParsedMessage) -> int:
    return len(message.content)


def _scale_progress(
    progress: ProgressCallback | None, start: float, end: float
) -> ProgressCallback | None:
    """Return a callback that maps one pass onto the fraction `start` to `end` of `progress`."""

    def report_progress(done_bytes: int, total_bytes: int | None) -> None:
        if progress and total_bytes:
            progress(round(start * total_bytes + (end - start) * done_bytes), total_bytes)

    return report_progress
