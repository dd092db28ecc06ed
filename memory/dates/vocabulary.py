"""The date words of each supported language, read from dateparser's locale data."""

import functools
import re
import textwrap
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from memorist.memory.dates.fields import MONTHS, WEEKDAYS

LANGUAGES = (
    "en",
    "fr",
    "de",
    "es",
    "it",
    "pt",
    "nl",
    "sv",
    "pl",
    "ru",
    "uk",
    "tr",
    "zh",
    "ja",
    "ko",
)

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
TOKEN = re.compile(rf"\d+|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
"""A number, a word, or one character of a script without spaces."""

ANCHORS = frozenset((resources.files(__package__) / "anchors.txt").read_text("utf-8").split())
"""The `anchors` of all vocabularies. `python -m memorist.memory.dates.vocabulary` prints them."""

DATEPARSER_LOCK = threading.Lock()
"""dateparser has unsynchronized caches, and concurrent imports of its modules deadlock."""

_UNITS = ("day", "week", "month", "year")
_MIN_ANCHOR_CHARS = 3
_MIN_WEEKDAY_CHARS = 5
_MAX_NUMBERS = 3
WEEKEND_PHRASE = ("last", "weekend")
ROLLING_MARKERS = frozenset({"last", "past"})
"""Before a count and a unit, they name the period that ends today."""
# dateparser's data lacks the first, and has the others only as patterns.
_UNLISTED_PHRASES = ("last weekend", "this morning", "this evening", "tonight", "last night")
# Relative days that more often mean "here", "morning" or a name in a supported language.
_HOMOGRAPHS = frozenset({"hier", "morgen", "mañana", "dün"})


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """One language's date words, as lower-case tokens."""

    language: str
    phrases: frozenset[tuple[str, ...]]
    """Fixed relative expressions, such as "last week"."""
    months: frozenset[str]
    full_months: frozenset[str]
    weekdays: frozenset[str]
    units: frozenset[str]
    numerals: frozenset[str]
    ago_phrases: frozenset[tuple[str, ...]]
    fillers: frozenset[str]
    prepositions: frozenset[str]
    genitives: frozenset[str]
    anchors: frozenset[str]
    """Every worded date contains one of these, or a year."""
    words: frozenset[str]

    def is_fixed_phrase(self, words: Sequence[str]) -> bool:
        return tuple(words) in self.phrases

    def is_homograph(self, words: Sequence[str]) -> bool:
        return _HOMOGRAPHS.issuperset(words)

    def is_relative(self, words: Sequence[str]) -> bool:
        """Return whether `words` are a fixed phrase, or a count, a unit and "ago"."""
        if self.is_fixed_phrase(words):
            return True
        for phrase in (*self.ago_phrases, *((marker,) for marker in ROLLING_MARKERS)):
            size = len(phrase)
            for marker, rest in ((words[:size], words[size:]), (words[-size:], words[:-size])):
                is_marker = tuple(marker) == phrase and words[-1] not in ROLLING_MARKERS
                if is_marker and len(rest) > 1 and self.units.issuperset(rest[1:]):
                    return rest[0].isdecimal() or rest[0] in self.numerals
        return False

    def is_calendar_date(self, words: Sequence[str]) -> bool:
        """Return whether `words` are only a weekday, day, month and year, with inner fillers."""
        content = [word for word in words if word not in self.fillers]
        numbers = [word for word in content if word.isdecimal()]
        names = [word for word in content if not word.isdecimal()]
        has_suffix = len(words) > 1 and words[-2].isdecimal()  # As in "May 3rd".
        if words[0] in self.fillers or (words[-1] in self.fillers and not has_suffix):
            return False
        if len(numbers) > _MAX_NUMBERS or any(len(n) == 3 or len(n) > 4 for n in numbers):
            return False
        if names and all(len(name) == 1 for name in names):  # As in "5月3日".
            return bool(numbers) and self.months.issuperset(names) and len(names) == len(numbers)
        month_count = sum(name in self.months for name in names)
        if month_count + sum(name in self.weekdays for name in names) < len(names):
            return False
        short_count = sum(len(number) < 4 for number in numbers)
        return (month_count == 1 and short_count <= 1) or len(content) == 1


@functools.cache
def load_vocabularies() -> list[Vocabulary]:
    """Import dateparser, which takes about 0.15 s, and return the vocabularies of `LANGUAGES`."""
    with DATEPARSER_LOCK:
        from dateparser.languages.loader import default_loader

        return [_build_vocabulary(code, default_loader.get_locale(code).info) for code in LANGUAGES]


def _build_vocabulary(language: str, info: Mapping[str, Any]) -> Vocabulary:
    def collect_tokens(*keys: str) -> frozenset[str]:
        return _flatten_phrases(
            _tokenize_phrases(text for key in keys for text in info.get(key, ()))
        )

    replacements = [pair for entry in info.get("simplifications", ()) for pair in entry.items()]
    phrases = _tokenize_phrases(
        text
        for meaning, texts in info["relative-type"].items()
        if any(unit in meaning for unit in _UNITS)
        for text in texts
    )
    phrases |= _tokenize_phrases(_UNLISTED_PHRASES if language == "en" else ())
    ago_phrases = _tokenize_phrases(info.get("ago", ()))
    numerals = frozenset(word for word, value in replacements if str(value).isdecimal())
    weekdays = frozenset(w for w in collect_tokens(*WEEKDAYS) if len(w) >= _MIN_WEEKDAY_CHARS)
    units, fillers = collect_tokens(*_UNITS), collect_tokens("skip", "pertain")
    months = frozenset(word for word in collect_tokens(*MONTHS) if not word.isdecimal())
    if language in ("zh", "ja", "ko"):  # A number and a unit name the year, month or day.
        months = collect_tokens("year", "month", "day")
    keywords = {max(phrase, key=len) for phrase in phrases} | months | weekdays | units
    return Vocabulary(
        language,
        phrases,
        months,
        frozenset(max(info[month], key=len).lower() for month in MONTHS),
        weekdays,
        units,
        numerals,
        ago_phrases,
        fillers,
        prepositions=collect_tokens("in"),
        genitives=collect_tokens("pertain"),
        anchors=frozenset(
            word
            for word in keywords
            if len(word) >= _MIN_ANCHOR_CHARS or re.match(f"[{_UNSPACED}]", word)
        ),
        words=_flatten_phrases(phrases | ago_phrases)
        | keywords
        | numerals
        | fillers
        | ROLLING_MARKERS,
    )


def _tokenize_phrases(texts: Iterable[str]) -> frozenset[tuple[str, ...]]:
    return frozenset(filter(None, (tuple(TOKEN.findall(text.lower())) for text in texts)))


def _flatten_phrases(phrases: Iterable[tuple[str, ...]]) -> frozenset[str]:
    return frozenset(word for phrase in phrases for word in phrase)


if __name__ == "__main__":
    _anchors = {word for vocabulary in load_vocabularies() for word in vocabulary.anchors}
    print(textwrap.fill(" ".join(sorted(_anchors)), 100))
