"""Restores an export in one transaction, without overwriting stored or forgotten data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any
from uuid import UUID

from memorist.core.types import Message
from memorist.memory.account import Account
from memorist.memory.export_format import IdMappers, remap_recalled_ids
from memorist.memory.fingerprints import (
    Fingerprinter,
    find_forgotten_texts,
    load_fingerprinter,
    resolve_aliases,
)
from memorist.memory.importers.batches import iter_batches
from memorist.memory.importers.entries import ALREADY_IMPORTED, FORGOTTEN, ImportReport
from memorist.memory.importers.export_reader import iter_export_records
from memorist.memory.importers.writer import validate_conversation_agent
from memorist.memory.recall import index
from memorist.store import fact_timeline, facts, imports, restores, upkeep, users
from memorist.store.database import Connection
from memorist.store.exports import (
    ExportedConversation,
    ExportedMeasurement,
    ExportedMessage,
    ExportedStatement,
    Tombstone,
)
from memorist.store.preferences import Preferences, update_preferences
from memorist.store.restores import DuplicateCandidate, RestoreTarget


async def restore_export(
    account: Account, name: str, records: Iterable[tuple[str, Any]]
) -> ImportReport:
    """Add the export `records` to `account`. `name` identifies the file in errors."""
    with restores.translate_data_errors(name):
        async with account.db.transaction() as conn:
            await users.lock_user(conn, account.user_id)
            await imports.lock_imports(conn, account.user_id)
            marks = await restores.fetch_statement_ids_by_mark(conn, account.user_id)
            restorer = _ExportRestorer(
                conn, account.user_id, marks, await load_fingerprinter(account)
            )
            async for batch in iter_batches(iter_export_records(records), _count_chars):
                for kind, group in groupby(batch, type):
                    await restorer.add_records(kind, list(group))
            await restorer.finish_restore()
    return restorer.report


def _count_chars(record: Any) -> int:
    return len(record.content) + len(str(record.details)) if type(record) is ExportedMessage else 0


class _ExportRestorer:
    def __init__(
        self,
        conn: Connection,
        user_id: str,
        marks: dict[UUID, int | None],
        fingerprinter: Fingerprinter,
    ) -> None:
        self.report = ImportReport()
        self._conn, self._user_id, self._marks = conn, user_id, marks
        self._fingerprinter = fingerprinter
        self._outdated_summary_ids: set[UUID] = set()
        self._targets: dict[str, tuple[RestoreTarget, ExportedConversation]] = {}
        self._updated_conversations: set[str] = set()
        # These map the file's ids, as strings, to database ids.
        self._message_ids: dict[str, int] = {}
        self._statement_ids: dict[str, int] = {}
        self._statements: list[ExportedStatement] = []
        # Facts that are stored already, each with the file's id of the statement that ends it.
        self._stored_endings: list[tuple[int, int | None]] = []
        self._request_positions: dict[int | None, int] = {}  # Of messages with attachments.
        self._matched_ids: set[int] = set()
        self._forgotten_ids: set[int | UUID] = set()  # Message ids and turn ids.
        self._examined_ids: set[int] = set()

    async def add_records(self, kind: type[Any], records: list[Any]) -> None:
        if kind is ExportedConversation:
            await self._open_conversations(records)
        elif kind is ExportedStatement:
            await self._reserve_statement_ids(records)
        elif kind is ExportedMessage:
            new_messages = await self._filter_new_messages(records)
            await self._add_messages(await self._redact_forgotten_messages(new_messages))
        elif kind is ExportedMeasurement:
            await self._add_measurements(records)
        elif kind is Preferences:
            await update_preferences(self._conn, self._user_id, records[-1], overwrite=False)
        elif kind is Tombstone:
            await restores.insert_tombstones(
                self._conn, self._user_id, [item.mark for item in records]
            )

    async def finish_restore(self) -> None:
        await restores.update_conversations(self._conn, self._user_id, list(self._targets.values()))
        await upkeep.reset_summaries(self._conn, list(self._outdated_summary_ids))
        self.report.conversations = len(self._updated_conversations)
        await self._add_statements()

    async def _open_conversations(self, conversations: Sequence[ExportedConversation]) -> None:
        names = [item.session_id for item in conversations]
        aliases = await resolve_aliases(self._conn, self._user_id, self._fingerprinter, names)
        agents = {aliases[item.session_id]: item.agent for item in conversations}
        opened = await imports.ensure_conversations(self._conn, self._user_id, agents)
        nonempty_ids = await restores.fetch_nonempty_ids(
            self._conn, self._user_id, [c.id for c in opened.values()]
        )
        for item in conversations:
            conversation = opened[aliases[item.session_id]]
            validate_conversation_agent(conversation, item.agent)
            target = RestoreTarget(
                conversation.id,
                conversation.head,
                conversation.length,
                was_empty=conversation.id not in nonempty_ids,
            )
            self._targets[item.session_id] = target, item

    async def _reserve_statement_ids(self, statements: Sequence[ExportedStatement]) -> None:
        """Allocate ids now and insert last, since replies and statements refer to each other."""
        ids = await restores.allocate_ids(self._conn, "statements", len(statements))
        for statement in statements:
            statement_id = self._marks.get(statement.mark, next(ids))
            if statement_id is not None:
                self._statement_ids[str(statement.id)] = statement_id
            if statement.mark in self._marks:
                self.report.add_skipped(FORGOTTEN if statement_id is None else ALREADY_IMPORTED)
                if statement_id and statement.ended_by:
                    self._stored_endings.append((statement_id, statement.ended_by))
            else:
                self._statements.append(statement)

    async def _filter_new_messages(
        self, messages: Sequence[ExportedMessage]
    ) -> list[ExportedMessage]:
        """Return the `messages` not yet stored. A stored message matches at most one of them."""
        targets = ((self._targets[message.conversation][0], message) for message in messages)
        lookups = [(target.id, message) for target, message in targets if not target.was_empty]
        candidates: dict[int, list[DuplicateCandidate]] = defaultdict(list)
        if lookups:
            for item in await restores.fetch_duplicate_candidates(
                self._conn, self._user_id, lookups
            ):
                candidates[item.number].append(item)
        new_messages = []
        for message in messages:
            duplicate = next(
                (item for item in candidates[message.id] if item.id not in self._matched_ids), None
            )
            if duplicate is None:
                new_messages.append(message)
                continue
            self._matched_ids.add(duplicate.id)
            self._message_ids[str(message.id)] = duplicate.id
            if duplicate.forgotten:
                self._forgotten_ids.update({duplicate.id, message.turn or duplicate.id})
            if duplicate.examined:
                self._examined_ids.add(duplicate.id)
            self.report.add_skipped(FORGOTTEN if duplicate.forgotten else ALREADY_IMPORTED)
        return new_messages

    async def _redact_forgotten_messages(
        self, messages: Sequence[ExportedMessage]
    ) -> list[ExportedMessage]:
        """Return `messages`, with tombstones for texts that were forgotten in any conversation."""
        texts = (message.content for message in messages if not message.forgotten)
        forgotten = await find_forgotten_texts(
            self._conn, self._user_id, self._fingerprinter, texts
        )
        redacted = []
        for message in messages:
            if message.content in forgotten:
                fingerprint = self._fingerprinter.sign_text(message.content, is_global=True)
                message = replace(
                    message,
                    content="",
                    name=None,
                    details=None,
                    forgotten=True,
                    fingerprint=fingerprint,
                )
                self._outdated_summary_ids.add(self._targets[message.conversation][0].id)
                self.report.add_skipped(FORGOTTEN)
            redacted.append(message)
        return redacted

    async def _add_messages(self, messages: Sequence[ExportedMessage]) -> None:
        conn, user_id = self._conn, self._user_id
        ids = await restores.allocate_ids(conn, "messages", len(messages))
        rows = [self._build_message_row(message, next(ids)) for message in messages]
        await restores.insert_messages(conn, user_id, rows)
        self._forgotten_ids.update(message.id for _, message in rows if message.forgotten)
        await imports.insert_origins(
            conn, ((m.id, target, o) for target, m in rows for o in m.origins)
        )
        await facts.mark_examined(conn, user_id, [m.id for _, m in rows if m.examined])
        searchable_messages = [
            Message(m.id, target, m.position, m.role, m.content, m.at, m.name, m.source_id, m.turn)
            for target, m in rows
            if m.live and not m.forgotten
        ]
        await index.index_messages(conn, user_id, searchable_messages)
        self._updated_conversations.update(
            message.conversation for message in messages if not message.forgotten
        )
        self.report.messages += sum(not message.forgotten for message in messages)

    def _build_message_row(
        self, message: ExportedMessage, new_id: int
    ) -> tuple[UUID, ExportedMessage]:
        """Remap the ids in `message`, and append it after the conversation's head if it is live."""
        target, _ = self._targets[message.conversation]
        parent, position = self._message_ids.get(str(message.parent)), message.position
        if message.role == "attachment":
            position = self._request_positions.get(message.parent, position)
        elif message.live:
            parent, position = target.head, target.length + 1
            target.head, target.length = new_id, position
        if "attachments" in (message.details or {}):
            self._request_positions[message.id] = position
        id_mappers: IdMappers = {
            "message": self._message_ids.get,
            "fact": self._statement_ids.get,
            "summary": lambda name: self._targets[name][0].id if name in self._targets else None,
        }
        details = remap_recalled_ids(message.details, id_mappers)
        self._message_ids[str(message.id)] = new_id
        if not target.was_empty:
            self._matched_ids.add(new_id)
        return target.id, replace(
            message, id=new_id, parent=parent, position=position, details=details
        )

    async def _add_measurements(self, measurements: Sequence[ExportedMeasurement]) -> None:
        new_measurements = [
            m
            for m in measurements
            if m.mark not in self._marks and m.turn not in self._forgotten_ids
        ]
        added_count = await restores.insert_measurements(
            self._conn, self._user_id, new_measurements
        )
        self.report.measurements += added_count
        self.report.add_skipped(FORGOTTEN, len(measurements) - len(new_measurements))
        self.report.add_skipped(ALREADY_IMPORTED, len(new_measurements) - added_count)

    async def _add_statements(self) -> None:
        new_statements = []
        for statement in self._statements:
            source_id = self._message_ids.get(str(statement.message_id))
            # If facts were already extracted from the message here, this one may be forgotten.
            if source_id in self._forgotten_ids or source_id in self._examined_ids:
                self.report.add_skipped(
                    FORGOTTEN if source_id in self._forgotten_ids else ALREADY_IMPORTED
                )
                del self._statement_ids[str(statement.id)]
            else:
                new_statements.append(replace(statement, message_id=source_id))
        self.report.facts = len({statement.fact_id for statement in new_statements} - {None})
        await facts.lock_facts(self._conn, self._user_id)
        # The file has no verdicts on facts that only this account holds, so upkeep compares them.
        is_merge = await fact_timeline.has_statements(self._conn, self._user_id)
        rows = self._build_statement_rows(new_statements, is_merge)
        await restores.insert_statements(self._conn, self._user_id, rows)
        await fact_timeline.link_ended_statements(self._conn, [row.id for row in rows])
        new_ids = {row.id for row in rows}
        for fact_id, ender in self._stored_endings:
            if (ender_id := self._statement_ids.get(str(ender))) in new_ids:
                await fact_timeline.end_fact(self._conn, self._user_id, fact_id, ender_id)

    def _build_statement_rows(
        self, statements: Sequence[ExportedStatement], is_merge: bool
    ) -> list[ExportedStatement]:
        """Remap the ids. Each fact continues under its first statement in `statements`."""
        ids = self._statement_ids
        fact_ids = {s.fact_id: ids[str(s.id)] for s in reversed(statements) if s.fact_id}
        fact_ids |= {s.id: ids[str(s.id)] for s in statements if s.id == s.fact_id}
        rows = []
        for s in statements:
            row_id, fact_id = ids[str(s.id)], fact_ids.get(s.fact_id or 0)
            needs_comparison = is_merge and row_id == fact_id and s.review != "unverified"
            rows.append(
                replace(
                    s,
                    id=row_id,
                    fact_id=fact_id,
                    replaces=ids.get(str(s.replaces)),
                    ended_by=ids.get(str(s.ended_by)),
                    is_compared=s.is_compared and not (needs_comparison and s.until == s.expires),
                )
            )
        return rows
