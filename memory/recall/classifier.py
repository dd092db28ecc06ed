"""Classifies queries and passages from their vectors, with linear probes fitted to examples.

Each probe is calibrated on its leave-one-out predictions. So an embedder that can't separate a
label's examples gives that label's prior, and no threshold depends on the embedder.
"""

import asyncio
import functools
import tomllib
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from memorist.core.errors import ModelError
from memorist.core.loops import get_loop_resource
from memorist.memory.account import Account
from memorist.memory.recall.columns import Array
from memorist.models.embeddings import Vectors
from memorist.store import vectors

KINDS = ("small_talk", "general", "personal", "advice", "statement")
"""The mutually exclusive labels of a query."""
QUERY_LABELS = (
    *KINDS,
    *("asks_time", "asks_list", "asks_replies", "asks_summary", "asks_secret"),
    *("resumes", "follows_up"),
)
PASSAGE_LABELS = ("preference", "secret", "non_answer")
_LABELS = (*QUERY_LABELS, *PASSAGE_LABELS)

_RIDGE = 1.5
_BATCH_SIZE = 32
_BATCH_TIMEOUT = 30
_NEWTON_STEPS = 25
_MIN_SPREAD = 0.03


@dataclass(frozen=True, slots=True)
class Classifier:
    """One embedder's probes, and its typical cosines for unrelated texts and for an answer."""

    unrelated: float
    related: float
    probes: Vectors
    """For each label, its weights and then its bias. The last row is the secrets' direction."""

    def get_weights(self, label: str) -> Vectors:
        weights: Vectors = self.probes[_LABELS.index(label), :-1]
        return weights

    @property
    def passage_probes(self) -> Vectors:
        return self.probes[len(QUERY_LABELS) : len(_LABELS)]

    def compute_log_odds(self, vector: Vectors) -> dict[str, float]:
        log_odds = self.probes[:-1, :-1] @ vector + self.probes[:-1, -1]
        return dict(zip(_LABELS, log_odds.tolist(), strict=True))

    def compare_secret_topics(self, query: Vectors, passage: Vectors) -> float:
        """Return their calibrated similarity without the component that all secrets share."""
        direction = self.probes[-1, :-1]
        first, second = (vector - (vector @ direction) * direction for vector in (query, passage))
        cosine = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1)
        return float(cosine / self.related)

    def calibrate_cosines(self, cosines: Array) -> Array:
        """Return about 0 for unrelated texts and 1 for an answer, or NaN if they don't differ."""
        spread = self.related - self.unrelated
        return (cosines - self.unrelated) / (spread if spread >= _MIN_SPREAD else np.nan)


_classifiers: dict[str, Classifier] = {}


def to_probability(log_odds: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


async def get_classifier(account: Account, identity: str) -> Classifier | None:
    """Return the classifier of the embedder `identity`, or None if the embedder fails.

    The first call on a database embeds the examples, and stores the result.
    """

    @asynccontextmanager
    async def open_classifier() -> AsyncIterator[Classifier]:
        yield await _load_or_fit(account, identity)

    with suppress(ModelError):
        return await get_loop_resource(("classifier", account.db.url, identity), open_classifier)
    return None


async def _load_or_fit(account: Account, identity: str) -> Classifier:
    source = await asyncio.to_thread(_read_examples)
    checksum = zlib.crc32(f"{_LABELS}{source}".encode()) >> 1
    async with account.db.connection() as conn:
        if stored := await vectors.fetch_probes(conn, identity, checksum):
            probes = np.frombuffer(stored.probes, "<f4").reshape(len(_LABELS) + 1, -1)
            return Classifier(stored.unrelated, stored.related, probes)
    if identity not in _classifiers:
        _classifiers[identity] = await _fit_classifier(account, identity, tomllib.loads(source))
    fitted = _classifiers[identity]
    row = vectors.StoredProbes(fitted.unrelated, fitted.related, fitted.probes.tobytes())
    async with account.db.connection() as conn:
        await vectors.upsert_probes(conn, identity, checksum, row)
    return fitted


@functools.cache
def _read_examples() -> str:
    return (resources.files(__package__) / "examples.toml").read_text("utf-8")


async def _fit_classifier(account: Account, identity: str, examples: dict[str, Any]) -> Classifier:
    embedder = account.embedder.with_timeout(_BATCH_TIMEOUT)

    async def embed_examples(texts: list[str], *, as_queries: bool) -> Vectors:
        batches = [
            await embedder.embed_texts(texts[start : start + _BATCH_SIZE], as_queries=as_queries)
            for start in range(0, len(texts), _BATCH_SIZE)
        ]
        if any(batch.identity != identity for batch in batches):
            raise ModelError("The embedder changed during calibration. Try again.")
        return np.vstack([batch.vectors for batch in batches])

    probes = []
    for section, labels in (("queries", QUERY_LABELS), ("passages", PASSAGE_LABELS)):
        texts = [text for group in examples[section].values() for text in group]
        rows = await embed_examples(texts, as_queries=section == "queries")
        targets = _build_targets(examples[section], labels)
        probes.append(fit_probes(rows, targets))
    secret_sum = targets[:, PASSAGE_LABELS.index("secret")] @ rows
    probes.append(np.append(secret_sum / (np.linalg.norm(secret_sum) or 1), 0))
    questions = await embed_examples(list(examples["pairs"]), as_queries=True)
    answers = await embed_examples(list(examples["pairs"].values()), as_queries=False)
    cosines, is_pair = questions @ answers.T, np.eye(len(questions), dtype=bool)
    return Classifier(
        float(cosines[~is_pair].mean()),
        float(cosines[is_pair].mean()),
        np.vstack(probes).astype("<f4"),
    )


def _build_targets(groups: Mapping[str, Sequence[str]], labels: Sequence[str]) -> Array:
    rows = [[label in key.split() for label in labels] for key in groups]
    return np.repeat(np.array(rows, float), [len(texts) for texts in groups.values()], axis=0)


def fit_probes(rows: Vectors, targets: Array) -> Array:
    """Return, for each 0/1 column of `targets`, the weights and bias that give its log-odds."""
    centroid, priors = rows.mean(axis=0, dtype=float), targets.mean(axis=0)
    centered = rows - centroid
    gram = centered @ centered.T
    ridge = _RIDGE * max(float(gram.diagonal().mean()), 1e-9)
    inverse = np.linalg.inv(gram + ridge * np.eye(len(rows)))
    duals = inverse @ (targets - priors)
    held_out_scores = (
        targets - priors - duals / (inverse.diagonal() - 1 / (ridge * len(rows)))[:, None]
    )
    probes = []
    for weights, scores, target in zip(
        duals.T @ centered, held_out_scores.T, targets.T, strict=True
    ):
        slope, intercept = _fit_sigmoid(scores, target)
        probes.append([*(slope * weights), intercept - slope * weights @ centroid])
    return np.array(probes)


def _fit_sigmoid(scores: Array, target: Array) -> tuple[float, float]:
    """Return the non-negative slope and the intercept of Platt scaling."""
    positives, negatives = target.sum(), (1 - target).sum()
    smoothed = np.where(target > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    prior_log_odds = float(np.log(positives / negatives))
    inputs, parameters = np.column_stack([scores, np.ones(len(scores))]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        predicted = to_probability(inputs @ parameters)
        hessian = (inputs.T * predicted * (1 - predicted)) @ inputs + 1e-3 * np.eye(2)
        parameters -= np.linalg.solve(hessian, inputs.T @ (predicted - smoothed))
    return (parameters[0], parameters[1]) if parameters[0] > 0 else (0.0, prior_log_odds)
