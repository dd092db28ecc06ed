"""Updates a conversation's summary incrementally, in chunks that fit the model's context."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from langchain_core.messages import HumanMessage, SystemMessage

from memorist.core.text import to_single_line
from memorist.core.tokens import count_tokens, truncate_to_tokens
from memorist.core.types import Message
from memorist.memory.consolidation.completion import complete_with_retry
from memorist.models.chat import ChatModel

MAX_SUMMARY_TOKENS = 400
MAX_INPUT_TOKENS = 6000
"""Small models summarize longer input poorly, whatever their context size."""
MAX_GENERATED_TITLE_CHARS = 60
_FREQUENCY_PENALTY = 0.3
"""Without it, a small model at temperature 0 can repeat its sentences up to the token limit."""

_SYSTEM_PROMPT = "You summarize chats between a user and an assistant. You never continue the chat."
_INITIAL_PROMPT = """\
Chat:
{chat}

Summarize this chat in the third person, in at most {words} words. Begin with "The user". \
Keep the names, numbers, dates and decisions that the user gave. Add nothing."""
_UPDATE_PROMPT = """\
Summary so far:
{summary}

The chat goes on:
{chat}

Rewrite the summary to cover both, in the third person, in at most {words} words. Begin with \
"The user". Keep the names, numbers, dates and decisions in the summary so far. Add nothing."""
_TITLE_PROMPT = '\nEnd with one more line: "Title: " and the topic in two to five words.'
_TITLE_PATTERN = re.compile(r"(?:^[#*_ ]*|(?<=[.!?] )\**)Title[*_]*:(.*)$", re.MULTILINE)


class TitledSummary(NamedTuple):
    text: str
    title: str = ""
    """Empty if the model wrote none."""


def get_summary_budget(context_tokens: int) -> int:
    """Return the summary's token limit. It is small because every later prompt includes it."""
    return min(context_tokens // 10, MAX_SUMMARY_TOKENS)


def get_input_budget(context_tokens: int) -> int:
    """Return the transcript tokens that fit in one call beside the old summary and the output."""
    template_tokens = count_tokens(_SYSTEM_PROMPT + _UPDATE_PROMPT + _TITLE_PROMPT) + 20
    available_tokens = (
        context_tokens * 0.9 - template_tokens - 4 * get_summary_budget(context_tokens)
    )
    return min(int(available_tokens), MAX_INPUT_TOKENS)


def format_message(message: Message) -> str:
    return f"{message.name or message.role.capitalize()}: {message.content}\n"


async def update_summary(
    model: ChatModel, summary: str, messages: Sequence[Message]
) -> TitledSummary:
    """Return `summary`, rewritten by `model` to cover `messages` too, and a title for it."""
    limit, title = get_summary_budget(model.context_tokens), ""
    for chat in _split_transcript(messages, get_input_budget(model.context_tokens)):
        # A summary from a model with a larger context may be over this one's limit.
        previous = _truncate_to_sentences(summary, limit)
        words = min(limit // 2, max(30, (count_tokens(chat) + 2 * count_tokens(previous)) // 3))
        request = (_UPDATE_PROMPT if previous else _INITIAL_PROMPT).format(
            summary=previous, chat=chat.strip(), words=words
        )
        prompt = [SystemMessage(_SYSTEM_PROMPT), HumanMessage(request + _TITLE_PROMPT)]
        response = await complete_with_retry(
            model, prompt, _parse_response, 2 * limit, frequency_penalty=_FREQUENCY_PENALTY
        )
        summary, title = _truncate_to_sentences(response.text, limit), response.title or title
    return TitledSummary(summary, title)


def _parse_response(response: str) -> TitledSummary:
    """Split off the title line, which is optional. Raise ValueError if no summary remains."""
    match = _TITLE_PATTERN.search(response)
    title = match[1].strip(' *_"“”.\r') if match else ""
    if not (text := _TITLE_PATTERN.sub("", response).strip()):
        raise ValueError("The response has no summary.")
    return TitledSummary(text, to_single_line(title, MAX_GENERATED_TITLE_CHARS))


def _split_transcript(messages: Sequence[Message], max_tokens: int) -> Iterator[str]:
    """Yield the formatted `messages` as one chunk, or as several for one oversized message."""
    chat = "".join(map(format_message, messages))
    continuation_prefix = f"{messages[-1].name or messages[-1].role.capitalize()}, continuing: "
    if len(messages) > 1 or count_tokens(chat) <= max_tokens:
        yield chat
        return
    offset = 0
    while chat[offset:].strip():
        chunk = truncate_to_tokens(chat[offset : offset + 5 * max_tokens + 1], max_tokens - 10)
        yield continuation_prefix + chunk if offset else chunk
        offset += len(chunk)


def _truncate_to_sentences(text: str, max_tokens: int) -> str:
    """Return the whole sentences at the start of `text` that fit in `max_tokens`."""
    head = truncate_to_tokens(text, max_tokens)
    ends = [end.end() for end in re.finditer(r"[.!?](?=\s|$)|[。！？]", head)]
    return head if head == text or not ends else head[: ends[-1]]
