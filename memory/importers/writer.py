"""Stores imported messages, one transaction per batch."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

from memorist.core.errors import Conflict
from memorist.core.types import Conversation
from memorist.memory import transcript
from memorist.memory.account import Account
from memorist.memory.fingerprints import (
    DELETED_PREFIX,
    Fingerprinter,
    find_forgotten_texts,
    load_fingerprinter,
    resolve_aliases,
)
from memorist.memory.importers.deduplication import (
    ConversationReader,
    DuplicateIndex,
    IncomingMessage,
)
from memorist.memory.importers.entries import (
    ALREADY_IMPORTED,
    FORGOTTEN,
    ImportReport,
    ParsedMessage,
)
from memorist.store import forgetting, imports, users
from memorist.store.database import Connection


def validate_conversation_agent(conversation: Conversation, agent: str) -> None:
    """Raise `Conflict` unless `conversation` belongs to `agent`, to keep agents' recall apart."""
    if conversation.agent != agent:
        raise Conflict(
            f"You have a conversation {conversation.session_id!r} with the agent "
            f"{conversation.agent!r}, and the file's is for {agent!r}. "
            "Import for that agent or another user, or rename the conversation in the file."
        )


class MessageWriter:
    """Stops when the user's `generation` or `forget_version` (None: the first batch's) changes."""

    def __init__(
        self,
        account: Account,
        agent: str,
        report: ImportReport,
        generation: UUID | None,
        forget_version: int | None,
    ) -> None:
        self._account, self._agent, self._report = account, agent, report
        self._generation, self._forget_version = generation, forget_version
        # The system time identifies the import, since a simulated clock may not advance.
        imported_at, now, zone = datetime.now(UTC), account.now(), account.zone
        self._readers: dict[str, ConversationReader] = defaultdict(
            lambda: ConversationReader(imported_at, now, zone)
        )
        self._updated_conversations: set[str] = set()

    async def write_batch(self, messages: Sequence[ParsedMessage]) -> None:
        user_id = self._account.user_id
        batch = [self._readers[item.conversation].register_message(item) for item in messages]
        async with self._account.db.transaction() as conn:
            await self._require_unchanged_user(conn)
            await imports.lock_imports(conn, user_id)
            fingerprinter = await load_fingerprinter(self._account)
            conversations = await self._open_conversations(conn, fingerprinter, batch)
            new_messages = await self._filter_new_messages(
                conn, fingerprinter, conversations, batch
            )
            additions = []
            for name, group in new_messages.items():
                conversation = conversations[name]
                additions.append((conversation, [item.draft for item in group]))
                if conversation.session_id.startswith(DELETED_PREFIX):
                    await forgetting.rename_conversation(conn, user_id, conversation.id, name)
            stored = await transcript.append_messages(conn, user_id, additions) if additions else []
            origins = (incoming.origin for group in new_messages.values() for incoming in group)
            await imports.insert_origins(
                conn, ((m.id, m.conversation_id, o) for m, o in zip(stored, origins, strict=True))
            )
        self._updated_conversations.update(new_messages)
        self._report.messages += len(stored)
        self._report.conversations = len(self._updated_conversations)

    async def _require_unchanged_user(self, conn: Connection) -> None:
        """Raise `Conflict` after an erase, or after a forget, which has not scanned the rest."""
        user_id = self._account.user_id
        if await users.fetch_generation(conn, user_id) != self._generation:
            raise Conflict("The user was erased during the import, so it was stopped.")
        forget_version = await users.fetch_forget_version(conn, user_id)
        if self._forget_version not in (None, forget_version):
            raise Conflict(
                "Something was forgotten during the import, so it was stopped. Import again to add "
                "the rest, then repeat the forget, since the rest may mention it too."
            )
        self._forget_version = forget_version

    async def _open_conversations(
        self, conn: Connection, fingerprinter: Fingerprinter, batch: list[IncomingMessage]
    ) -> dict[str, Conversation]:
        """Return the locked conversations by their names in the file."""
        user_id, names = self._account.user_id, {item.conversation for item in batch}
        aliases = await resolve_aliases(conn, user_id, fingerprinter, sorted(names))
        agents = dict.fromkeys(aliases.values(), self._agent)
        opened = await imports.ensure_conversations(conn, user_id, agents)
        for conversation in opened.values():
            validate_conversation_agent(conversation, self._agent)
        return {name: opened[alias] for name, alias in aliases.items()}

    async def _filter_new_messages(
        self,
        conn: Connection,
        fingerprinter: Fingerprinter,
        conversations: dict[str, Conversation],
        batch: list[IncomingMessage],
    ) -> dict[str, list[IncomingMessage]]:
        """Return the messages in `batch` that are neither stored nor forgotten, by conversation."""
        texts = (item.draft.content for item in batch)
        forgotten = await find_forgotten_texts(conn, self._account.user_id, fingerprinter, texts)
        stored = await self._fetch_candidates(conn, fingerprinter, conversations, batch)
        duplicates, new_messages = DuplicateIndex(stored, fingerprinter), defaultdict(list)
        for index, incoming in enumerate(batch):
            draft, origin = incoming.draft, incoming.origin
            conversation_id = conversations[incoming.conversation].id
            if duplicate := duplicates.find_duplicate(conversation_id, incoming):
                self._report.add_skipped(FORGOTTEN if duplicate.forgotten else ALREADY_IMPORTED)
            elif draft.content in forgotten:
                self._report.add_skipped(FORGOTTEN)
            else:
                self._report.differing += duplicates.has_id(conversation_id, incoming)
                new_messages[incoming.conversation].append(incoming)
                # A file may repeat a message within one batch.
                fields = (origin.key, origin.imported_at, origin.stamp, draft.role, draft.content)
                duplicates.add_message(
                    imports.ImportedMessage(conversation_id, *fields, message_id=-index)
                )
        return new_messages

    async def _fetch_candidates(
        self,
        conn: Connection,
        fingerprinter: Fingerprinter,
        conversations: dict[str, Conversation],
        batch: list[IncomingMessage],
    ) -> list[imports.ImportedMessage]:
        items = [item for item in batch if conversations[item.conversation].head is not None]
        if not items:
            return []
        keys = {(conversations[item.conversation].id, item.origin.key) for item in items}
        texts = {item.draft.content for item in items if not item.draft.source_id}
        fingerprints = [each for text in texts for each in fingerprinter.list_fingerprints(text)]
        return await imports.fetch_imported_messages(
            conn, self._account.user_id, keys, texts, fingerprints
        )
