"""Cuts a quote to the run of whole sentences that bears on the query."""

from collections.abc import Collection
from itertools import groupby

from memorist.memory.recall.passages import (
    Span,
    find_prose_spans,
    has_question_mark,
    split_sentences,
)
from memorist.memory.recall.rendering import QuoteSource
from memorist.memory.recall.tokenizer import extract_terms, split_words

_MAX_FILLER_TERMS = 3
# Version 0.1.0 split encoded data into passages, which are shorter than a whole run.
_MIN_BLOB_CHARS = 500


def list_sentences(text: str) -> list[Span]:
    """Return the spans of the sentences of `text`, without its encoded data."""
    prose_spans = find_prose_spans(text, _MIN_BLOB_CHARS)
    return [sentence for span in prose_spans for sentence in split_sentences(text, *span)]


def trim_source(
    source: QuoteSource,
    query_terms: Collection[str],
    excluded: Collection[str],
    *,
    is_context: bool,
) -> QuoteSource | None:
    """Return the best run of `source` without `excluded` sentences, or None if nothing remains.

    If a sentence of a message has `query_terms`, short openings and closing questions without any
    are cut too. Other sentences stay, since an answer seldom repeats the question's words.
    """
    text = source.quote.text
    terms = {span: extract_terms(split_words(text[slice(*span)])) for span in list_sentences(text)}
    matches = {span: sum(term in query_terms for term in terms[span]) for span in terms}
    runs = [
        list(run)
        for is_excluded, run in groupby(terms, lambda span: text[slice(*span)] in excluded)
        if not is_excluded
    ]
    run = max(runs, key=lambda run: (sum(matches[span] for span in run), len(run)), default=[])
    if source.quote.source.kind == "fact":
        return source if len(run) == len(terms) else None
    if len(run) < len(terms) and not any(matches[span] for span in run):
        return None  # Only the excluded sentence made it relevant.
    if source.quote.source.kind == "message" and any(matches[span] for span in run):
        while (
            not matches[run[0]]
            and len(terms[run[0]]) <= _MAX_FILLER_TERMS
            and _is_filler(text, run[0])
        ):
            del run[0]
        while not (is_context or matches[run[-1]]) and has_question_mark(text[slice(*run[-1])]):
            del run[-1]
    return source.slice_text(run[0][0], run[-1][1]) if run else None


def _is_filler(text: str, span: Span) -> bool:
    return text[slice(*span)].rstrip().endswith(("!", "?", "！", "？"))
