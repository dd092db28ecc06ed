"""Splits a message into the texts to search for, and parses each into terms, speakers and dates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta

from memorist.memory.dates.periods import Period, find_periods
from memorist.memory.recall.intent import Intent
from memorist.memory.recall.passages import find_prose_spans, split_sentences, split_spans
from memorist.memory.recall.speakers import resolve_speakers
from memorist.memory.recall.tokenizer import STOP_WORDS, extract_terms, split_words

MAX_TERMS = 32
MAX_QUERY_CHARS = 800
_MIN_SPLIT_CHARS = 300
_MAX_BODY_PARTS = 4
_OPENING_WORDS = 7
_MAX_KEYWORDS = 3
_YEARS_BACK = 12
_INHERITED_TERM_WEIGHT = 0.6
# A gateway's metadata, such as "[Chat Ana 2026-06-01 10:00]", with or without the brackets.
_BRACKETED_HEADER = re.compile(r"\s*\[(?=[^\]\n]*\d)[^\]\n]{10,200}\]:?\s*(?=[^\s(])")
_PLAIN_HEADER = re.compile(r"[^\n]{10,200}?(?:[:|>)\]] |\n)\s*(?=\S)")


@dataclass(frozen=True, slots=True)
class Term:
    stem: str
    word: str
    weight: float


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    embedding_text: str
    """What is embedded: the query in the first person, as its answer would be."""
    terms: Sequence[Term]
    speakers: Sequence[str]
    """The speakers that the query names, in order."""
    intent: Intent = field(default_factory=Intent)
    periods: Sequence[tuple[datetime, datetime]] = ()

    @property
    def opening(self) -> str:
        """Its first words. They show what is asked, which the topic obscures in a long query."""
        words = self.embedding_text.split()
        is_long = len(words) > _OPENING_WORDS + 2
        return " ".join(words[:_OPENING_WORDS]) if is_long else self.embedding_text

    @property
    def is_keywords(self) -> bool:
        """Whether it is a few key words, and no sentence."""
        words = split_words(self.text)
        is_filtered = bool(self.speakers or self.periods)
        return len(words) <= _MAX_KEYWORDS and STOP_WORDS.isdisjoint(words) and not is_filtered


def parse_query(text: str, speakers: Sequence[str] = (), previous_text: str = "") -> Query:
    """Parse `text`, resolving names against `speakers`. It inherits `previous_text`'s subject."""
    text = _truncate_middle(text, MAX_QUERY_CHARS)
    named_speakers, search_text = resolve_speakers(text, speakers)
    inherited_speakers, inherited_text = resolve_speakers(
        _truncate_middle(previous_text, MAX_QUERY_CHARS // 4), speakers
    )
    terms = _build_terms(inherited_text, _INHERITED_TERM_WEIGHT) | _build_terms(search_text, 1)
    return Query(
        text,
        f"{inherited_text} {search_text}".strip() if terms else text,
        _limit_terms(list((terms or _build_terms(text, 1)).values())),
        named_speakers or inherited_speakers,
    )


def split_message(text: str) -> list[str]:
    """Return `text` without a bracketed header or encoded data, and then its parts if it is long.

    A request beside pasted text is its first or last sentence, and one vector would lose it.
    """
    if header := _BRACKETED_HEADER.match(text):
        text = text[header.end() :]
    text = " ".join(text[start:end] for start, end in find_prose_spans(text)) or text
    if len(text) < _MIN_SPLIT_CHARS or not (sentences := split_sentences(text)):
        return [text]
    spans = [sentences[0], sentences[-1]]
    if len(text) > MAX_QUERY_CHARS:
        body = list(split_spans(text))
        spans += body[:: -(-len(body) // _MAX_BODY_PARTS)]
    return list(dict.fromkeys([text, *(text[start:end] for start, end in spans)]))


def strip_shared_header(text: str, shared_terms: frozenset[str]) -> str:
    """Remove the longest leading label of `text` that has mostly `shared_terms`, if any."""
    stripped, offset = text, 0
    while (header := _PLAIN_HEADER.match(text, offset)) and offset < MAX_QUERY_CHARS:
        terms = [term for term in extract_terms(split_words(header[0])) if not term.isdigit()]
        if 2 * sum(term in shared_terms for term in terms) <= len(terms):
            break
        stripped, offset = text[header.end() :], header.end()
    return stripped


def add_periods(query: Query, now: datetime) -> Query:
    """Return `query` with the past periods that its text names."""
    names = set(split_words(" ".join(query.speakers)))
    periods = [
        period
        for period in find_periods(query.text, now.date())
        if period.first <= now.date()
        and period.first.year > _YEARS_BACK
        and not names.issuperset(split_words(query.text[period.start : period.end]))
    ]
    return replace(query, periods=[span for p in periods for span in _expand_period(p, now)])


def _expand_period(period: Period, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    """Yield the time ranges of `period`: one per recent year if it names a month but no year."""
    start = datetime.combine(period.first, time(), now.tzinfo)
    length = period.last - period.first + timedelta(days=1)
    for years in range(_YEARS_BACK if period.is_annual else 1):
        first = start.replace(year=start.year - years, day=1) + timedelta(days=start.day - 1)
        yield first, first + length


def _build_terms(text: str, weight: float) -> dict[str, Term]:
    return {
        stem: Term(stem, word, weight)
        for word in split_words(text)
        for stem in extract_terms([word])
    }


def _truncate_middle(text: str, max_chars: int) -> str:
    """Keep both ends of a `text` over `max_chars`, since its request is at the start or end."""
    return text if len(text) <= max_chars else f"{text[: max_chars // 2]} {text[-max_chars // 2 :]}"


def _limit_terms(terms: list[Term]) -> list[Term]:
    half = MAX_TERMS // 2
    return terms if len(terms) <= MAX_TERMS else terms[:half] + terms[-half:]
