"""Parses the model's candidate facts, and anchors each in the text that it came from."""

import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches

from memorist.core.facts import OTHER, SECRET, TOPICS, Statement
from memorist.core.text import to_single_line
from memorist.memory.facts.prompts import (
    DATES_HINT,
    DENIAL_PREFIX,
    EXAMPLE_ANSWERS,
    KINDS,
    NO_FACTS,
)
from memorist.memory.facts.validity import resolve_validity

MAX_CANDIDATES = 20

# A small model may also answer "No facts", or repeat the kind of message.
_EMPTY_ANSWERS = (NO_FACTS, "no", *KINDS)
_MIN_VALUE_SIMILARITY = 0.65
_SIGN = re.compile(r"[+#@]|-$|^-")
_IDENTIFIER = re.compile(r"[^\s(]*[\d@][^\s,)]*(?: \d[^\s,)]*)*")
_LONG_NUMBER = re.compile(r"\d{3,}")
# The profile shows these topics' values without their text, so the text must confirm the topic.
_TEXT_PREFIXES = {
    "name": ("name", "is called", "goes by", "first name", "full name"),
    "location": ("lives in", "lives near", "lives on", "is based", "moved to", "resides"),
    "employer": ("works at", "works for", "works in", "also works", "is employed", "joined"),
    "occupation": ("works as", "also works as", "is a", "is retired", "is unemployed", "studies"),
}
_SUBJECT_LABELS = {"family": "Relative", "pets": "Pet"}


@dataclass(frozen=True, slots=True)
class Candidate:
    """One line of the model's answer. `is_anchored` means that `value` occurs in the source."""

    topic: str
    value: str
    text: str
    date_terms: str = ""
    is_anchored: bool = False

    @property
    def is_denial(self) -> bool:
        return self.text.lower().startswith(DENIAL_PREFIX.lower())


def parse_candidates(answer: str, source_text: str) -> list[Candidate]:
    """Return the candidates in `answer`. Raise ValueError if it has another format."""
    answer = answer.replace(DATES_HINT, "")  # A small model sometimes copies it.
    rows = [[to_single_line(cell) for cell in line.split("|")] for line in answer.splitlines()]
    rows = [row for row in rows if len(row) >= 3]
    if not rows and not answer.strip().lower().startswith(_EMPTY_ANSWERS):
        raise ValueError("The answer has no line of facts.")
    digits = re.sub(r"\D", "", unicodedata.normalize("NFKC", source_text))
    candidates = {
        text: _anchor_value(
            Candidate(_resolve_topic(topic, text), value, text, " ".join(date_terms)), source_text
        )
        for topic, value, text, *date_terms in rows[:MAX_CANDIDATES]
        if text.lower() not in ("", NO_FACTS)
        and all(number in digits for number in _LONG_NUMBER.findall(text))
    }
    return [
        _keep_signs(_name_subject(candidate))
        for candidate in candidates.values()
        # Asked what it knows, a small model recites the examples.
        if candidate.is_anchored or f"| {candidate.text}" not in EXAMPLE_ANSWERS
    ]


def build_statement(candidate: Candidate, source: Statement, day: date) -> Statement | None:
    """Return `source` with the content of `candidate`, or None if its start can't be computed."""
    validity = resolve_validity(candidate.date_terms, source.quote, day)
    if validity is None:
        return None
    # A denial only ends other facts, so it is never current itself.
    since = (validity.expires or validity.since) if candidate.is_denial else validity.since
    expires = since if candidate.is_denial else validity.expires
    return replace(
        source,
        text=candidate.text,
        topic=candidate.topic,
        value=candidate.value,
        denied=candidate.is_denial,
        since=since,
        expires=expires,
        until=expires,
    )


def normalize_text(text: str) -> str:
    """Fold case, width and white space. Signs and word order stay, as in "B+" and "C++"."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def _resolve_topic(proposed: str, text: str) -> str:
    [topic] = get_close_matches(proposed.lower(), TOPICS, n=1, cutoff=0.8) or [OTHER]
    claim = text.lower().removeprefix(DENIAL_PREFIX.lower())
    options = ("occupation", "employer") if topic == "occupation" else (topic,)
    return next((each for each in options if claim.startswith(_TEXT_PREFIXES.get(each, ""))), OTHER)


def _name_subject(candidate: Candidate) -> Candidate:
    """Label a relative's or pet's fact whose text would read as the user's, as "Name is Rex"."""
    label, text = _SUBJECT_LABELS.get(candidate.topic), candidate.text
    if label and any(map(text.lower().startswith, _TEXT_PREFIXES.values())):
        return replace(candidate, text=f"{label} ({candidate.value}): {text}")
    return candidate


def _keep_signs(candidate: Candidate) -> Candidate:
    """Append a value such as "A-" or "C#" if the text spells it out or omits its sign."""
    has_sign = candidate.is_anchored and _SIGN.search(candidate.value)
    if has_sign and normalize_text(candidate.value) not in normalize_text(candidate.text):
        return replace(candidate, text=f"{candidate.text} ({candidate.value})")
    return candidate


def _anchor_value(candidate: Candidate, source_text: str) -> Candidate:
    """Replace the value with the same or the most similar words of `source_text`, if any."""
    if not candidate.value:
        return replace(candidate, value=candidate.text)
    if identifier := _find_identifier(candidate, source_text):
        return replace(candidate, value=identifier, is_anchored=True)
    if match := re.search(re.escape(candidate.value), source_text, re.IGNORECASE):
        return replace(candidate, value=match[0], is_anchored=True)
    words, length = source_text.split(), len(candidate.value.split())
    phrases = (" ".join(words[i : i + length]).strip(".,;:!?") for i in range(len(words)))
    by_folded_text = {phrase.casefold(): phrase for phrase in phrases}
    matches = get_close_matches(
        candidate.value.casefold(), by_folded_text, n=1, cutoff=_MIN_VALUE_SIMILARITY
    )
    if matches:
        return replace(candidate, value=by_folded_text[matches[0]], is_anchored=True)
    return candidate


def _find_identifier(candidate: Candidate, source_text: str) -> str:
    """Return the number or address in the text if the value only names it, as "email" does."""
    if candidate.topic not in ("contact", SECRET) or _IDENTIFIER.search(candidate.value):
        return ""
    identifiers = (match.rstrip(".") for match in _IDENTIFIER.findall(candidate.text))
    return max((each for each in identifiers if each in source_text), key=len, default="")
