"""Routes that list, read, change and search conversations."""

import asyncio
from dataclasses import replace
from datetime import date, datetime
from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from memorist.chat.chat import Chat
from memorist.core.errors import Conflict, InvalidInput, NotFound
from memorist.core.text import sanitize_text, to_single_line
from memorist.core.types import Conversation, ConversationListItem, Message, SearchHit, StoredRole
from memorist.memory import agents
from memorist.memory.account import Account
from memorist.memory.recall.search import search_messages as find
from memorist.server.auth import Caller, create_router
from memorist.server.markdown import to_plain_text
from memorist.server.schemas import (
    Count,
    Html,
    Id,
    Name,
    PageSize,
    RequestBody,
    ResponseMetadata,
    build_metadata_fields,
    load_recalled_items,
    render_reply,
    resolve_session_id,
)
from memorist.store import branches, conversations, messages
from memorist.store.database import Connection

router = create_router("conversations")

MAX_TITLE_CHARS = 200


class MessageResponse(ResponseMetadata):
    id: int
    conversation_id: UUID
    position: int
    role: StoredRole
    name: str | None
    content: str
    at: datetime
    attachments: list[str] = Field([], description="The names of a user message's attachments.")
    html: Html = None
    branches: list[int] = Field(
        [], description="In a conversation's page: this message and its alternatives, if any."
    )


class ConversationChanges(RequestBody):
    title: str | None = Field(
        None, max_length=MAX_TITLE_CHARS, description="An empty one lets upkeep write it again."
    )
    branch: Id | None = Field(None, description="A message, whose latest branch becomes live.")
    agent: Name | None = Field(None, description="Takes over from an agent that was removed.")


class ConversationResponse(BaseModel):
    id: UUID
    session_id: str
    agent: str
    title: str = Field(description="Empty until upkeep or you set it.")
    summary: str


class ConversationPage(ConversationResponse):
    """A conversation, with some of its messages in order."""

    opening: str = Field(description="The start of its first message.")
    messages: list[MessageResponse]
    earlier: bool = Field(description="There are messages before these.")
    later: bool = Field(description="There are messages after these.")


@router.get("/conversations")
async def list_conversations(
    caller: Caller,
    agent: Name | None = None,
    limit: PageSize = 50,
    offset: Count = 0,
    q: Annotated[str, Query(description="Text in the title or the opening.")] = "",
) -> list[ConversationListItem]:
    """The most recent first. A page shorter than `limit` is the last."""
    async with caller.account.db.connection() as conn:
        return await conversations.list_conversations(
            conn,
            caller.account.user_id,
            agent=agent,
            limit=limit,
            offset=offset,
            text=sanitize_text(q),
        )


@router.get("/conversations/{conversation_id}")
async def read_conversation(
    conversation_id: UUID,
    caller: Caller,
    limit: PageSize = 50,
    before: Annotated[Count | None, Query(description="A message's position.")] = None,
    after: Annotated[Count | None, Query(description="A message's position.")] = None,
    around: Annotated[Id | None, Query(description="A message's id.")] = None,
    html: Annotated[bool, Query(description="Also render the replies' Markdown.")] = False,
) -> ConversationPage:
    """Return its last messages, or those before, after or around one."""
    if [before, after, around].count(None) < 2:
        raise InvalidInput("Give only one of before, after and around.")
    user_id = caller.account.user_id
    async with caller.account.db.connection() as conn:
        conversation = await conversations.require_conversation(conn, user_id, conversation_id)
        # The page has `earlier_count` messages before `split_position`, and the rest from there on.
        if around is not None:
            split_position, earlier_count = (
                (await _require_message(conn, user_id, around, conversation.id)).position,
                limit // 2,
            )
        elif after is not None:
            split_position, earlier_count = after + 1, 0
        else:
            split_position, earlier_count = (
                conversation.length + 1 if before is None else before,
                limit,
            )
        later_count = limit - earlier_count
        earlier = await messages.fetch_latest_messages(
            conn, user_id, conversation.id, earlier_count + 1, before=split_position
        )
        later = await messages.fetch_messages(
            conn, user_id, conversation.id, after=split_position - 1, limit=later_count + 1
        )
        has_earlier = len(earlier) > earlier_count
        page = earlier[has_earlier:] + later[:later_count]
        siblings = await branches.fetch_siblings(conn, conversation, [item.id for item in page])
        opening = await conversations.fetch_opening(conn, conversation)
    responses = await _build_message_responses(caller.account, page)
    for response in responses:
        response.branches = siblings.get(response.id, [])
    if html:
        await asyncio.to_thread(_render_replies, responses)
    return ConversationPage(
        **dict(ConversationResponse.model_validate(conversation, from_attributes=True)),
        opening=opening,
        messages=responses,
        earlier=has_earlier,
        later=len(later) > later_count,
    )


@router.patch("/conversations/{conversation_id}")
async def update_conversation(
    conversation_id: UUID, changes: ConversationChanges, caller: Caller
) -> ConversationResponse:
    """Rename it, switch its branch, or give it another agent. Other fields stay as they are."""
    account, user_id = caller.account, caller.account.user_id
    async with account.db.connection() as conn:
        conversation = await conversations.require_conversation(conn, user_id, conversation_id)
    if changes.agent not in (None, conversation.agent):
        await _replace_removed_agent(account, conversation, str(changes.agent))
    if changes.branch is not None:
        async with account.db.connection() as conn:
            head = await branches.fetch_latest_leaf(conn, conversation, changes.branch)
        await Chat(conversation.session_id, user_id, settings=account.settings).rewind(head)
    async with account.db.connection() as conn:
        if changes.title is not None:
            title = to_single_line(sanitize_text(changes.title))
            await conversations.set_custom_title(conn, conversation, title)
        conversation = await conversations.require_conversation(conn, user_id, conversation_id)
    return ConversationResponse.model_validate(conversation, from_attributes=True)


@router.get("/messages/{message_id}")
async def read_message(message_id: Id, caller: Caller) -> MessageResponse:
    async with caller.account.db.connection() as conn:
        message = await _require_message(conn, caller.account.user_id, message_id)
    return (await _build_message_responses(caller.account, [message]))[0]


@router.get("/search")
async def search(
    q: str,
    caller: Caller,
    response: Response,
    limit: PageSize = 10,
    agent: Name | None = None,
    conversation_id: UUID | None = None,
    since: date | None = None,
    until: date | None = None,
    plain: Annotated[bool, Query(description="Remove the Markdown from replies.")] = False,
    related: Annotated[bool, Query(description="Leave out hits unrelated to `q`.")] = False,
) -> list[SearchHit]:
    """The messages and entered facts that best answer `q`, best first. Both dates are included.

    The header `Memorist-Search: keyword` means that the embedder was unavailable.
    """
    account, session_id = caller.account, await resolve_session_id(caller.account, conversation_id)
    hits = await find(
        account,
        q,
        limit=limit,
        agent=agent,
        conversation=session_id,
        since=since,
        until=until,
        drop_unrelated=related,
        on_warning=lambda _: response.headers.update({"Memorist-Search": "keyword"}),
    )
    return await asyncio.to_thread(_remove_markdown, hits) if plain else hits


async def _replace_removed_agent(account: Account, conversation: Conversation, name: str) -> None:
    await agents.get_agent(account.db, name)
    if any(agent.name == conversation.agent for agent in await agents.list_agents(account.db)):
        raise Conflict(f"The conversation's agent, {conversation.agent}, still exists. Use it.")
    async with account.db.connection() as conn:
        await conversations.set_agent(conn, conversation, name)


def _remove_markdown(hits: list[SearchHit]) -> list[SearchHit]:
    return [
        replace(hit, text=to_plain_text(hit.text)) if hit.role == "assistant" else hit
        for hit in hits
    ]


async def _require_message(
    conn: Connection, user_id: str, message_id: int, conversation_id: UUID | None = None
) -> Message:
    for message in await messages.fetch_by_ids(conn, user_id, [message_id]):
        if conversation_id in (None, message.conversation_id):
            return message
    raise NotFound(f"There is no message {message_id}. It may have been forgotten.")


def _render_replies(responses: list[MessageResponse]) -> None:
    for message in responses:
        if message.role == "assistant":
            message.html, message.recalled = render_reply(message.content, message.recalled)


async def _build_message_responses(
    account: Account, stored_messages: list[Message]
) -> list[MessageResponse]:
    recalled_items = await load_recalled_items(
        account, (item for message in stored_messages for item in message.recalled)
    )
    field_names = (
        MessageResponse.model_fields.keys()
        - ResponseMetadata.model_fields.keys()
        - {"html", "branches", "attachments"}
    )
    return [
        MessageResponse(
            **{name: getattr(message, name) for name in field_names},
            **build_metadata_fields(message.details, recalled_items),
        )
        for message in stored_messages
    ]
