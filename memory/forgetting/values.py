"""Finds the value that a text states for a phrase, such as a PIN, and its repetitions.

Without a model, only one form is certain: the phrase, a colon or copula, and an identifier.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from memorist.memory.forgetting.phrase import MIN_SEPARABLE_CHARS, SEPARATOR, TextMatch
from memorist.memory.languages import detect_languages, is_dictionary_word
from memorist.memory.recall.tokenizer import STOP_WORDS
from memorist.memory.words import (
    SENTENCE_END,
    get_sentence,
    normalize_digits,
    split_words,
)

_COPULAS = """is are was ist sind lautet war est sont était es son era è é és este er är var jest je
    yra ir adalah ni là это був είναι هو هي است הוא היא है"""
_AMBIGUOUS_COPULAS = {"on": {"fi", "et"}, "to": {"pl"}}
_COPULA = "|".join([*_COPULAS.split(), *_AMBIGUOUS_COPULAS])
_LINK = re.compile(
    rf"(?:['’]s|(?:\s+[^\W\d]+){{0,3}}?\s+(?P<copula>{_COPULA}|[-–—]))(?::|\s)\s*"
    r"|(?:\s+[^\W\d]+){0,3}?\s*[:=：]\s*|[^\W\d]{0,3}?(?:是|为|為|は|が|คือ)[:：、]?\s*",
    re.IGNORECASE,
)
_REVERSE_LINK = re.compile(rf"(?:^|[.!?,] )(\S+) (?:{_COPULA}) (?:\w+ )?$", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;.!?](?:\s|$)|[，、。！？।،\n]| [-–—(]|$")
_CHARACTERS = r"[A-Za-z0-9@#$%&*_+]"
_IDENTIFIER = re.compile(
    rf"\+?\(?\d+\)?(?:[ \-]\(?\d+\)?)+(?!\w)|{_CHARACTERS}+(?:[\-./:!]{_CHARACTERS}+)*"
)
_DAY, _MONTH = "(?:0?[1-9]|[12][0-9]|3[01])", "(?:0?[1-9]|1[0-2])"
_DATE_OR_QUANTITY = re.compile(
    rf"\d{{4}}[-./]{_MONTH}(?:[-./]{_DAY}(?:[T ].*)?)?|{_DAY}[-./]{_DAY}(?:[-./]\d{{2,4}})?"
    rf"|{_DAY}-[a-z]{{3}}-\d+|\$.*|[1-9]\d?00+|\d+(?:[.:]\d+){{1,2}}[a-z%]*|\d+[a-z%]{{1,3}}"
)
_ADDRESS = re.compile(
    r"\d{1,5}[a-z]?(?: [^\W\d]+){2,5}|[^\W\d]{6,}(?: [^\W\d]+){0,2} \d{1,3}[a-z]?"
)
_MAX_VALUE_CHARS = 100
_MAX_VALUE_WORDS = 6
_MIN_VALUE_CHARS = 3


@dataclass(frozen=True)
class Value:
    """A possible value of the target. `is_stated` means that `context` says so explicitly."""

    text: str
    context: str
    is_stated: bool

    @cached_property
    def is_certain(self) -> bool:
        """Whether it is stated, and too specific to recur by chance."""
        if not self.is_stated or is_date_or_quantity(self.text):
            return False
        if _IDENTIFIER.fullmatch(self.text) and _is_code(self.text):
            return True
        if _ADDRESS.fullmatch(self.text):
            return any(word.istitle() for word in self.text.split())
        if len(self.text) < MIN_SEPARABLE_CHARS or " " in self.text or not self.text.isascii():
            return False
        languages = {"en", *detect_languages(self.context)}
        return all(is_dictionary_word(self.text, code) is False for code in languages)

    def find_match(self, text: str) -> TextMatch | None:
        """Return the first whole-word repetition in `text`, which must have ASCII digits."""
        match = self._pattern.search(text)
        return match and TextMatch(*match.span(), True)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        characters = re.sub(SEPARATOR, "", self.text.lstrip("+"))
        is_separable = _is_code(self.text) and len(characters) >= MIN_SEPARABLE_CHARS
        first, *rest = map(re.escape, characters if is_separable else self.text)
        gap = f"{SEPARATOR}{{0,3}}" * is_separable
        # The lookbehinds follow the first character, because a literal prefix speeds up the search.
        start = rf"{first}(?<![a-z0-9].)(?<!\d[-.,:/]\d)"
        return re.compile(rf"{gap.join([start, *rest])}(?![a-z0-9]|[-.,:/]\d)", re.IGNORECASE)


def is_date_or_quantity(text: str) -> bool:
    return bool(_DATE_OR_QUANTITY.fullmatch(text))


def iter_values(text: str, match: TextMatch) -> Iterator[Value]:
    """Yield the value that `text` states for the phrase at `match`, and identifiers beside it."""
    before = SENTENCE_END.split(text[max(match.start - _MAX_VALUE_CHARS, 0) : match.start])[-1]
    after = normalize_digits(text[match.end : match.end + 2 * _MAX_VALUE_CHARS])
    context = get_sentence(text, match.start, match.end)
    if (link := _LINK.match(after)) and _is_copula(link["copula"], context):
        yield from _parse_complement(after[link.end() :], context)
    elif link := _REVERSE_LINK.search(before):
        yield from parse_value(link[1], context)
    elif (code := _IDENTIFIER.match(after.lstrip())) and _is_code(code[0]):
        # Many languages have no copula, but "Wimbledon 2019" names no value in English.
        is_stated = len(code[0]) >= MIN_SEPARABLE_CHARS or detect_languages(context) != ("en",)
        is_last = len(split_words(_split_clause(after.lstrip()[code.end() :]))) <= 1
        yield Value(code[0], context, is_stated and is_last)
    yield from iter_codes(context)


def iter_stated_values(text: str) -> Iterator[Value]:
    """Yield the values after each colon or copula in a short `text`, whatever their subject."""
    text = normalize_digits(text[: 5 * _MAX_VALUE_CHARS])
    for link in _LINK.finditer(text):
        if _is_copula(link["copula"], text):
            yield from _parse_complement(text[link.end() :], text)


def iter_codes(context: str) -> Iterator[Value]:
    """Yield each identifier with a digit or an at sign in `context`, as a doubtful value."""
    codes = filter(_is_code, _IDENTIFIER.findall(normalize_digits(context)))
    return (Value(code, context, is_stated=False) for code in codes)


def parse_value(text: str, context: str) -> Iterator[Value]:
    """Yield all of `text` as a stated value, unless it is too short or too long to be one."""
    text = normalize_digits(text).strip(" .!\"'`“”„«»「」")
    if _MIN_VALUE_CHARS <= len(text) <= _MAX_VALUE_CHARS and text.count(" ") < _MAX_VALUE_WORDS:
        yield Value(text, context, is_stated=True)


def _parse_complement(text: str, context: str) -> Iterator[Value]:
    clause = _split_clause(text).lstrip("\"'`“„«「")
    if (code := _IDENTIFIER.match(clause)) and _is_code(code[0]):
        following = split_words(clause[code.end() :])
        has_unit = following and following[0].folded not in {*STOP_WORDS, "です", "입니다", "है"}
        if not has_unit or len(code[0]) >= MIN_SEPARABLE_CHARS:
            yield Value(code[0], context, is_stated=True)
            return
    yield from parse_value(clause, context)


def _split_clause(text: str) -> str:
    return _CLAUSE_END.split(text, maxsplit=1)[0]


def _is_copula(word: str | None, context: str) -> bool:
    languages = _AMBIGUOUS_COPULAS.get((word or "").lower())
    return languages is None or not languages.isdisjoint(detect_languages(context))


def _is_code(text: str) -> bool:
    return len(text) >= _MIN_VALUE_CHARS and any(char.isdigit() or char == "@" for char in text)
