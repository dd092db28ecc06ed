"""Times search in a long history, and compares its top ten with an exhaustive ranking."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle
from statistics import fmean
from typing import Any

import numpy as np

from memorist.core.errors import InvalidInput
from memorist.core.settings import Settings
from memorist.evals.bench.timing import measure_seconds
from memorist.evals.recall.datasets import History
from memorist.evals.scratch_database import import_history, open_scratch_database
from memorist.memory.account import Account, open_account
from memorist.memory.recall.corpus import drop_cached_index, load_corpus
from memorist.memory.recall.features import compute_features, embed_queries
from memorist.memory.recall.passages import MAX_PASSAGE_CHARS
from memorist.memory.recall.query import parse_query
from memorist.memory.recall.ranking import KeyScores, Ranking
from memorist.memory.recall.retrieval import retrieve_candidates
from memorist.memory.recall.search import search_messages
from memorist.models.embeddings import Embedder, EmbeddingBatch, Vectors
from memorist.store.passage_changes import SearchScope

TOP_K = 10
_MESSAGES_PER_CONVERSATION = 40
_START = datetime(2023, 1, 1, tzinfo=UTC)
_SPAN = timedelta(days=365)
_SEPARATOR = " \u00a0"


@dataclass(frozen=True, slots=True)
class SearchTiming:
    """Search latency without embedding. `agreement` is the recall of the exact top ten.

    `first_ms` is a process's first search, which reads the user's index.
    """

    messages: int
    queries: int
    median_ms: float
    p95_ms: float
    agreement: float
    first_ms: float


class _CachingEmbedder(Embedder):
    """Embeds each text once. A concatenation of two gets the mean of their vectors."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._vector_cache: dict[str, Vectors] = {}

    async def embed_texts(self, texts: list[str], *, as_queries: bool = False) -> EmbeddingBatch:
        pairs = [text.split(_SEPARATOR) for text in texts]
        if uncached := sorted(
            {part for pair in pairs for part in pair} - self._vector_cache.keys()
        ):
            batch = await super().embed_texts(uncached, as_queries=as_queries)
            self._cached_identity = batch.identity
            self._vector_cache.update(zip(uncached, batch.vectors, strict=True))
        sums = np.array([sum(self._vector_cache[part] for part in pair) for pair in pairs])
        return EmbeddingBatch(
            self._cached_identity, sums / np.linalg.norm(sums, axis=1, keepdims=True)
        )


@dataclass(frozen=True, slots=True)
class _CachingAccount(Account):
    caching_embedder: _CachingEmbedder | None = None

    @property
    def embedder(self) -> Embedder:
        return self.caching_embedder or Embedder(self.settings)


async def evaluate_scale(
    histories: Sequence[History], settings: Settings, messages: int, queries: int
) -> SearchTiming:
    """Build a history of `messages` messages from `histories`, and time `queries` searches."""
    questions = [question.question for history in histories for question in history.questions]
    sources = [m for history in histories for m in history.messages if _is_short(m.get("content"))]
    if not questions or not sources:
        raise InvalidInput("The data set has no questions, or no short messages. Pass another.")
    sample = random.Random(0).sample(questions, min(queries, len(questions)))
    async with open_scratch_database(settings) as scratch:
        db = (await open_account("long", scratch)).db
        account = _CachingAccount(
            "long", scratch, db, lambda: _START + _SPAN, _CachingEmbedder(scratch)
        )
        await import_history(account, "The data set", _generate_records(sources, messages))
        return await _measure_search(account, sample)


def _generate_records(sources: Sequence[dict[str, Any]], count: int) -> Iterator[dict[str, Any]]:
    """Yield `count` messages, each joining the next message of `sources` with a random one."""
    rng = random.Random(0)
    for index, source in zip(range(count), cycle(sources)):
        yield {
            "conversation": str(index // _MESSAGES_PER_CONVERSATION),
            "role": source.get("role"),
            "name": source.get("name"),
            "content": source["content"] + _SEPARATOR + rng.choice(sources)["content"],
            "at": _START + _SPAN * index / count,
        }


def _is_short(content: object) -> bool:
    """Return whether two texts of this length fit in one passage."""
    return isinstance(content, str) and 0 < len(content) < MAX_PASSAGE_CHARS // 2


async def _measure_search(account: Account, queries: Sequence[str]) -> SearchTiming:
    search = partial(search_messages, account, limit=TOP_K)
    # This pass also caches the query vectors, so the timed pass excludes the embedder.
    actual = [{hit.id for hit in await search(query)} for query in queries]
    drop_cached_index(account)
    first_ms = round(1000 * await measure_seconds(search(queries[0])))
    times = [1000 * await measure_seconds(search(query)) for query in queries]
    expected = [await _rank_exhaustively(account, query) for query in queries]
    agreement = fmean(len(a & b) / len(b) for a, b in zip(actual, expected, strict=True))
    median, p95 = np.percentile(times, [50, 95]).round(1).tolist()
    count = (await load_corpus(account, SearchScope(account.user_id))).index.message_count
    return SearchTiming(count, len(queries), median, p95, round(agreement, 3), first_ms)


async def _rank_exhaustively(account: Account, text: str) -> set[int]:
    corpus = await load_corpus(account, SearchScope(account.user_id))
    query = parse_query(text, corpus.index.speakers)
    [embedded], corpus = await embed_queries(account, [query], corpus, is_explicit_search=True)
    retrieved = retrieve_candidates(
        compute_features(corpus, embedded), result_count=len(corpus.index), neighbour_range=(0, 0)
    )
    ranking = Ranking(retrieved, KeyScores())
    return set(ranking.messages["id"][ranking.order[:TOP_K]].tolist())
