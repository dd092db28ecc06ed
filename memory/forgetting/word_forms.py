"""Decides whether a word of a text is an inflected or attached form of a search term."""

from collections.abc import Callable
from enum import IntEnum

import regex

from memorist.memory.languages import get_lemma, get_stem, is_dictionary_word
from memorist.memory.words import KATAKANA, SIGNS, UNSPACED, Word

_IS_UNSPACED = regex.compile(f"[{UNSPACED}]").match
_IS_KATAKANA = regex.compile(f"[{KATAKANA}]").match
_IS_HANGUL = regex.compile(r"\p{Hangul}").match
_IS_ARABIC = regex.compile(r"\p{Arabic}").match
_IS_HEBREW = regex.compile(r"\p{Hebrew}").match

# These scripts attach articles, prepositions and particles to a word, which no stemmer undoes.
_KOREAN_PARTICLES = """(?:이|가|은|는|을|를|의|에|서|에게|한테|께|와|과|랑|하고|으?로|도|만|부터
    |까지|처럼|보다|이?나|이다|입니다|이에요|예요|(?:이었|였)(?:다|어요?|습니다)|이?라고|야|아|씨|님|들
    ){0,3}"""
_ARABIC_FORM = "[وف]?[بكل]?(?:ال|ل)?{}(?:ي|ك|ه|ها|نا|كم|هم|ات|ان|ين|ون)?"
_HEBREW_FORM = "ו?ש?[בלכמ]?ה?{}(?:י|ך|ו|ה|נו|ים|ות)?"

_LEMMA_ONLY_LANGUAGES = {"ar", "ca", "de", "en", "es", "fr", "id", "it", "nl", "pt"}
"""Their stemmers conflate different words and names, such as "Maria" and "Mario"."""
_COMPOUNDING_LANGUAGES = {"da", "de", "et", "fi", "hu", "is", "nl", "no", "sv"}
_MIN_COMPOUND_PART_CHARS = 6
_MIN_CONTAINED_CHARS = 4
_MAX_ENDING_CHARS = 3
_MAX_WORD_CHARS = 60


class Certainty(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    CERTAIN = 2


class Term:
    """One word of a phrase. Every form of it contains the folded string `root`."""

    def __init__(self, word: Word) -> None:
        self.word = word
        self.is_unspaced = bool(_IS_UNSPACED(word.folded))
        self._attached_form = _compile_attached_form(word.folded)
        self._certainties: dict[tuple[str, tuple[str, ...]], Certainty] = {}
        base = word.folded.removeprefix("ال") or word.folded
        self._is_inflectable = (
            2 < len(base) < _MAX_WORD_CHARS
            and not (base.isdecimal() or base[-1] in SIGNS)
            and not (self.is_unspaced or _IS_KATAKANA(base) or _IS_HANGUL(base))
        )
        root_length = max(len(base) - _MAX_ENDING_CHARS, 2 if len(base) < 5 else 3)
        self.root = base[:root_length] if self._is_inflectable else base

    def compare_word(self, word: Word, get_languages: Callable[[], tuple[str, ...]]) -> Certainty:
        """Return how certainly `word` is a form of the term. `get_languages` is called rarely."""
        term, text = self.word.folded, word.folded
        if self.root not in text:
            return Certainty.NONE
        if text == term or (len(term) > 2 and text.rstrip(SIGNS) == term) or self.is_unspaced:
            return Certainty.CERTAIN
        if self._attached_form and self._attached_form.fullmatch(text):
            return Certainty.CERTAIN
        if _IS_HANGUL(term):
            return Certainty(min(len(term) - 1, Certainty.CERTAIN))
        if _IS_KATAKANA(term):
            return Certainty.CERTAIN if len(term) >= _MIN_CONTAINED_CHARS else Certainty.DOUBTFUL
        if not self._is_inflectable or len(text) > _MAX_WORD_CHARS:
            return Certainty.NONE
        if text.startswith(self.root) and len(text) <= 3 * len(term):
            key = word.text, get_languages()
            if key not in self._certainties:
                self._certainties[key] = max(self._compare_forms(word, code) for code in key[1])
            if self._certainties[key]:
                return self._certainties[key]
        is_compound = text.startswith(term) or text.endswith(term)
        return Certainty(is_compound and len(term) >= _MIN_CONTAINED_CHARS)

    def _compare_forms(self, word: Word, language: str) -> Certainty:
        term = self.word
        lemmas = {term.folded, get_lemma(term.text, language)}
        if not lemmas.isdisjoint({word.folded, get_lemma(word.text, language)}):
            return Certainty.CERTAIN
        ending = word.folded.removeprefix(term.folded)
        if ending != word.folded and language in _COMPOUNDING_LANGUAGES:
            is_long = len(term.folded) >= _MIN_COMPOUND_PART_CHARS
            if is_long and len(ending) > _MAX_ENDING_CHARS:
                return Certainty.CERTAIN
        if get_stem(word.text, language) not in (get_stem(term.text, language), term.folded):
            is_unknown_plural = ending == "s" and not is_dictionary_word(word.text, language)
            return Certainty.CERTAIN if is_unknown_plural else Certainty.NONE
        are_distinct_words = all(is_dictionary_word(each.text, language) for each in (term, word))
        if are_distinct_words or (language in _LEMMA_ONLY_LANGUAGES and ending != "s"):
            return Certainty.DOUBTFUL
        return Certainty.CERTAIN


def _compile_attached_form(term: str) -> regex.Pattern[str] | None:
    if _IS_HANGUL(term):
        return regex.compile(term + _KOREAN_PARTICLES, regex.VERBOSE)
    if _IS_ARABIC(term) and len(base := term.removeprefix("ال")) > 2:
        return regex.compile(_ARABIC_FORM.format(regex.sub("ة$", "[ةت]", base)))
    if _IS_HEBREW(term) and len(term) > 2:
        return regex.compile(_HEBREW_FORM.format(term))
    return None
