"""Finds a phrase in a text, in time that is linear in the text."""

import functools
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memorist.memory.forgetting.word_forms import Certainty, Term
from memorist.memory.languages import detect_languages
from memorist.memory.recall.tokenizer import STOP_WORDS
from memorist.memory.words import (
    SENTENCE_END,
    SIGNS,
    Word,
    fold_text,
    normalize_digits,
    split_words,
)

SEPARATOR = r"[ \u00a0\-‑–./()_]"
MIN_SEPARABLE_CHARS = 6
"""Shorter identifiers change their meaning with a separator: 19.87 is not 1987."""

_MAX_IDENTIFIER_CHARS = 100
_MAX_TERMS = 12
_CONTEXT_CHARS = 100
# The greatest distance, in words, between the first and last term of a scattered match.
_MAX_DISTANCE_BY_SENTENCE_BREAKS = (20, 10)
_MAX_DOUBTFUL_DISTANCE = 40


class TextMatch(NamedTuple):
    start: int
    end: int
    is_certain: bool


class _Occurrence(NamedTuple):
    word_index: int
    unit_index: int
    match: TextMatch


class Phrase:
    """Matches all of its terms near each other, in any order and any inflected form."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        words = split_words(self.text)
        self._identifier = _compile_identifier(words)
        # A long quotation is matched word for word, which keeps the scan linear.
        self._quotation = _join_words(words) if len(words) > _MAX_TERMS else None
        self._units = [] if self._quotation else _group_terms(words)
        self._roots = [term.root for unit in self._units for term in unit]
        self._is_name = all(unit[0].word.text.istitle() for unit in self._units)

    def find_match(self, text: str) -> TextMatch | None:
        """Return the first certain match in `text`, or else the first doubtful one."""
        first = None
        for match in self.iter_matches(text):
            if match.is_certain:
                return match
            first = first or match
        return first

    def is_in(self, text: str) -> bool:
        """Return whether `text` has a certain match."""
        return any(match.is_certain for match in self.iter_matches(text))

    def iter_matches(self, text: str) -> Iterator[TextMatch]:
        if self._quotation:
            yield from self._iter_quotations(text)
        elif not self._units:
            yield from (TextMatch(*m.span(), True) for m in re.finditer(re.escape(self.text), text))
        elif all(map(fold_text(text).__contains__, self._roots)):
            yield from self._iter_term_matches(text)
        if self._identifier:
            for match in self._identifier.finditer(normalize_digits(text)):
                is_long = sum(map(str.isalnum, match[0])) >= MIN_SEPARABLE_CHARS
                yield TextMatch(*match.span(), is_long or not match[0][0].isdigit())

    def _iter_quotations(self, text: str) -> Iterator[TextMatch]:
        quotation = self._quotation or ""
        if max(quotation.split(), key=len) in fold_text(text):
            words = split_words(text)
            before, found, _ = _join_words(words).partition(quotation)
            if found:
                first = before.count(" ")
                last = first + quotation.count(" ") - 2
                yield TextMatch(words[first].start, words[last].end, True)

    def _iter_term_matches(self, text: str) -> Iterator[TextMatch]:
        """Yield a match wherever the latest occurrences of all units are near each other."""
        sentence_ends = [match.start() for match in SENTENCE_END.finditer(text)]
        latest: dict[int, _Occurrence] = {}
        for occurrence in self._iter_occurrences(text):
            previous = latest.get(occurrence.unit_index)
            is_weaker = previous and previous.match.is_certain > occurrence.match.is_certain
            if previous and is_weaker and occurrence.word_index - previous.word_index <= _MAX_TERMS:
                continue
            latest[occurrence.unit_index] = occurrence
            distance = occurrence.word_index - min(each.word_index for each in latest.values())
            if len(latest) < len(self._units) or distance > _MAX_DOUBTFUL_DISTANCE:
                continue
            matches = [each.match for each in latest.values()]
            start, end = min(m.start for m in matches), max(m.end for m in matches)
            break_count = bisect_left(sentence_ends, end) - bisect_left(sentence_ends, start)
            is_near = distance < len(self._roots) or (
                not self._is_name
                and break_count < len(_MAX_DISTANCE_BY_SENTENCE_BREAKS)
                and distance <= _MAX_DISTANCE_BY_SENTENCE_BREAKS[break_count]
            )
            yield TextMatch(start, end, is_near and all(m.is_certain for m in matches))

    def _iter_occurrences(self, text: str) -> Iterator[_Occurrence]:
        words = split_words(text)
        for word_index, word in enumerate(words):
            for unit_index, unit in enumerate(self._units):
                if unit[0].root in word.folded:
                    candidates = words[word_index : word_index + len(unit)]
                    if match := _match_unit(unit, candidates, text):
                        yield _Occurrence(word_index, unit_index, match)


def _match_unit(unit: Sequence[Term], words: Sequence[Word], text: str) -> TextMatch | None:
    if len(words) < len(unit):
        return None
    start, end = words[0].start, words[-1].end
    get_languages = functools.partial(
        detect_languages, text[max(start - _CONTEXT_CHARS, 0) : end + _CONTEXT_CHARS]
    )
    certainty = min(t.compare_word(w, get_languages) for t, w in zip(unit, words, strict=True))
    if certainty and unit[-1].is_unspaced:
        term = unit[-1].word.folded
        end = words[-1].start + words[-1].folded.find(term) + len(term)
        start = end - len(term) if len(unit) == 1 else start
    return TextMatch(start, end, certainty is Certainty.CERTAIN) if certainty else None


def _group_terms(words: Sequence[Word]) -> list[list[Term]]:
    """Return units of terms that must be adjacent, such as "hepatitis A", without stop words."""
    units: list[list[Term]] = []
    previous = None
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else None
        is_label = word.folded.isdecimal() or _is_single_letter(word)
        is_joined = previous and previous.end == word.start and word.text.isascii()
        is_article = word.text in ("a", "I") and following and following.text.islower()
        if previous and (is_joined or (is_label and not is_article)):
            units[-1].append(Term(word))
        elif _is_stop_word(word, following):
            previous = None
            continue
        elif previous and len(units[-1]) == 1 and _is_single_letter(previous):
            units[-1].append(Term(word))
        else:
            units.append([Term(word)])
        previous = word
    return units or ([[Term(word) for word in words]] if words else [])


def _is_single_letter(word: Word) -> bool:
    return len(word.text) == 1 and word.text.lower() != word.text.upper()


def _is_stop_word(word: Word, following: Word | None) -> bool:
    """A capitalized word before another may be a name, as in "Will Smith"."""
    is_lower_case = word.text.islower() or bool(following and following.text.islower())
    return word.folded in STOP_WORDS and is_lower_case and (len(word.text) > 1 or word.text != "A")


def _join_words(words: Sequence[Word]) -> str:
    return f" {' '.join(word.folded for word in words)} "


def _compile_identifier(words: Sequence[Word]) -> re.Pattern[str] | None:
    """Return a pattern that ignores separators: any beside a digit, and hyphens inside a word."""
    characters = normalize_digits("".join(word.text for word in words))
    if not 3 < len(characters) <= _MAX_IDENTIFIER_CHARS or any(s in characters for s in SIGNS):
        return None
    gap = f"{SEPARATOR}{{0,3}}"
    parts = [
        (gap if word.folded.isdecimal() else "[-_]?").join(
            map(re.escape, normalize_digits(word.text))
        )
        for word in words
    ]
    before, after = (r"\d" if characters[index].isdigit() else r"[^\W\d]" for index in (0, -1))
    return re.compile(f"(?<!{before}){gap.join(parts)}(?!{after}|(?<=\\D)[+#])", re.IGNORECASE)
