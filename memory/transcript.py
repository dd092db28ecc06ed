"""Writes to the transcript, and keeps the index, facts and summaries consistent with it."""

from collections.abc import Sequence

from memorist.core.attachments import Attachment
from memorist.core.types import Conversation, Message
from memorist.memory import facts
from memorist.memory.recall import index
from memorist.store import branches, conversations, messages, replies, upkeep, users
from memorist.store.attachments import insert_attachments
from memorist.store.database import Connection


async def append_messages(
    conn: Connection, user_id: str, batches: Sequence[messages.MessageBatch]
) -> list[Message]:
    """Store and keyword-index the messages in `batches`, and return them. Vectors come later."""
    stored = await messages.insert_messages(conn, batches)
    await index.index_messages(conn, user_id, stored)
    return stored


async def add_attachments(
    conn: Connection, user_id: str, request: Message, attachments: Sequence[Attachment]
) -> None:
    """Store and keyword-index the `attachments` of the user message `request`."""
    if stored := await insert_attachments(conn, user_id, request, attachments):
        await index.index_messages(conn, user_id, stored)


async def replace_reply(conn: Connection, user_id: str, reply: Message) -> None:
    """Overwrite the stored message that has `reply`'s id, unless it is forgotten, and index it."""
    if await replies.update_reply(conn, user_id, reply):
        await index.unindex_messages(conn, user_id, [reply.id])
        await index.index_messages(conn, user_id, [reply])


async def switch_branch(
    conn: Connection, conversation: Conversation, head: int | None
) -> Conversation:
    """Move the conversation's head to message `head`. Later messages are kept but not recalled."""
    user_id = conversation.user_id
    await users.lock_user(conn, user_id)
    conversation = await conversations.require_conversation(
        conn, user_id, conversation.id, lock=True
    )
    if head == conversation.head:
        return conversation
    change = await branches.move_head(conn, conversation, head)
    await index.unindex_messages(conn, user_id, change.removed_ids)
    await facts.delete_statements_by_message(conn, user_id, change.removed_ids)
    await index.index_messages(
        conn, user_id, await messages.fetch_by_ids(conn, user_id, change.added_ids)
    )
    if conversation.watermark > change.fork_position:
        await upkeep.reset_summaries(conn, [conversation.id])
    return await conversations.require_conversation(conn, user_id, conversation.id)
