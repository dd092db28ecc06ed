"""Selects the passages of attached documents that best answer a message.

It works on the text, because a document is stored only with its finished turn, or never if the chat
is incognito.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from memorist.core.errors import ModelError, SetupError
from memorist.core.tokens import count_tokens
from memorist.memory.account import Account
from memorist.memory.recall.columns import Array
from memorist.memory.recall.keywords import K1
from memorist.memory.recall.passages import MAX_PASSAGE_CHARS, split_spans
from memorist.memory.recall.tokenizer import extract_terms, split_words

MAX_EMBEDDED_PASSAGES = 64
_EMBEDDING_TIMEOUT = 10
_SEPARATOR_TOKENS = 5
_MAX_QUERY_TERMS = 200
_OPENING_BOOST = 1.0
"""A document's first passage says what it is."""
_GOLDEN_RATIO = 0.6180339887


async def select_excerpts(
    account: Account, documents: Sequence[str], query: str, max_tokens: int
) -> list[list[tuple[int, int]]]:
    """Return each document's sorted spans: the best passages for `query` within `max_tokens`."""
    spans = [(index, *span) for index, text in enumerate(documents) for span in split_spans(text)]
    if not spans:
        return []
    passages = [documents[index][start:stop] for index, start, stop in spans]
    scores = _standardize_scores(await asyncio.to_thread(_compute_bm25, passages, query))
    # Ties are spread over the document, so that a request without keywords samples all of it.
    scores -= np.arange(len(spans)) * _GOLDEN_RATIO % 1 / 1000
    scores += [_OPENING_BOOST * (start == 0) for _, start, _ in spans]
    rows = np.argsort(-scores)[:MAX_EMBEDDED_PASSAGES]
    with suppress(ModelError, SetupError, TimeoutError):  # The keyword scores remain.
        async with asyncio.timeout(_EMBEDDING_TIMEOUT):
            [query_vector] = await account.embedder.embed_queries([query[:MAX_PASSAGE_CHARS]])
            vectors = await account.embedder.embed_documents([passages[row] for row in rows])
        scores[rows] += _standardize_scores(vectors @ query_vector)

    excerpts: list[list[tuple[int, int]]] = [[] for _ in documents]
    for row in np.argsort(-scores):
        if (token_count := count_tokens(passages[row]) + _SEPARATOR_TOKENS) <= max_tokens:
            max_tokens -= token_count
            index, start, stop = spans[row]
            excerpts[index].append((start, stop))
    return [sorted(document_spans) for document_spans in excerpts]


def _compute_bm25(passages: Sequence[str], query: str) -> Array:
    """Return each passage's score, without length normalization since their lengths are similar."""
    terms = list(dict.fromkeys(extract_terms(split_words(query))))[-_MAX_QUERY_TERMS:]
    counters = (Counter(extract_terms(split_words(passage))) for passage in passages)
    counts = np.array([[counter[term] for term in terms] for counter in counters], float)
    passage_counts = (counts > 0).sum(axis=0)
    idf = np.log1p((len(passages) - passage_counts + 0.5) / (passage_counts + 0.5))
    scores: Array = (counts * (K1 + 1) / (counts + K1)) @ idf
    return scores


def _standardize_scores(scores: Array) -> Array:
    z_scores: Array = (scores - scores.mean()) / max(float(scores.std()), 1e-6)
    return z_scores
