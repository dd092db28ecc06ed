"""Finds the user's own words behind a fact."""

import re

from memorist.core.text import to_single_line
from memorist.memory.recall.tokenizer import extract_terms, split_words

MAX_QUOTE_CHARS = 300
MIN_TERM_OVERLAP = 0.6

_TRAILING_CHARS = 50
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


def find_quote(text: str, value: str) -> str:
    """Return the sentence of `text` that holds `value`, or else the opening of `text`."""
    sentence = next((s for s in _SENTENCE_END.split(text) if value in s), text)
    start = max(sentence.find(value) + len(value) + _TRAILING_CHARS - MAX_QUOTE_CHARS, 0)
    return to_single_line(sentence[start:], MAX_QUOTE_CHARS)


def find_matching_words(claim: str, text: str) -> str:
    """Return `claim` as it occurs in `text`, or else the sentences that it paraphrases, or ""."""
    claim = claim.strip(" .")
    if not (claim_terms := get_terms(claim)):
        return ""
    if match := re.search(re.escape(claim), text, re.IGNORECASE):
        return match[0]
    sentences: list[str] = []
    missing_terms = set(claim_terms)
    all_sentences = [s for s in _SENTENCE_END.split(text) if not s.endswith(("?", "？"))]
    for sentence in sorted(all_sentences, key=lambda s: -len(get_terms(s) & claim_terms)):
        if shared_terms := get_terms(sentence) & missing_terms:
            sentences.append(sentence)
            missing_terms -= shared_terms
    if len(missing_terms) > (1 - MIN_TERM_OVERLAP) * len(claim_terms):
        return ""
    return " ".join(sorted(sentences, key=all_sentences.index))


def get_terms(text: str) -> set[str]:
    return set(extract_terms(split_words(text)))
