"""Extracts statements from the user's messages: asks for the kind, the facts, then each claim."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memorist.core.errors import Conflict
from memorist.core.facts import Statement
from memorist.core.options import Options
from memorist.core.text import to_single_line
from memorist.core.tokens import count_tokens, truncate_to_tokens
from memorist.core.types import Message
from memorist.memory.account import Account
from memorist.memory.facts.candidates import build_statement
from memorist.memory.facts.judge import MAX_MESSAGE_TOKENS, FactJudge
from memorist.memory.facts.model_check import open_judge
from memorist.memory.facts.profile_extraction import add_profile_fields
from memorist.memory.facts.prompts import format_message
from memorist.memory.facts.quotes import find_quote
from memorist.memory.recall.passages import has_question_mark
from memorist.memory.recall.tokenizer import split_words
from memorist.models.chat import ChatModel
from memorist.store import facts, messages, users

MAX_CHUNKS = 8
MAX_BARE_ANSWER_CHARS = 60
CONTEXT_CHARS = 100

_CLOSING_QUESTION = re.compile(r"[^.!?。！？\n]+[?？؟](?=\W*$)")


async def extract_statements(
    account: Account,
    batch: Sequence[Message],
    model: ChatModel,
    options: Options,
    forget_version: int | None,
) -> list[Statement]:
    """Return the statements in the user's messages of `batch` that were not examined before.

    Raise Conflict if `forget_version` changes, so that forgotten text is not sent to the model.
    """
    sources = await _select_sources(account, batch)
    if not sources:
        return []
    judge = await open_judge(account.db, model)
    statements: list[Statement] = []
    fiction_context = ""
    for message, question in sources:
        await _require_forget_version(account, forget_version)
        context = fiction_context or (question and f"asked: {question}")
        excerpt = _shorten_text(message.content)
        kind = await judge.classify_message(format_message(excerpt, context))
        # A role play goes on in later messages, which show no sign of it themselves.
        opening = fiction_context or f"earlier: {to_single_line(message.content, CONTEXT_CHARS)}"
        fiction_context = opening if kind == "fiction" else ""
        if kind != "personal":
            continue
        for chunk in _split_text(message.content):
            prompt = format_message(chunk, question and f"asked: {question}")
            if chunk == excerpt or await judge.classify_message(prompt) == "personal":
                statements += await _extract_from_chunk(account, judge, message, chunk, prompt)
    await _require_forget_version(account, forget_version)
    return await add_profile_fields(account, judge, options, statements)


async def _require_forget_version(account: Account, expected: int | None) -> None:
    async with account.db.connection() as conn:
        if await users.fetch_forget_version(conn, account.user_id) != expected:
            raise Conflict("Something was forgotten while facts were being extracted. Try again.")


async def _extract_from_chunk(
    account: Account, judge: FactJudge, message: Message, chunk: str, prompt: str
) -> list[Statement]:
    day = message.at.astimezone(account.zone).date()
    source = Statement(
        "extracted",
        message.at,
        day,
        text="",
        quote=chunk,
        topic="",
        value="",
        message_id=message.id,
        review="verified" if judge.is_reliable else "unverified",
        is_compared=not judge.is_reliable,
    )
    statements = []
    for candidate in await judge.extract_candidates(prompt, chunk):
        if not await judge.verify_candidate(prompt, candidate):
            continue
        quote = find_quote(chunk, candidate.value)
        may_be_guess = has_question_mark(quote) and not candidate.is_denial
        if may_be_guess and await judge.detect_guess(prompt, candidate):
            continue
        candidate = await judge.confirm_allergy(prompt, candidate)
        if statement := build_statement(await judge.mark_secret(prompt, candidate), source, day):
            statements.append(replace(statement, quote=quote))
    return statements


async def _select_sources(account: Account, batch: Sequence[Message]) -> list[tuple[Message, str]]:
    """Return the messages to examine, each with the question that it may answer, or ""."""
    user_id, first = account.user_id, batch[0]
    async with account.db.connection() as conn:
        examined_ids = await facts.fetch_examined_ids(conn, user_id, [m.id for m in batch])
        speakers = await messages.fetch_speakers(conn, user_id, first.conversation_id)
        names = await facts.fetch_statements_by(conn, user_id, "topic", ["name"])
        preceding = await messages.fetch_latest_messages(
            conn, user_id, first.conversation_id, 1, before=first.position
        )
    own_words = set(split_words(" ".join([user_id, *(s.value for s in names if not s.until)])))

    def is_own_message(message: Message) -> bool:
        is_own_name = len(speakers) < 2 or set(split_words(message.name or "")) <= own_words
        return message.role == "user" and is_own_name and bool(message.content.strip())

    return [
        (message, _find_question(previous, message))
        for previous, message in zip([*(preceding or [first]), *batch], batch, strict=False)
        if is_own_message(message) and message.id not in examined_ids
    ]


def _find_question(previous: Message, message: Message) -> str:
    """Return the question that ends the reply `previous`, if `message` may be a bare answer."""
    if previous.role != "assistant" or len(message.content) > MAX_BARE_ANSWER_CHARS:
        return ""
    match = _CLOSING_QUESTION.search(previous.content[-CONTEXT_CHARS:])
    return to_single_line(match[0]) if match else ""


def _shorten_text(text: str) -> str:
    """Return `text` or, if it is long, its opening and its end, where a request would be."""
    if count_tokens(text) <= MAX_MESSAGE_TOKENS:
        return text.strip()
    part_tokens = MAX_MESSAGE_TOKENS // 3
    end = truncate_to_tokens(text[::-1], part_tokens)[::-1]
    return f"{truncate_to_tokens(text, part_tokens)} … {end}"


def _split_text(text: str) -> Iterator[str]:
    """Yield `text` in up to `MAX_CHUNKS` chunks. The last one is always the end of the text."""
    for _ in range(MAX_CHUNKS - 1):
        chunk = truncate_to_tokens(text, MAX_MESSAGE_TOKENS)
        yield chunk.strip()
        text = text[len(chunk) :].strip()
        if not text:
            return
    yield truncate_to_tokens(text[::-1], MAX_MESSAGE_TOKENS)[::-1]
