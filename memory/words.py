"""Splits text into words with their offsets, in any script and in linear time."""

import unicodedata
from typing import NamedTuple

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
KATAKANA = r"\p{Katakana}ーｰ"
SIGNS = "+#-−"
_MAX_CONTEXT_CHARS = 120

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}{KATAKANA}\p{{Hangul}}]]"
_WORD = regex.compile(
    rf"""(?V1x) [{KATAKANA}][{KATAKANA}\p{{M}}]* | \p{{Hangul}}+ | \p{{Han}}+ | \d+ | \p{{So}}
    | [[{UNSPACED}]--\p{{Han}}][[{UNSPACED}\p{{M}}]--\p{{Han}}]*
    | (?<=\w['’])(?i:s|m|d|t|re|ve|ll)\b(*SKIP)(*FAIL)
    | \p{{Lu}}{{1,2}}[\-−](?![\w\-])
    | {_LETTER}++(?:[+\#]{{1,2}}+(?![\p{{Latin}}+\#]))?"""
)
# Unicode normalization is quadratic in the length of a run of marks.
_EXCESS_MARKS = regex.compile(r"(\p{M}{4})\p{M}+")
_ACCENT = regex.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u0655\ufe0f]")
_LETTER_FOLDING = str.maketrans("øłđıىیک", "oldiييك")
_NON_ASCII_DIGIT = regex.compile(r"(?V1)[\d--0-9]")
SENTENCE_END = regex.compile(r"[.!?؟]\s|[。！？।\n]")


class Word(NamedTuple):
    text: str
    folded: str
    start: int
    end: int


def split_words(text: str) -> list[Word]:
    """Return runs of one script or of digits, and emoji. "C++" and "O-" keep their signs."""
    return [Word(match[0], fold_text(match[0]), *match.span()) for match in _WORD.finditer(text)]


def fold_text(text: str) -> str:
    """Return `text` without case or accents, and with ASCII digits."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", _EXCESS_MARKS.sub(r"\1", normalize_digits(text)))
    unaccented = _ACCENT.sub("", decomposed.casefold())
    return unicodedata.normalize("NFC", unaccented).translate(_LETTER_FOLDING)


def normalize_digits(text: str) -> str:
    """Replace each decimal digit with its ASCII form. Offsets do not change."""
    return text if text.isascii() else _NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def get_sentence(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with the rest of its sentence, within `_MAX_CONTEXT_CHARS`."""
    before = text[max(start - _MAX_CONTEXT_CHARS, 0) : start]
    after = text[end : end + _MAX_CONTEXT_CHARS]
    return f"{SENTENCE_END.split(before)[-1]}{text[start:end]}{SENTENCE_END.split(after)[0]}"
