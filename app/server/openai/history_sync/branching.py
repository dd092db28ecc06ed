"""Moves the transcript's live branch to the end of a resent history."""

from dataclasses import replace
from uuid import UUID

from memorist.chat.revisions import restore_head
from memorist.core.types import Conversation, NewMessage
from memorist.memory import transcript
from memorist.memory.account import Account
from memorist.memory.fingerprints import load_fingerprinter
from memorist.memory.recall import index
from memorist.server.openai.history_sync.types import InsertionPoint
from memorist.store import client_histories, conversations, forgetting, users


async def sync_transcript(
    account: Account, agent: str, point: InsertionPoint, new_conversation_id: UUID
) -> Conversation | None:
    """Return the conversation, ready for the new message, or None if `point` is stale."""
    user_id, matched = account.user_id, point.conversation
    async with account.db.transaction() as conn:
        if point.forget_version not in (await users.lock_user(conn, user_id), None):
            return None
        conversation = matched and await conversations.fetch_conversation(
            conn, user_id, matched.id, lock=True
        )
        if matched and (conversation is None or conversation.head != matched.head):
            return None
        if conversation is None:
            session_id = f"{client_histories.CLIENT_SESSION_PREFIX}{new_conversation_id}"
            conversation = await conversations.ensure_conversation(
                conn, user_id, session_id, agent, conversation_id=new_conversation_id
            )
        if conversation.head != point.parent_id:
            conversation = await transcript.switch_branch(conn, conversation, point.parent_id)
        if not point.new_messages:
            return conversation
        # A withheld message becomes a tombstone, so that the next request matches.
        new_messages = [
            NewMessage(
                message.role,
                "" if message in point.withheld else message.text,
                point.original_times.get(message, account.now()),
                details={"attachments": [item.name for item in message.attachments]}
                if message.attachments and message not in point.withheld
                else None,
            )
            for message in point.new_messages
        ]
        stored = await transcript.append_messages(conn, user_id, [(conversation, new_messages)])
        for request, resent in zip(stored, point.new_messages, strict=True):
            if request.attachments:
                await transcript.add_attachments(conn, user_id, request, resent.attachments)
        if point.withheld:
            fingerprinter = await load_fingerprinter(account)
            fingerprints = {
                message.id: fingerprinter.sign_text(resent.text, is_global=False)
                for message, resent in zip(stored, point.new_messages, strict=True)
                if resent in point.withheld
            }
            await index.unindex_messages(conn, user_id, list(fingerprints))
            await forgetting.redact_messages(conn, user_id, fingerprints)
        return replace(conversation, head=stored[-1].id, length=stored[-1].position)


async def restore_branch(account: Account, point: InsertionPoint, synced: Conversation) -> None:
    """Switch back to the previous live branch, unless a turn has been stored since `synced`."""
    previous = point.conversation
    if previous is None or previous.id != synced.id or previous.head == point.parent_id:
        return
    await restore_head(account, previous, synced.head)
