"""Checks that a text states a number, in the digits of any script or the words of any language."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from math import floor, isclose

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from memorist.memory.languages import detect_languages

_DIGITS = re.compile(r"\d+(?:[.,٫'’]\d+)*")
_MAX_SPELLED_VALUE = 1_000_000
_MAX_SEARCHED_INTEGERS = 500


def contains_number(text: str, value: float) -> bool:
    """Return whether `text` states `value`. It can block while it loads the spelling rules."""
    if any(isclose(number, value) for number in _list_numbers(text)):
        return True
    if not 0 <= value < _MAX_SPELLED_VALUE:
        return False
    folded_text = _fold_text(text)
    return any(_contains_words(folded_text, words) for words in _spell_number(value))


def find_spelled_integer(text: str, low: float, high: float) -> int | None:
    """Return the one integer from `low` to `high` that `text` spells out in its language, or None.

    Any other number must be part of it, as "vingt" is of "vingt-deux". It can block for a second.
    """
    engines = [engine for engine in map(_load_engines().get, detect_languages(text)) if engine]
    folded_text = _fold_text(text)
    numbers = range(2, floor(high) + 1)  # Many languages use 1 as an article.
    found = {
        "".join(words): number
        for number in numbers[:_MAX_SEARCHED_INTEGERS]
        for words in _spell_with_engines(engines, number)
        if _contains_words(folded_text, words)
    }
    longest = max(found, key=len, default="")
    is_single = found and all(words in longest for words in found)
    return found[longest] if is_single and found[longest] >= low else None


def _list_numbers(text: str) -> Iterator[float]:
    """Yield each number in digits. An ambiguous one, such as "8,500", yields both values."""
    for match in _DIGITS.finditer(text):
        *groups, last_group = re.split(r"\D", match[0])
        if groups:
            yield float(f"{''.join(groups)}.{last_group}")
        if not groups or len(last_group) == 3:
            yield float("".join(groups) + last_group)


@functools.lru_cache(maxsize=64)
def _spell_number(value: float) -> frozenset[tuple[str, ...]]:
    """Return the words of `value` in every language and grammatical form that CLDR describes."""
    number = int(value) if value == int(value) else Decimal(f"{value:.4f}").normalize()
    return _spell_with_engines(_load_engines().values(), number)


def _spell_with_engines(
    engines: Iterable[RbnfEngine], number: int | Decimal
) -> frozenset[tuple[str, ...]]:
    spellings: set[str] = set()
    for engine in engines:
        with suppress(RbnfError, ValueError, RecursionError):  # Some have no rule for a fraction.
            spellings.update(engine.format_number(number).text_by_ruleset.values())
    return frozenset(tuple(re.split(r"[\s-]+", _fold_text(text))) for text in spellings if text)


@functools.cache
def _load_engines() -> dict[str, RbnfEngine]:
    return {code: RbnfEngine.for_language(code) for code in RbnfEngine.get_supported_languages()}


def _contains_words(text: str, words: tuple[str, ...]) -> bool:
    if not all(word in text for word in words):
        return False
    # Scripts without case, such as Chinese, have no spaces to mark the end of a word.
    return any(
        not text[match.start() - 1 : match.start()].islower()
        and not text[match.end() : match.end() + 1].islower()
        for match in re.finditer(r"[\s-]*".join(map(re.escape, words)), text)
        if not any(map(str.isdecimal, match[0]))
    )


def _fold_text(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))
