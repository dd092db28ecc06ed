"""Stores a turn in the transcript exactly once."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import UUID

from memorist.core.attachments import Attachment
from memorist.core.errors import Conflict, StorageError
from memorist.core.events import INTERRUPTS_KEY
from memorist.core.types import Conversation, Message, NewMessage
from memorist.memory import transcript
from memorist.memory.recall.background_embedding import request_embedding
from memorist.nodes.attachments import parse_attachments
from memorist.nodes.context import TurnContext
from memorist.nodes.state import State
from memorist.nodes.window import Turn
from memorist.store import branches, conversations, handoffs, messages, upkeep
from memorist.store.database import Connection
from memorist.tools.runtime import get_turn_id

_RETRY_DELAYS = (0, 0.25, 0.5, 1, 2, 4, 8)


@dataclass(frozen=True, slots=True)
class FinishedTurn:
    """A turn to store, with the head and the forget version that its prompt was built on."""

    id: UUID
    exchange: tuple[str, str]
    details: dict[str, Any]
    head: int | None
    forget_version: int | None
    attachments: Sequence[Attachment] = ()

    @classmethod
    def from_state(cls, state: State, context: TurnContext, current: Turn) -> Self:
        return cls(
            get_turn_id(context.conversation.id, current.request),
            current.exchange,
            current.build_details(state["recalled"]) | {"agent": context.agent.name},
            state.get("head"),
            state.get("forgets"),
            parse_attachments(current.request),
        )


@dataclass(frozen=True, slots=True)
class StoredTurn:
    conversation: Conversation
    request: Message
    reply: Message
    is_contiguous: bool
    """Whether the turn directly follows `FinishedTurn.head`, and no message follows the turn."""


async def store_turn(context: TurnContext, turn: FinishedTurn) -> StoredTurn:
    """Commit `turn`, and start to embed it in the background."""
    stored = await _commit_turn(context, turn)
    await request_embedding(context.account)
    return stored


async def _commit_turn(context: TurnContext, turn: FinishedTurn) -> StoredTurn:
    """Retry across a Postgres restart. Only a retry shows whether a lost commit succeeded."""
    delays, may_be_committed = iter(_RETRY_DELAYS), False
    while True:
        try:
            async with context.account.db.transaction() as conn:
                stored = await _write_turn(conn, context, turn)
                may_be_committed = True
            return stored
        except StorageError as error:
            if (delay := next(delays, None)) is not None:
                await asyncio.sleep(delay)
            elif may_be_committed:
                raise StorageError(
                    f"{error} The turn may have been stored: look before you send it again."
                ) from error
            else:
                raise


async def _write_turn(conn: Connection, context: TurnContext, turn: FinishedTurn) -> StoredTurn:
    """Append `turn` unless it is already stored. Raise `Conflict` after a concurrent forget."""
    user_id = context.account.user_id
    forget_version, conversation = await conversations.fetch_with_forget_version(
        conn, user_id, context.conversation.id, lock=True
    )
    if conversation is None or forget_version != turn.forget_version:
        raise Conflict(
            "Something was forgotten while this reply was being written, so it was not stored. "
            "Send the message again."
        )
    if conversation.head != turn.head:
        if stored := await _find_stored_turn(conn, context, conversation, turn):
            await _record_turn(conn, context)
            return stored
        # An interrupted replay resumes as an ordinary run, and must still replace its turn.
        parent_id = await branches.fetch_turn_parent(conn, conversation, turn.id)
        conversation = await transcript.switch_branch(
            conn, conversation, turn.head if context.is_replay else parent_id
        )
        await _require_same_agent(conn, context, conversation, turn)
    request_text, reply_text = turn.exchange
    names = [attachment.name for attachment in turn.attachments]
    request_details = {"attachments": names} if names else None
    new_messages = [
        NewMessage("user", request_text, context.started_at, turn=turn.id, details=request_details),
        NewMessage(
            "assistant", reply_text, context.account.now(), turn=turn.id, details=turn.details
        ),
    ]
    request, reply = await transcript.append_messages(conn, user_id, [(conversation, new_messages)])
    await transcript.add_attachments(conn, user_id, request, turn.attachments)
    await _record_turn(conn, context)
    updated = replace(conversation, head=reply.id, length=reply.position)
    return StoredTurn(updated, request, reply, is_contiguous=conversation.head == turn.head)


async def _require_same_agent(
    conn: Connection, context: TurnContext, conversation: Conversation, turn: FinishedTurn
) -> None:
    """Raise if `turn` would undo a concurrent hand-off, as after a restart has dropped the lock."""
    if context.is_replay or turn.details.get("handoffs"):
        return
    name = await handoffs.fetch_last_agent(conn, conversation)
    if name in context.team and name != context.agent.name:
        raise Conflict(
            f"The conversation was handed to {name} while this reply was being written, so it was "
            "not stored. Send the message again."
        )


async def _record_turn(conn: Connection, context: TurnContext) -> None:
    upkeep_model = context.agent.summary_model or context.agent.model
    await upkeep.record_turn(
        conn, context.conversation.id, context.options, upkeep_model, context.model.context_tokens
    )


async def _find_stored_turn(
    conn: Connection, context: TurnContext, conversation: Conversation, turn: FinishedTurn
) -> StoredTurn | None:
    """Return `turn` if an earlier attempt stored it, and overwrite its reply if it was paused."""
    added_count = max(conversation.length - context.conversation.length, 1)
    latest = await messages.fetch_latest_messages(
        conn, conversation.user_id, conversation.id, added_count + 1
    )
    matches = [message for message in latest if message.turn == turn.id]
    if len(matches) != len(turn.exchange):
        return None
    request, reply = matches
    if INTERRUPTS_KEY in (reply.details or {}) and request.content == turn.exchange[0]:
        reply = replace(reply, content=turn.exchange[1], details=turn.details)
        await transcript.replace_reply(conn, conversation.user_id, reply)
        return StoredTurn(conversation, request, reply, is_contiguous=False)
    if (request.content, reply.content) != turn.exchange:
        return None
    return StoredTurn(conversation, request, reply, is_contiguous=added_count <= 2)
