"""A turn in a caller's graph, which owns the window: adds memory to its prompt, and stores it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.runtime import Runtime

from memorist.core.attachments import ATTACHMENT_ONLY_TEXT, Attachment, load_attachments
from memorist.core.errors import Conflict, InvalidInput
from memorist.core.limits import validate_text
from memorist.core.text import sanitize_json, sanitize_text
from memorist.core.types import Quote, parse_recall_references
from memorist.memory.recall.rendering import load_quotes
from memorist.models.chat import build_tool_call
from memorist.models.reasoning import ReasoningSplitter
from memorist.nodes.attachments import get_blocks, parse_attachments
from memorist.nodes.context import TurnContext
from memorist.nodes.prompt import Prompt
from memorist.nodes.retrieve_summary import recall_for_turn
from memorist.nodes.summarize import is_summary_due, summarize
from memorist.nodes.turn_storage import FinishedTurn, store_turn
from memorist.nodes.window import Turn, group_turns
from memorist.store.turns import fetch_turn_locations
from memorist.tools.forgetting import forget, skip_storing
from memorist.tools.runtime import get_turn_id

logger = logging.getLogger(__name__)


class PendingTurn(TypedDict, total=False):
    """What the caller's checkpoint holds until the turn is stored: never any recalled text."""

    request_ids: list[str | None]
    """The ids of the consecutive user messages that start the turn."""
    text: str
    """Their text, since a summarizing middleware may remove them before the turn ends."""
    default_session_id: str
    model: str | None
    started_at: str
    head: int | None
    forgets: int | None
    recalled: list[dict[str, Any]]
    asks_about_user: bool
    summary_due: bool


@dataclass(frozen=True, slots=True)
class PreparedPrompt:
    messages: list[AnyMessage]
    system_suffix: str
    pending: PendingTurn


def find_pending_turn(
    messages: Sequence[AnyMessage], previous: PendingTurn | None
) -> PendingTurn | None:
    """Return `previous` if its turn goes on, and otherwise the turn of the last user message."""
    requests: list[AnyMessage] = []
    for message in reversed(messages):
        if _is_request(message):
            requests.insert(0, message)
        elif requests:
            break
    text = "\n\n".join(request.text for request in requests).strip() or ATTACHMENT_ONLY_TEXT
    request_ids = [request.id for request in requests]
    if not requests or (previous and previous["request_ids"] == request_ids):
        return previous
    return PendingTurn(
        request_ids=request_ids, text=validate_text(text), default_session_id=str(messages[0].id)
    )


async def prepare_prompt(
    context: TurnContext, pending: PendingTurn, messages: Sequence[AnyMessage]
) -> PreparedPrompt:
    """Return `messages` with the recalled quotes, and without the turns that were forgotten."""
    conversation, current = context.conversation, Turn([_build_request(pending)])
    turns = [turn for turn in group_turns(messages) if turn.request.id != current.request.id]
    turn_ids = [get_turn_id(conversation.id, turn.request) for turn in [*turns, current]]
    async with context.account.db.connection() as conn:
        locations = await fetch_turn_locations(conn, conversation, turn_ids)
    window, hidden_ids = [], set[str | None]()
    for turn, turn_id in zip(turns, turn_ids, strict=False):
        location = locations.get(turn_id)
        if _is_unstored(turn) or (location and location.forgotten):
            hidden_ids |= {message.id for message in turn.messages}
        elif location:
            metadata = {"position": location.position}
            request_text, reply_text = turn.exchange
            window.append(
                Turn(
                    [HumanMessage(request_text, response_metadata=metadata), AIMessage(reply_text)]
                )
            )

    if "recalled" in pending:
        quotes = await load_quotes(context.account, parse_recall_references(pending))
    else:
        # A replayed turn replaces its stored copy, which must not be recalled.
        if stored := locations.get(turn_ids[-1]):
            conversation = replace(conversation, head=stored.parent, length=stored.position - 1)
        result = await recall_for_turn(context, conversation, window, current)
        quotes = result.quotes
        pending = pending | PendingTurn(
            started_at=context.started_at.isoformat(),
            head=conversation.head,
            forgets=context.forget_version,
            recalled=[asdict(quote.source) for quote in quotes],
            asks_about_user=result.asks_about_user,
            summary_due=bool(window) and is_summary_due(context, window, conversation.watermark),
        )
    is_complete = bool(window) and window[0].position == 1
    return PreparedPrompt(
        [
            _add_quotes(context, message, window, quotes, pending)
            if message.id == current.request.id
            else message
            for message in messages
            if message.id is None or message.id not in hidden_ids
        ],
        context.format_system_prompt("" if is_complete else conversation.summary),
        pending,
    )


async def finish_turn(
    context: TurnContext, pending: PendingTurn, messages: Sequence[AnyMessage]
) -> None:
    """Store the turn that ends `messages`, unless a tool excluded it, and request its upkeep."""
    requests = [message for message in messages if message.id in pending["request_ids"]]
    later_messages = messages[messages.index(requests[-1]) + 1 :] if requests else messages[-1:]
    current = Turn([_build_request(pending), *map(_make_storable, later_messages)])
    if _is_unstored(current):
        return
    turn = FinishedTurn(
        get_turn_id(context.conversation.id, current.request),
        (pending["text"], _remove_reasoning(current.exchange[1]) or "(No reply.)"),
        sanitize_json(current.build_details(pending["recalled"])),
        pending["head"],
        pending["forgets"],
        _parse_supported_attachments(requests),
    )
    context = replace(context, started_at=datetime.fromisoformat(pending["started_at"]))
    try:
        await store_turn(context, turn)
    except Conflict:
        # Raising would make the caller repeat a turn whose tools have already run.
        logger.warning("A turn was not stored, because something was forgotten while it ran.")
        return
    if pending["summary_due"]:
        await summarize({"messages": []}, Runtime(context=context))


def _is_request(message: AnyMessage) -> bool:
    """Return whether the user wrote `message`. LangChain's middleware marks its own summaries."""
    return isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs


def _build_request(pending: PendingTurn) -> HumanMessage:
    return HumanMessage(pending["text"], id=pending["request_ids"][-1])


def _is_unstored(turn: Turn) -> bool:
    tool_names = forget.name, skip_storing.name
    return any(use.name in tool_names and not use.failed for use in turn.tool_uses)


def _add_quotes(
    context: TurnContext,
    request: AnyMessage,
    window: Sequence[Turn],
    quotes: Sequence[Quote],
    pending: PendingTurn,
) -> AnyMessage:
    """Return a copy of `request` in the layout of `Chat`'s prompt, with its other blocks."""
    turn = Turn([HumanMessage(request.text)])
    today, asks_about_user = context.account.now().date(), pending.get("asks_about_user", False)
    prompt = Prompt("", window, turn, quotes, today, asks_about_user=asks_about_user)
    text = prompt.to_messages()[-1].text
    blocks = get_blocks(request)
    return request.model_copy(
        update={"content": [*blocks, {"type": "text", "text": text}] if blocks else text}
    )


def _make_storable(message: AnyMessage) -> AnyMessage:
    if not isinstance(message, AIMessage):
        return message
    calls = [
        build_tool_call(call["name"], call["args"]) | {"id": call["id"]}
        for call in message.tool_calls
    ]
    return message.model_copy(update={"tool_calls": calls})


def _remove_reasoning(text: str) -> str:
    splitter = ReasoningSplitter(buffer_text=True)
    splitter.feed_text(sanitize_text(text))
    splitter.flush_buffer()
    return splitter.text


def _parse_supported_attachments(requests: Sequence[AnyMessage]) -> list[Attachment]:
    """Skip what Memorist can't store, such as a PDF or a link: the caller's model has read it."""
    attachments: list[Attachment] = []
    for block in (block for request in requests for block in get_blocks(request)):
        with suppress(InvalidInput):
            attachments = load_attachments(attachments + parse_attachments(HumanMessage([block])))
    return attachments
