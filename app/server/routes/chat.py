"""Routes that run one turn, with a complete or a streamed response."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import cached_property
from typing import Any, Self
from uuid import UUID

from fastapi import Request
from langgraph.types import Command
from pydantic import Field, model_validator

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat
from memorist.chat.revisions import replace_turn
from memorist.core.attachments import Attachment, load_attachments
from memorist.core.errors import Conflict, InvalidInput, NotFound, StorageError
from memorist.core.events import Event, Recall, Reply, get_event_name
from memorist.core.limits import validate_text
from memorist.core.text import sanitize_json
from memorist.core.types import parse_recall_references
from memorist.memory import agents
from memorist.memory.account import Account
from memorist.server.attachments import AttachmentBody
from memorist.server.auth import Caller, RequestContext, create_router
from memorist.server.incognito import ChatSession
from memorist.server.markdown import StreamRenderer
from memorist.server.schemas import (
    Html,
    Id,
    RecalledItems,
    RequestBody,
    ResponseMetadata,
    build_metadata_fields,
    load_recalled_items,
    render_reply,
)
from memorist.server.streams import (
    EventStream,
    collect_reply,
    format_error_event,
    format_event,
    run_while_connected,
)
from memorist.store import conversations

router = create_router("chat")


class ChatRequest(RequestBody):
    message: str | None = None
    attachments: list[AttachmentBody] = Field(default=[], description="Data, not your words.")
    resume: Any = Field(
        default=None, description="In place of `message`: the answer to `interrupts`."
    )
    agent: str | None = Field(
        default=None, description="Default: the conversation's, or the default one."
    )
    conversation_id: UUID | None = Field(
        default=None, description="Without one, a conversation starts."
    )
    incognito: bool = Field(default=False, description="Store nothing. Send it with every turn.")
    html: bool = Field(default=False, description="Also render the reply's Markdown.")
    replaces: Id | None = Field(
        default=None,
        description="A message of yours in the conversation. The turn starts a branch there.",
    )

    @model_validator(mode="after")
    def _validate_input(self) -> Self:
        if (self.message is None) == (self.resume is None):
            raise ValueError("give either message or resume")
        if self.resume is not None and (not self.conversation_id or self.replaces is not None):
            raise ValueError("resume needs conversation_id, and no replaces")
        if self.resume is not None and self.attachments:
            raise ValueError("attachments need a message")
        return self

    @cached_property
    def decoded_attachments(self) -> list[Attachment]:
        return load_attachments(body.to_attachment() for body in self.attachments)


class StreamRequest(ChatRequest):
    turn_id: UUID | None = Field(
        None, description="A new id. With one, the turn survives a disconnect, and replies once."
    )


class ChatResponse(ResponseMetadata):
    response: str
    conversation_id: UUID
    message_id: int | None = Field(description="Null if the reply was not stored.")
    asks: bool = Field(description="The response is a question: answer it with yes or no.")
    html: Html = None


@router.post("/chat")
async def chat(turn: ChatRequest, caller: Caller, request: Request) -> ChatResponse:
    """Send a message, and get the whole reply. Disconnecting cancels the turn."""
    conversation_id, chat = await _open_chat(caller, turn)
    reply = await run_while_connected(request.receive, collect_reply(_run_turn(chat, turn)))
    recalled_items: RecalledItems = {}
    with suppress(StorageError):  # The turn is stored, so an error would make the client resend it.
        references = parse_recall_references(reply.details)
        recalled_items = await load_recalled_items(caller.account, references)
    return await _build_response(conversation_id, reply, recalled_items, turn.html)


@router.post("/chat/stream", response_class=EventStream)
async def stream_chat(turn: StreamRequest, caller: Caller) -> EventStream:
    """The turn as server-sent events: `start`, then any of `recall`, `reasoning`, `text`, `html`,
    `retraction`, `tool`, `pruning` and `summarizing`, and last either `reply` or `error`."""
    conversation_id, chat = await _open_chat(caller, turn)
    events = _stream_turn(caller, conversation_id, chat, turn)
    if turn.turn_id:
        turns, user_id = caller.server.background_turns, caller.account.user_id
        start_event = await anext(events)
        events = turns.start_turn(user_id, turn.turn_id, events, start_event).follow_events()
    return EventStream(events)


@router.get("/turns/{turn_id}", response_class=EventStream)
async def follow_turn(turn_id: UUID, caller: Caller) -> EventStream:
    """The turn's events from `start` on. If it has already replied, the `error` has status 410."""
    turn = caller.server.background_turns.get_turn(caller.account.user_id, turn_id)
    return EventStream(turn.follow_events())


@router.delete("/turns/{turn_id}", status_code=204)
async def stop_turn(turn_id: UUID, caller: Caller) -> None:
    """Cancel the turn. It may have been stored just before, which its conversation shows."""
    task = caller.server.background_turns.get_turn(caller.account.user_id, turn_id).task
    if not task.cancelling():
        task.cancel()
    await asyncio.wait([task])


@router.get("/conversations/{conversation_id}/question")
async def read_question(conversation_id: UUID, caller: Caller) -> ChatResponse | None:
    """The response that awaits your answer in this conversation, or null."""
    session = await _create_session(
        caller.account, ChatRequest(message="", conversation_id=conversation_id)
    )
    if (question := await session.chat.question()) is None:
        return None
    return await _build_response(conversation_id, Reply(question, asks=True), {}, html=True)


@router.delete("/incognito/{conversation_id}", status_code=204)
async def end_incognito_chat(conversation_id: UUID, caller: Caller) -> None:
    """Drop an incognito chat now, without waiting for it to expire."""
    if not caller.server.incognito_chats.delete_session(caller.account.user_id, conversation_id):
        raise NotFound(f"There is no incognito chat {conversation_id}. It may have expired.")


async def _open_chat(caller: RequestContext, turn: ChatRequest) -> tuple[UUID, Chat]:
    """Validate `turn` before any response starts, and return its conversation's id and chat."""
    incognito_chats, conversation_id = caller.server.incognito_chats, turn.conversation_id
    text = json.dumps(turn.resume) if turn.message is None else turn.message
    if not turn.decoded_attachments:
        validate_text(text)
    if turn.replaces is not None and (turn.incognito or not conversation_id):
        raise InvalidInput("`replaces` needs the `conversation_id` of a stored conversation.")
    session = (
        incognito_chats.get_session(caller.account.user_id, conversation_id)
        if conversation_id and turn.incognito
        else None
    )
    session = session or await _create_session(caller.account, turn)
    if turn.agent not in (None, session.agent) and not await _has_replied(session, turn.agent):
        raise Conflict(
            f"The conversation belongs to the agent {session.agent}. "
            "Use that agent, or start another conversation."
        )
    conversation_id = conversation_id or UUID(
        session.chat.session_id
    )  # A new conversation is named after its id.
    if turn.incognito:
        incognito_chats.record_turn(conversation_id, session, text)
    return conversation_id, session.chat


async def _has_replied(session: ChatSession, agent: str | None) -> bool:
    """Return whether the last reply is `agent`'s, which a client may send back after a hand-off."""
    return any((m.details or {}).get("agent") == agent for m in await session.chat.history(1))


async def _create_session(account: Account, turn: ChatRequest) -> ChatSession:
    session_id, agent_name = None, agents.get_default_agent_name()
    if turn.conversation_id:
        async with account.db.connection() as conn:
            conversation = await conversations.require_conversation(
                conn, account.user_id, turn.conversation_id
            )
        session_id, agent_name = conversation.session_id, conversation.agent
    elif turn.agent is not None:
        agent_name = (await agents.get_agent(account.db, turn.agent)).name
    agent, settings = Agent.named(agent_name), account.settings
    chat = Chat(session_id, account.user_id, agent, incognito=turn.incognito, settings=settings)
    return ChatSession(chat, agent_name)


def _run_turn(chat: Chat, turn: ChatRequest) -> AsyncGenerator[Event]:
    if turn.message is None:
        return chat.events(Command(resume=sanitize_json(turn.resume)))
    if turn.replaces is None:
        return chat.events(turn.message, turn.decoded_attachments)
    return replace_turn(chat, turn.replaces, turn.message, turn.decoded_attachments)


async def _stream_turn(
    caller: RequestContext, conversation_id: UUID, chat: Chat, turn: ChatRequest
) -> AsyncGenerator[bytes]:
    yield format_event("start", {"conversation_id": conversation_id})
    recalled_items: RecalledItems = {}
    renderer = StreamRenderer()
    try:
        async with aclosing(_run_turn(chat, turn)) as events:
            async for event in events:
                if isinstance(event, Recall):
                    recalled_items = await load_recalled_items(caller.account, event.recalled)
                    yield format_event("recall", {"recalled": list(recalled_items.values())})
                elif isinstance(event, Reply):
                    yield format_event(
                        "reply",
                        await _build_response(conversation_id, event, recalled_items, turn.html),
                    )
                else:
                    yield format_event(get_event_name(event), event)
                if turn.html and (html := await renderer.process_event(event)):
                    yield format_event("html", {"html": html})
    except Exception as error:  # noqa: BLE001 - the status has been sent, so this is an event
        yield format_error_event(error)


async def _build_response(
    conversation_id: UUID, reply: Reply, recalled_items: RecalledItems, html: bool
) -> ChatResponse:
    response = ChatResponse(
        response=reply.text,
        conversation_id=conversation_id,
        message_id=reply.id,
        asks=reply.asks,
        **build_metadata_fields(reply.details, recalled_items),
    )
    if html:
        response.html, response.recalled = await asyncio.to_thread(
            render_reply, reply.text, response.recalled
        )
    return response
