"""Compares a query's vector with the vectors of a user's passages."""

import math

import numpy as np

from memorist.memory.recall.classifier import PASSAGE_LABELS, Classifier, to_probability
from memorist.memory.recall.columns import Array, Columns
from memorist.memory.recall.features import QueryFeatures
from memorist.memory.recall.passage_index import PassageIndex
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.vector_table import VectorTable
from memorist.models.embeddings import EmbeddingBatch, Vectors
from memorist.store.vectors import get_embedder_key

_SAMPLE_SIZE = 48


class SimilarityScorer:
    """Converts cosines to z-scores over the user's passages, which makes embedders comparable.

    Subtracting the centroid first removes what all of the user's passages have in common.
    """

    def __init__(
        self, index: PassageIndex, query: EmbeddingBatch, classifier: Classifier | None
    ) -> None:
        self._index = index
        self.embedder_key = get_embedder_key(query.identity)
        self.table: VectorTable = index.vector_tables[self.embedder_key]
        [vector], sample = query.vectors, self._sample_vectors()
        # Two pseudo-observations shrink a small sample's statistics towards random vectors'.
        count = len(sample) + 2
        centroid = sample.sum(axis=0) / count
        self.direction = vector - centroid
        self._centroid_square = float(centroid @ centroid)
        self._centroid_product = float(centroid @ self.direction)
        # Without a classifier, a bias of NaN gives each label a probability of 0.
        probes = np.full((len(PASSAGE_LABELS), len(vector) + 1), np.nan, np.float32)
        probes = classifier.passage_probes if classifier else probes
        self._factors = np.vstack((vector, centroid, probes[:, :-1]))
        self._biases = probes[:, -1:]
        self._mean, self._deviation = 0.0, 1.0
        raw = self._compute_z_scores(sample @ vector, sample @ centroid)
        prior_deviation = float(np.linalg.norm(self.direction)) * 2 / math.sqrt(len(vector))
        self._mean = float(raw.sum()) / count
        sum_of_squares = float(((raw - self._mean) ** 2).sum())
        self._deviation = math.sqrt((sum_of_squares + 2 * prior_deviation**2) / count) or 1.0

    def score_rows(self, rows: Array, *, compares_previous: bool = False) -> Columns:
        """Return `cosine`, `similarity`, `echo` and each label's probability for passage `rows`.

        They are NaN, and the probabilities are 0, for a passage without a comparable vector. `echo`
        is the centred cosine with the previous one of `rows`, and NaN unless `compares_previous`.
        """
        vectors = self.table.get_vectors(self._get_vector_indexes(rows))
        # Not a matrix product, whose rounding could give identical passages different scores.
        products = np.vecdot(vectors[:, None], self._factors).T
        cosine, centrality = products[:2]
        probabilities = np.fmax(to_probability(products[2:] + self._biases), 0)
        similarity, echo = self._compute_z_scores(cosine, centrality), np.full(len(rows), np.nan)
        if compares_previous:
            lengths, square = self._compute_lengths(centrality), self._centroid_square
            echo[1:] = np.vecdot(vectors[1:], vectors[:-1]) - centrality[1:] - centrality[:-1]
            echo[1:] = (echo[1:] + square) / (lengths[1:] * lengths[:-1])
        columns = {"cosine": cosine, "similarity": similarity, "echo": echo}
        return columns | dict(zip(PASSAGE_LABELS, probabilities, strict=True))

    def _compute_z_scores(self, cosine: Array, centrality: Array) -> Array:
        centred = (cosine - centrality - self._centroid_product) / self._compute_lengths(centrality)
        z_scores: Array = (centred - self._mean) / self._deviation
        return z_scores

    def _compute_lengths(self, centrality: Array) -> Array:
        """Return the lengths of centred unit vectors, given their products with the centroid."""
        lengths: Array = np.sqrt(np.maximum(1 + self._centroid_square - 2 * centrality, 1e-4))
        return lengths

    def _get_vector_indexes(self, rows: Array) -> Array:
        columns = self._index.columns
        is_comparable = columns["embedder"][rows] == self.embedder_key
        return np.where(is_comparable, columns["vector_index"][rows], -1)

    def _sample_vectors(self) -> Vectors:
        """Return vectors that are spread evenly over the user's messages."""
        _, rows = self._index.key_order
        if len(self.table.rows) < len(rows):
            rows = rows[self._get_vector_indexes(rows) >= 0]
        rows = rows[:: len(rows) // _SAMPLE_SIZE + 1]
        indexes = self._get_vector_indexes(rows)
        is_question = self._index.columns["traits"][rows] & int(Trait.SHORT_QUESTION) != 0
        return self.table.get_vectors(indexes[(indexes >= 0) & ~is_question])


def create_scorer(features: QueryFeatures) -> SimilarityScorer | None:
    """Return a scorer, or None if the query or all of the passages lack a comparable vector."""
    index, query = features.corpus.index, features.embedding
    if query and get_embedder_key(query.identity) in index.vector_tables:
        return SimilarityScorer(index, query, features.classifier)
    return None


def build_missing_scores(row_count: int) -> Columns:
    """Return the columns of `SimilarityScorer.score_rows` for passages without a vector."""
    missing = {name: np.full(row_count, np.nan) for name in ("cosine", "similarity", "echo")}
    return missing | dict.fromkeys(PASSAGE_LABELS, np.zeros(row_count))
