"""Splits a message into passages and sentences, and detects each passage's traits and terms."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from memorist.core.types import Message
from memorist.memory.dates.vocabulary import ANCHORS
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.store.passages import Passage

Span = tuple[int, int]

PASSAGE_CHARS = 600
MAX_PASSAGE_CHARS = 750
_SEPARATORS = ("\n\n", "\n", ". ", "。", " ")
_SHORT_QUESTION_WORDS = 14
_MIN_BLOB_CHARS = 1000
_BLOB_PREFIX_CHARS = 20

# Abbreviations are left out, since many are ordinary words.
_DATE_WORDS = frozenset(word for word in split_words(" ".join(ANCHORS)) if len(word) > 3)
# This English cue only adds a term: "I'm Noor" has no word of "What is my name?".
_SELF_INTRODUCTION = re.compile(r"\b(?:[Ii].?m|[Ii] am|[Cc]all me) [A-Z][a-z]")
# This English cue only boosts. It finds standing instructions, which the probe often misses.
_PREFERENCE = re.compile(
    r"(?:^|[.!] |\bplease )(?:always|never|remember|don.t(?= (?!worry)))\b|\bfrom now on\b"
    r"|\b(?:i|we)(?: \w+)? (?:prefer|hate|dislike|avoid|can.t (?:eat|have|stand)"
    r"|(?:don.t|never) (?:eat|drink|like))|\bi(?:.d| would) (?:rather|prefer)|\bmy prefer"
    r"|\bcall me\b"
    r"|\b(?:i.?m|i am|i have|we.re|we are|is)(?: \w+){0,2} (?:allerg|intolerant|veg[ae]|pescatarian"
    r"|diabetic|co?eliac|halal|kosher|pregnant)",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_QUESTION_MARKS = "?？؟"
_SINGLE_QUESTION = re.compile(rf"[^.!,:;\n。！，{_QUESTION_MARKS}]*[{_QUESTION_MARKS}]\s*")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？\n])\s*")
_ENCODED_RUN = r"[A-Za-z0-9+/=_-]{60,}+"
_ENCODED_DATA = re.compile(
    rf"(data:[\w/+.;=-]{{0,80}},)?{_ENCODED_RUN}(?:\r?\n{_ENCODED_RUN})*+", re.ASCII
)
_ASCII_WORD = re.compile(r"[!-~]{4,}")
# Letters mixed with digits, or four digits that are neither a year nor part of a date or amount.
_CREDENTIAL = re.compile(
    r"(?!\d+(?:st|nd|rd|th|[ap]m|s|-[a-z-]+)$)(?=.*\d)(?=.*[A-Za-z]).{5,}"
    r"|(?!(?:19|20)\d\d(?:-|$))\d(?:-?\d){3,}"
)


class Trait(IntEnum):
    """Bits of `Passage.traits`. Version 0.1.0 also set the other bits below 2048."""

    REPLY = 1
    """An assistant said it."""
    QUESTION = 2
    SHORT_QUESTION = 4
    """The whole passage is one short question, so it states nothing."""
    DATE_WORD = 32
    """It has a word for a day, month or calendar unit."""
    PREFERENCE = 64
    NAMED_SPEAKER = 256
    """Its speaker has a name, and so is taken for a person, whatever the role."""
    NUMBER = 512
    ATTACHMENT = 2048
    UNPUNCTUATED = 4096
    """It is short and ends in a letter, so it may be a question without its mark."""


def split_passages(message: Message) -> Iterator[Passage]:
    for part, (start, stop) in enumerate(split_spans(message.content)):
        text = message.content[start:stop]
        words = split_words(text)
        traits = _detect_traits(message, text, words)
        if message.role == "attachment":  # It is found by its name too.
            words = split_words(message.name or "") + words
        elif not traits & Trait.REPLY and _SELF_INTRODUCTION.search(text):
            words.append("name")
        yield Passage(message, part, start, stop, traits, Counter(extract_terms(words)))


def split_spans(text: str) -> Iterator[Span]:
    """Yield each passage's offsets. Passages cover all of `text` except its encoded data."""
    for start, end in find_prose_spans(text) or [(0, min(len(text), _BLOB_PREFIX_CHARS))]:
        while end - start > MAX_PASSAGE_CHARS:
            low, high = start + PASSAGE_CHARS // 2, start + PASSAGE_CHARS
            stops = (
                index + len(separator)
                for separator in _SEPARATORS
                if (index := text.rfind(separator, low, high)) >= 0
            )
            stop = next(stops, high)
            yield start, stop
            start = stop
        yield start, end


def find_prose_spans(text: str, min_blob_chars: int = _MIN_BLOB_CHARS) -> list[Span]:
    """Return the spans of `text` between its data URIs and base64 runs of `min_blob_chars`."""
    bounds = [0]
    for match in _ENCODED_DATA.finditer(text):
        if match[1] or len(match[0]) >= min_blob_chars:
            bounds += match.span()
    if len(bounds) == 1:
        return [(0, len(text))]
    spans = zip(bounds[::2], [*bounds[1::2], len(text)][: len(bounds)], strict=False)
    return [(start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]


def split_sentences(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Return the spans of the sentences and lines of `text[start:end]`."""
    end = len(text) if end is None else end
    separators = [match.span() for match in _SENTENCE_END.finditer(text, start, end)]
    starts, stops = [start, *(b for _, b in separators)], [*(a for a, _ in separators), end]
    return [(a, b) for a, b in zip(starts, stops, strict=True) if text[a:b].strip()]


def find_credential_words(text: str) -> list[str]:
    """Return the words of `text` that have the form of a password, code or key."""
    words = (word.strip(".,;:!?\"'()[]*`") for word in _ASCII_WORD.findall(text))
    return [word for word in words if "://" not in word and _CREDENTIAL.fullmatch(word)]


def has_question_mark(text: str) -> bool:
    return any(mark in text for mark in _QUESTION_MARKS)


def _detect_traits(message: Message, text: str, words: list[str]) -> int:
    if message.role == "attachment":
        return Trait.ATTACHMENT
    traits = Trait.QUESTION * has_question_mark(text)
    if message.role == "assistant" and not message.name:
        return traits | Trait.REPLY
    is_short = len(words) <= _SHORT_QUESTION_WORDS
    return (
        traits
        | Trait.SHORT_QUESTION * (is_short and bool(_SINGLE_QUESTION.fullmatch(text)))
        | Trait.UNPUNCTUATED * (is_short and text.rstrip()[-1:].isalpha())
        | Trait.NAMED_SPEAKER * bool(message.name)
        | Trait.DATE_WORD * (not _DATE_WORDS.isdisjoint(words))
        | Trait.PREFERENCE * bool(_PREFERENCE.search(text))
        | Trait.NUMBER * bool(_DIGIT.search(text))
    )
