"""One model call that recalls and stores nothing, for a client's titles, tags and follow-ups."""

import re
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import asdict, replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from memorist.chat.streaming import stream_function_events
from memorist.core.attachments import Attachment, load_attachments
from memorist.core.events import TRUNCATED_KEY, Event, Reply, Text
from memorist.memory import agents
from memorist.memory.account import Account
from memorist.models.chat import ChatModel, get_usage, is_truncated
from memorist.models.loading import load_model
from memorist.nodes.attachment_budget import require_vision
from memorist.nodes.attachments import build_prompt_message, format_attachments, to_block
from memorist.nodes.generation import call_with_tools
from memorist.server.openai.history_sync import ClientMessage
from memorist.server.openai.turns import (
    MAX_MESSAGES,
    ClientTurn,
    get_storable_history,
    locate_turn,
    may_repeat_forgotten_message,
)
from memorist.server.openai.unstored_replies import TOMBSTONE_NOTICE
from memorist.server.openai.wrapped_documents import unwrap_documents
from memorist.tools.client import CLIENT_CALLS_KEY, get_client_calls

# Open WebUI quotes the last messages within its request for follow-ups, after every reply.
_OPENING_TAG, _CLOSING_TAG = "<chat_history>\n", "\n</chat_history>"
_SPEAKER = re.compile(r"^(USER|ASSISTANT): ", re.MULTILINE)


def stream_stateless_completion(account: Account, turn: ClientTurn) -> AsyncGenerator[Event]:
    """Yield the model's deltas and then its `Reply`. Forgotten messages never reach the model."""
    return stream_function_events(lambda emit: _generate_reply(account, turn, emit))


async def _generate_reply(
    account: Account, turn: ClientTurn, emit: Callable[[Event], None]
) -> Reply:
    agent = await agents.get_agent(account.db, turn.agent)
    point = await locate_turn(account, turn)
    if may_repeat_forgotten_message(turn, point):
        emit(Text(TOMBSTONE_NOTICE))
        return Reply(TOMBSTONE_NOTICE)
    text = await _redact_quoted_history(account, turn)
    system = [SystemMessage(turn.instructions)] if turn.instructions else []
    # Use the agent's context size, because a different one makes Ollama reload the model.
    base_model = await load_model(account.settings, agent.model, agent.max_context_tokens)
    model = base_model.with_sampling(turn.sampling)
    prompt: list[BaseMessage] = [
        _build_request(message.text, message.attachments, model)
        if message.role == "user"
        else AIMessage(message.text)
        for message in get_storable_history(turn)
        if message not in point.withheld
    ]
    toolset = turn.tools.build_toolset((), model.context_tokens)
    messages = [*system, *prompt, _build_request(text, turn.message.attachments, model)]
    for index, round_ in enumerate(turn.tools.rounds):
        messages += toolset.to_messages(round_, str(index))
    response = toolset.extract_calls(await call_with_tools(model, messages, [], toolset, emit))
    details = {
        "usage": asdict(get_usage(response)),
        "reasoning": response.additional_kwargs.get("reasoning_content", ""),
        TRUNCATED_KEY: is_truncated(response),
        CLIENT_CALLS_KEY: get_client_calls(response),
    }
    return Reply(response.text, details=details)


def _build_request(text: str, attachments: Sequence[Attachment], model: ChatModel) -> HumanMessage:
    blocks = [to_block(attachment) for attachment in load_attachments(attachments)]
    require_vision(blocks, model)
    text = f"{format_attachments(blocks)}\n\n{text}" if blocks else text
    return build_prompt_message(text, blocks, has_vision=model.has_vision)


async def _redact_quoted_history(account: Account, turn: ClientTurn) -> str:
    """Return the new message's text, without forgotten messages in a history that it quotes."""
    before, _, rest = turn.message.text.partition(_OPENING_TAG)
    quoted, closing_tag, after = rest.rpartition(_CLOSING_TAG)
    _, *parts = _SPEAKER.split(quoted, MAX_MESSAGES)
    history = [
        ClientMessage("user", unwrap_documents(text.strip()).text)
        if speaker == "USER"
        else ClientMessage("assistant", text.strip())
        for speaker, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    if not (closing_tag and history):
        return turn.message.text
    quoted_turn = replace(turn, history=history)
    withheld = (await locate_turn(account, quoted_turn)).withheld
    allowed = [message for message in get_storable_history(quoted_turn) if message not in withheld]
    lines = "\n".join(f"{message.role.upper()}: {message.text}" for message in allowed)
    return f"{before}{_OPENING_TAG}{lines}{_CLOSING_TAG}{after}"
