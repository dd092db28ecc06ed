"""Recognizes the forgotten messages of a resent history by their fingerprints."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memorist.core.attachments import Attachment
from memorist.memory.account import Account
from memorist.memory.fingerprints import Fingerprinter, is_global, load_fingerprinter
from memorist.server.openai.history_sync.matching import ConversationTree, HistoryMatch
from memorist.server.openai.history_sync.types import ClientMessage, InsertionPoint
from memorist.store import forgetting
from memorist.store.client_histories import MessageNode
from memorist.store.database import Connection


@dataclass(frozen=True, slots=True)
class ForgottenTexts:
    """The texts of one request that have a tombstone, by its fingerprint."""

    fingerprinter: Fingerprinter
    texts: dict[str, str] = field(default_factory=dict)

    def restore_text(self, node: MessageNode) -> MessageNode:
        """Give a tombstone its resent text, in memory. An unverifiable fingerprint is dropped."""
        if not node.forgotten:
            return node
        if not self.fingerprinter.can_verify(node.fingerprint):
            return replace(node, fingerprint=None)
        return replace(node, content=self.texts.get(node.fingerprint or "", ""))


async def find_forgotten_texts(
    conn: Connection, account: Account, messages: Sequence[ClientMessage]
) -> ForgottenTexts:
    if not await forgetting.has_fingerprints(conn, account.user_id):
        return ForgottenTexts(Fingerprinter([], account.user_id))
    fingerprinter = await load_fingerprinter(account)
    texts = await asyncio.to_thread(
        lambda: {each: m.text for m in messages for each in fingerprinter.list_fingerprints(m.text)}
    )
    stored = await forgetting.filter_stored_fingerprints(conn, account.user_id, list(texts))
    return ForgottenTexts(fingerprinter, {each: texts[each] for each in stored})


async def remove_forgotten_documents(
    account: Account, point: InsertionPoint, attachments: Sequence[Attachment]
) -> Sequence[Attachment]:
    """Remove the documents of forgotten turns, which some clients resend with every message."""
    documents = [
        ClientMessage("user", a.content) for a in attachments if isinstance(a.content, str)
    ]
    if not (point.withheld and documents):
        return attachments
    async with account.db.connection() as conn:
        forgotten = await find_forgotten_texts(conn, account, documents)
    return [item for item in attachments if item.content not in forgotten.texts.values()]


def withhold_forgotten_messages(
    point: InsertionPoint,
    messages: Sequence[ClientMessage],
    forgotten: ForgottenTexts,
    trees: Sequence[ConversationTree],
    best: HistoryMatch | None,
) -> InsertionPoint:
    """Return `point`, with the forgotten ones among `messages`: the history and the new message."""
    *history, new_message = messages
    texts = {text for fingerprint, text in forgotten.texts.items() if is_global(fingerprint)}
    withheld = {message for message in history if message.text in texts}
    is_on_tombstone = new_message.text in texts
    if best:
        pairs = zip(
            best.tree.iter_ancestors(best.node), history[: best.prefix_length][::-1], strict=False
        )
        withheld.update(m for node, m in pairs if node.forgotten and best.tree.is_match(node, m))
        children = best.tree.children[best.node.id] if best.prefix_length == len(history) else []
        if repeated := [node for node in children if best.tree.is_match(node, new_message)]:
            is_on_tombstone = all(node.forgotten for node in repeated)
    # Another model has read the forgotten text, so its later replies may repeat it.
    first_index = next((i for i, m in enumerate(history) if m in withheld), len(history))
    withheld.update(
        message
        for message in history[first_index:]
        if message.role == "assistant"
        and all(node.forgotten for tree in trees for node in tree.find_nodes(message))
    )
    return replace(point, withheld=frozenset(withheld), is_on_tombstone=is_on_tombstone)
