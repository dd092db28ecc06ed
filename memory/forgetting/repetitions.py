"""Finds replies that could see removed text, and repeat terms that the user used nowhere else."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from memorist.core.facts import Statement
from memorist.core.types import Message
from memorist.memory.forgetting.matches import Matches, create_message_item, get_full_text
from memorist.memory.forgetting.plan import Reason
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.memory.words import SENTENCE_END, fold_text

_ROOT_CHARS = 3
_MAX_PREFILTER_TERMS = 50


def extract_signature(text: str) -> set[str]:
    """Return the terms and their adjacent pairs: common terms may form a rare pair."""
    terms = extract_terms(split_words(text))
    return {*terms, *map(" ".join, pairwise(terms))}


def extract_key_terms(text: str) -> set[str]:
    """Return the part of the signature that is likely to reveal `text`.

    That is each pair, each term with a digit, each name, and the last term of each sentence.
    """
    key_terms = {term for term in extract_signature(text) if not term.isalpha()}
    for sentence in SENTENCE_END.split(text):
        names = " ".join(word for word in sentence.split()[1:] if word[0].isupper())
        key_terms.update(
            extract_terms(split_words(names)), extract_terms(split_words(sentence))[-1:]
        )
    return key_terms


def add_repetitions(
    matches: Matches,
    messages: Sequence[Message],
    statements: Sequence[Statement],
    terms: set[str],
    key_terms: set[str],
) -> None:
    """Add the replies that repeat `terms`: as certain if they repeat one of `key_terms`."""
    removed = [message for message in messages if matches.has_message(message.id)]
    deleted = [
        s for s in statements if matches.has_fact(s.fact_id) or matches.has_message(s.message_id)
    ]
    # Any reply may have read these in the profile, for which no reference is stored.
    profile_terms = terms & {term for s in deleted for term in extract_signature(s.value)}
    references = {("fact", str(statement.fact_id)) for statement in deleted}
    references.update(reference for message in removed for reference in _get_references(message))
    first_id = min((message.id for message in removed), default=0)
    replies: list[Message] = []
    others: list[Message] = []
    for message in messages:
        if not matches.has_message(message.id):
            is_later_reply = message.role == "assistant" and message.id > first_id
            (replies if is_later_reply else others).append(message)

    candidates = [reply for reply in replies if profile_terms or _could_read(reply, references)]
    shared_terms = {term for _, shared in _iter_shared_terms(candidates, terms) for term in shared}
    # Terms that also occur independently of the target reveal nothing.
    shared_terms -= {term for _, each in _iter_shared_terms(others, shared_terms) for term in each}
    for reply, leaked_terms in _iter_shared_terms(replies, shared_terms):
        if leaked_terms & profile_terms or _could_read(reply, references):
            is_certain = not leaked_terms.isdisjoint(key_terms)
            reason = Reason.REPETITION if is_certain else Reason.POSSIBLE_REPETITION
            matches.add_item(create_message_item(reply, reason), is_certain=is_certain)
            references |= _get_references(reply) if is_certain else set()


def _iter_shared_terms(
    messages: Sequence[Message], terms: set[str]
) -> Iterable[tuple[Message, set[str]]]:
    roots = {term[:_ROOT_CHARS] for term in terms}
    for message in messages if terms else []:
        text = get_full_text(message)
        may_match = len(roots) > _MAX_PREFILTER_TERMS or any(map(fold_text(text).count, roots))
        if may_match and (shared_terms := terms & extract_signature(text)):
            yield message, shared_terms


def _could_read(reply: Message, references: set[tuple[str, str]]) -> bool:
    return (
        ("summary", str(reply.conversation_id)) in references
        or "tool_calls" in (reply.details or {})
        or any((item.kind, item.id) in references for item in reply.recalled)
    )


def _get_references(message: Message) -> set[tuple[str, str]]:
    return {("message", str(message.id)), ("summary", str(message.conversation_id))}
