"""Scores the passages that contain a query's terms, by BM25 and term proximity."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from memorist.memory.recall.columns import Array
from memorist.memory.recall.corpus import Corpus
from memorist.memory.recall.passage_index import PassageIndex
from memorist.memory.recall.query import Query, Term
from memorist.memory.recall.tokenizer import generate_typo_variants

K1 = 1.2
B = 0.5
# Passages are of bounded length, so a constant does as well as each user's mean.
AVERAGE_TERM_COUNT = 20

_TYPO_WEIGHT = 0.7
_MAX_TYPO_TERMS = 2
_MIN_SHARED_COUNT = 2
_MIN_SHARED_RATIO = 0.4
_MAX_DISTANCE = 1 << 20


class KeywordMatches:
    """A query's postings. Scores are normalized so that one match of a rare term gives about 1."""

    def __init__(
        self, index: PassageIndex, terms: Sequence[Term], postings: Sequence[tuple[Array, Array]]
    ) -> None:
        """`postings` has the rows that contain each of `terms`, and its count in each."""
        columns, message_count = index.columns, index.message_count
        places = [np.sort(columns["place"][rows]) for rows, _ in postings]
        document_counts = np.array([len(p) - np.count_nonzero(p[1:] == p[:-1]) for p in places])
        odds = (np.maximum(message_count - document_counts, 0) + 0.5) / (document_counts + 0.5)
        idf = np.log1p(odds) * [term.weight for term in terms]
        min_shared_count = max(_MIN_SHARED_COUNT, _MIN_SHARED_RATIO * message_count)
        is_shared = document_counts >= min_shared_count
        self.shared_terms = frozenset(term.stem for term in compress(terms, is_shared))
        """The terms that most of the user's own messages contain."""
        has_postings = document_counts > 0
        self._weights = idf[has_postings] / (np.linalg.norm(idf[has_postings]) or 1)
        self._term_positions = list(compress(places, has_postings))
        self.bm25, self.coverage = np.zeros((2, len(index)))
        """By row. Coverage is the IDF-weighted fraction of the query's terms in a passage."""
        self._first_keys = np.zeros(len(self._weights), np.int64)
        shares = idf[has_postings] / (idf.sum() or 1)
        for number, (rows, counts) in enumerate(compress(postings, has_postings)):
            length_factors = K1 * (1 - B) + K1 * B / AVERAGE_TERM_COUNT * columns["size"][rows]
            self.bm25[rows] += self._weights[number] * (K1 + 1) * counts / (counts + length_factors)
            self.coverage[rows] += shares[number]
            self._first_keys[number] = columns["key"][rows].min()

    def compute_first_mention_weights(self, keys: Array) -> Array:
        """Return the total weight of the terms that first occur in each passage in `keys`."""
        mentions: Array = (keys[:, None] == self._first_keys) @ self._weights
        return mentions

    def compute_proximity(self, positions: Array, *decays: float) -> list[Array]:
        """For each decay, sum the term weights, decayed by distance to the nearest occurrence."""
        distances = np.empty((len(self._term_positions), len(positions)), np.float32)
        for row, term_positions in zip(distances, self._term_positions, strict=True):
            after = np.searchsorted(term_positions, positions)
            to_next = abs(term_positions.take(after, mode="clip") - positions)
            to_previous = abs(term_positions.take(after - 1, mode="clip") - positions)
            row[:] = np.minimum(np.minimum(to_next, to_previous), _MAX_DISTANCE)
        return [self._weights @ np.exp(distances * np.float32(np.log(decay))) for decay in decays]


def match_keywords(corpus: Corpus, query: Query) -> KeywordMatches:
    """Find the postings of the terms of `query`, retrying unmatched terms with typo variants.

    A statement gets no retry, since its unmatched terms are more likely new than misspelled.
    """
    terms = list(query.terms)
    postings = [_find_postings(corpus, [term.stem]) for term in terms]
    missing = [
        index
        for index, term in enumerate(terms)
        if not len(postings[index][0]) and term.weight == 1 and _is_typo_candidate(term.word)
    ]
    for index in () if query.intent.is_statement else missing[:_MAX_TYPO_TERMS]:
        postings[index] = _find_postings(corpus, generate_typo_variants(terms[index].word))
        if len(postings[index][0]):
            terms[index] = replace(terms[index], weight=_TYPO_WEIGHT)
    return KeywordMatches(corpus.index, terms, postings)


def _find_postings(corpus: Corpus, variants: Sequence[str]) -> tuple[Array, Array]:
    rows, counts = corpus.index.postings.find_rows(variants)
    is_in_scope = corpus.is_in_scope[rows]
    return rows[is_in_scope], counts[is_in_scope]


def _is_typo_candidate(word: str) -> bool:
    # In a shorter word, a single edit usually gives another valid word.
    return 6 <= len(word) <= 20 and word.isascii() and word.isalpha()
