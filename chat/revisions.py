"""Edits or regenerates a stored turn on a new branch."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from memorist.chat.chat import Chat
from memorist.core.attachments import Attachment
from memorist.core.errors import NotFound, StorageError
from memorist.core.events import Event
from memorist.core.loops import run_shielded
from memorist.core.types import Conversation
from memorist.memory import transcript
from memorist.memory.account import Account
from memorist.store import branches, conversations, users
from memorist.store.attachments import fetch_attachments


async def replace_turn(
    chat: Chat, message_id: int, text: str, attachments: Sequence[Attachment] = ()
) -> AsyncGenerator[Event]:
    """Send `text` in place of the user's message `message_id`, and yield the turn's events.

    Without `attachments`, that message's are reused. If no turn is stored, the head is restored.
    """
    account = await chat.memory.get_account()
    async with account.db.connection() as conn:
        previous = await conversations.require_by_session_id(conn, chat.user_id, chat.session_id)
        message = await branches.fetch_request(conn, previous, message_id)
        if message is None:
            raise NotFound(f"This conversation has no message {message_id} of yours to replace.")
        original_attachments = await fetch_attachments(conn, chat.user_id, [message])
    try:
        await chat.rewind(message.parent)
        attachments = attachments or original_attachments.get(message_id, [])
        async with aclosing(chat.events(text, attachments)) as events:
            async for event in events:
                yield event
    finally:
        with suppress(StorageError):  # The turn has failed for the same reason.
            await run_shielded(restore_head(account, previous, message.parent))


async def restore_head(account: Account, previous: Conversation, fork_id: int | None) -> None:
    """Move the head back to `previous.head`, if it is still at the message `fork_id`."""
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        current = await conversations.fetch_conversation(
            conn, account.user_id, previous.id, lock=True
        )
        if current and current.head == fork_id:
            await transcript.switch_branch(conn, current, previous.head)
