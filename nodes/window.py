"""The window as whole turns, and its conversion to and from the transcript."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from memorist.core.attachments import Attachment
from memorist.core.errors import InvalidInput
from memorist.core.events import ToolUse
from memorist.core.tokens import MESSAGE_OVERHEAD, count_tokens
from memorist.core.types import Message, Usage
from memorist.models.chat import build_tool_call, get_usage
from memorist.nodes.attachments import count_attachment_tokens, get_blocks, replace_blocks, to_block
from memorist.tools.memory import search_memory

HANDOFF_KEY = "handoff"
"""In a tool result's metadata: the agent that the tool handed the conversation to."""


@dataclass(frozen=True, slots=True)
class Turn:
    """A user message with its tool calls, tool results and reply: the unit of pruning."""

    messages: list[AnyMessage]

    @property
    def request(self) -> AnyMessage:
        return self.messages[0]

    @property
    def position(self) -> int | None:
        """The request's position in the transcript, or None if the turn is not stored."""
        position: int | None = self.request.response_metadata.get("position")
        return position

    @property
    def token_count(self) -> int:
        cached_count: int | None = self.request.response_metadata.get("tokens")
        if cached_count and self.position:
            return cached_count
        return sum(map(_count_message_tokens, self.messages))

    @property
    def exchange(self) -> tuple[str, str]:
        """The texts of the request and the reply."""
        return self.request.text, self.messages[-1].text if len(self.messages) > 1 else ""

    @property
    def responses(self) -> list[AIMessage]:
        """One message for each model call."""
        return [message for message in self.messages if isinstance(message, AIMessage)]

    @property
    def round_results(self) -> list[AnyMessage]:
        """The results so far of the last response's calls."""
        return list(takewhile(lambda m: isinstance(m, ToolMessage), reversed(self.messages)))[::-1]

    @property
    def pending_calls(self) -> list[ToolCall]:
        """The last response's calls that have no result yet."""
        return self._match_results()[1]

    @property
    def tool_uses(self) -> list[ToolUse]:
        return self._match_results()[0]

    @property
    def handoffs(self) -> list[str]:
        """The agents that the turn was handed to, in order."""
        names = (message.response_metadata.get(HANDOFF_KEY) for message in self.messages[1:])
        return [name for name in names if name]

    @property
    def visible_steps(self) -> list[AnyMessage]:
        """The messages after the request that the active agent's model sees.

        An earlier agent's searches quote its other conversations. And a small model that sees the
        hand-off to itself only announces it, so hand-offs are shown once there are several.
        """
        steps, handoff_count = self.messages[1:], len(self.handoffs)
        if not handoff_count:
            return steps
        start = max(i for i, step in enumerate(steps) if HANDOFF_KEY in step.response_metadata)
        start = next((i for i in range(start, len(steps)) if steps[i].type == "ai"), len(steps))
        hidden_ids = {
            step.tool_call_id
            for step in steps[:start]
            if isinstance(step, ToolMessage)
            and (
                step.name == search_memory.name
                or (handoff_count == 1 and HANDOFF_KEY in step.response_metadata)
            )
        }
        return [*_remove_calls(steps[:start], hidden_ids), *steps[start:]]

    def _match_results(self) -> tuple[list[ToolUse], list[ToolCall]]:
        """Pair each result with the first open call of its id, which providers can repeat."""
        uses: list[ToolUse] = []
        calls: list[ToolCall] = []
        for message in self.messages:
            if isinstance(message, AIMessage):
                calls = list(message.tool_calls)
            elif isinstance(message, ToolMessage):
                for call in [call for call in calls if call["id"] == message.tool_call_id][:1]:
                    calls.remove(call)
                    failed = message.status == "error"
                    uses.append(ToolUse(call["name"], call["args"], message.text, failed))
        return uses, calls

    def build_details(self, recalled: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the `details` that the transcript stores with the reply."""
        responses = self.responses
        reasoning = [response.additional_kwargs.get("reasoning_content") for response in responses]
        details = {
            "usage": asdict(sum(map(get_usage, responses), Usage())),
            "reasoning": "\n\n".join(filter(None, reasoning)),
            "recalled": recalled,
            "handoffs": self.handoffs,
            "remarks": [response.text for response in responses[:-1] if response.text],
            "tool_calls": [asdict(_redact_search_result(use)) for use in self.tool_uses],
        }
        return {key: value for key, value in details.items() if value}

    def mark_stored(self, position: int, *, include_tool_calls: bool) -> "Turn":
        """Return a copy for the window, with `position` and its token count as metadata."""
        replies = self.messages[1:] if include_tool_calls else self.messages[-1:]
        metadata = {"position": position, "tokens": Turn([self.request, *replies]).token_count}
        return Turn([self.request.model_copy(update={"response_metadata": metadata}), *replies])


def split_window(messages: Sequence[AnyMessage]) -> tuple[list[Turn], Turn]:
    """Return the stored turns and the current turn, without failed or cancelled turns."""
    turns = group_turns(messages)
    unstored_turns = [turn for turn in turns if turn.position is None]
    if not unstored_turns:
        raise InvalidInput("A run needs a user message as its input.")
    return [turn for turn in turns if turn.position is not None], unstored_turns[-1]


def group_turns(messages: Sequence[AnyMessage]) -> list[Turn]:
    starts = [index for index, message in enumerate(messages) if message.type == "human"]
    return [Turn(list(messages[start:end])) for start, end in pairwise([*starts, len(messages)])]


def convert_transcript(
    transcript: Iterable[Message],
    *,
    include_tool_calls: bool,
    attachments: Mapping[int | None, Sequence[Attachment]] | None = None,
) -> list[Turn]:
    """Return stored messages as the window's turns. `attachments` are by message id."""
    messages: list[AnyMessage] = []
    for stored in transcript:
        message_id = f"message-{stored.id}"
        if stored.role == "user":
            text = f"{stored.name}: {stored.content}" if stored.name else stored.content
            metadata = {"position": stored.position}
            request = HumanMessage(text, id=message_id, response_metadata=metadata)
            blocks = list(map(to_block, (attachments or {}).get(stored.id, [])))
            messages.append(replace_blocks(request, blocks) if blocks else request)
            continue
        for use in (stored.details or {}).get("tool_calls", []) if include_tool_calls else []:
            call = build_tool_call(use["name"], use["arguments"])
            messages.append(AIMessage("", tool_calls=[call]))
            messages.append(ToolMessage(use["result"], name=use["name"], tool_call_id=call["id"]))
        messages.append(AIMessage(stored.content, id=message_id))
    return group_turns(messages)


def flatten_turns(turns: Iterable[Turn]) -> list[AnyMessage]:
    return [message for turn in turns for message in turn.messages]


def replace_messages(turns: Iterable[Turn]) -> list[AnyMessage | RemoveMessage]:
    """Return the `messages` update that leaves only `turns` in the state."""
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *flatten_turns(turns)]


def remove_turns(turns: Iterable[Turn]) -> list[RemoveMessage]:
    """Return the `messages` update that removes `turns` from the state."""
    return [RemoveMessage(id=str(message.id)) for message in flatten_turns(turns)]


def _remove_calls(steps: Sequence[AnyMessage], call_ids: set[str]) -> Iterator[AnyMessage]:
    """Yield `steps` without the calls in `call_ids` and their results."""
    for step in steps:
        if isinstance(step, AIMessage):
            if calls := [call for call in step.tool_calls if call["id"] not in call_ids]:
                yield step.model_copy(update={"tool_calls": calls})
        elif getattr(step, "tool_call_id", None) not in call_ids:
            yield step


def _redact_search_result(use: ToolUse) -> ToolUse:
    """Drop the text that `search_memory` returned, so that forgetting has no copy to find."""
    has_quotes = use.name == search_memory.name and not use.failed
    return replace(use, result="(What was found is not kept.)") if has_quotes else use


def _count_message_tokens(message: AnyMessage) -> int:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    text = message.content if isinstance(message.content, str) else message.text
    call_text = "".join(f"{call['name']}{call['args']}" for call in calls)
    attachment_tokens = count_attachment_tokens(blocks) if (blocks := get_blocks(message)) else 0
    return MESSAGE_OVERHEAD + count_tokens(text + call_text) + attachment_tokens
