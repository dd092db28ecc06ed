"""Runs a turn for a client that resends its whole history with each request.

The history only locates the new message. The prompt is built from the transcript.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from uuid import uuid5

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat
from memorist.core.errors import StorageError
from memorist.core.events import Event, Reply, Text
from memorist.core.loops import run_shielded
from memorist.core.types import Conversation
from memorist.memory.account import Account
from memorist.models.sampling import Sampling
from memorist.server.openai import history_sync
from memorist.server.openai.history_sync import ClientMessage, ConversationKey, InsertionPoint
from memorist.server.openai.unstored_replies import (
    TOMBSTONE_NOTICE,
    is_forget_question,
    is_unstored_reply,
)
from memorist.store.client_histories import fetch_empty_conversations, remove_whitespace
from memorist.store.locks import LockType, lock_conversation
from memorist.tools.client import ClientTools
from memorist.tools.confirmation import may_be_answer
from memorist.tools.forget_replies import EXPIRED_REPLY

MAX_MESSAGES = 20_000
_MAX_EMPTY_CONVERSATIONS = 8


@dataclass(frozen=True, slots=True)
class ClientTurn:
    agent: str
    history: Sequence[ClientMessage]
    message: ClientMessage
    instructions: str = ""
    sampling: Sampling = field(default_factory=Sampling)
    conversation_key: ConversationKey = field(default_factory=ConversationKey)
    tools: ClientTools = field(default_factory=ClientTools)
    is_stateless: bool = False


async def stream_turn(account: Account, turn: ClientTurn) -> AsyncGenerator[Event]:
    """Yield the events of `Chat.events`, on the conversation and branch that `turn` continues."""
    async with AsyncExitStack() as stack:
        while True:
            point = await locate_turn(account, turn)
            if chat := await _prepare_chat(account, turn, point, stack):
                break
            await stack.aclose()
        if isinstance(chat, str):
            yield Text(chat)
            yield Reply(chat)
            return
        attachments = await history_sync.remove_forgotten_documents(
            account, point, turn.message.attachments
        )
        async with aclosing(chat.events(turn.message.text, attachments)) as events:
            async for event in events:
                yield event


async def _prepare_chat(
    account: Account, turn: ClientTurn, point: InsertionPoint, stack: AsyncExitStack
) -> Chat | str | None:
    """Return the chat for `turn`, a notice to send instead, or None to retry after a race."""
    question = _get_answered_question(turn)
    if may_repeat_forgotten_message(turn, point):
        return TOMBSTONE_NOTICE
    if point.conversation:
        # The turn's own lock would not cover the branching before it.
        lock_key = uuid5(point.conversation.id, "resent")
        await stack.enter_async_context(lock_conversation(account.db, LockType.TURN, lock_key))
    elif question:
        return await _find_interrupted_chat(account, turn, [], question)
    synced = await history_sync.sync_transcript(
        account, turn.agent, point, turn.conversation_key.id
    )
    if synced is None:
        return None
    stack.push_async_callback(_restore_previous_branch, account, point, synced)
    if question:
        return await _find_interrupted_chat(account, turn, [synced], question)
    chat = _create_chat(account, turn, synced)
    if point.conversation and not any(map(is_forget_question, turn.history[-1:])):
        await chat.dismiss()  # A message on another branch answers no question.
    return chat


async def locate_turn(account: Account, turn: ClientTurn) -> InsertionPoint:
    return await history_sync.find_insertion_point(
        account, turn.agent, get_storable_history(turn), turn.message, turn.conversation_key
    )


def get_storable_history(turn: ClientTurn) -> list[ClientMessage]:
    """Return the history without unstored turns, which quote forgotten text, or retries."""
    storable: list[ClientMessage] = []
    for message in [*turn.history, turn.message]:
        previous = storable[-1] if storable else None
        if is_unstored_reply(message):
            if previous and previous.role == "user":
                storable.pop()
        elif not (previous and _is_repeat(message, previous)):
            storable.append(message)
    return storable[:-1]


def may_repeat_forgotten_message(turn: ClientTurn, point: InsertionPoint) -> bool:
    """Return whether `turn` resends a forgotten message. A message after a notice is new."""
    return point.is_on_tombstone and not any(map(is_unstored_reply, turn.history[-1:]))


def _is_repeat(message: ClientMessage, previous: ClientMessage) -> bool:
    return (message.role, message.normalized_text) == (previous.role, previous.normalized_text)


def _get_answered_question(turn: ClientTurn) -> ClientMessage | None:
    """Return the question about forgetting that the new message answers, if any."""
    if not turn.history or not may_be_answer(turn.message.text):
        return None
    last_message = turn.history[-1]
    return last_message if is_forget_question(last_message) else None


async def _find_interrupted_chat(
    account: Account,
    turn: ClientTurn,
    candidates: list[Conversation],
    shown_question: ClientMessage,
) -> Chat | str:
    """Return the chat whose pending question is `shown_question`, or the expiry notice."""
    async with account.db.connection() as conn:
        # If the request to forget was its first message, a conversation has nothing to match.
        empty_conversations = await fetch_empty_conversations(
            conn, account.user_id, turn.agent, _MAX_EMPTY_CONVERSATIONS
        )
    for conversation in [*candidates, *empty_conversations]:
        chat = _create_chat(account, turn, conversation)
        question = await chat.question()
        if question and shown_question.normalized_text.endswith(remove_whitespace(question)):
            return chat
    return EXPIRED_REPLY


def _create_chat(account: Account, turn: ClientTurn, conversation: Conversation) -> Chat:
    return Chat(
        conversation.session_id,
        account.user_id,
        Agent.named(turn.agent),
        instructions=turn.instructions,
        sampling=turn.sampling,
        client_tools=turn.tools,
        settings=account.settings,
        clock=account.clock,
    )


async def _restore_previous_branch(
    account: Account, point: InsertionPoint, synced: Conversation
) -> None:
    with suppress(StorageError):  # The next request finds its branch again.
        await run_shielded(history_sync.restore_branch(account, point, synced))
