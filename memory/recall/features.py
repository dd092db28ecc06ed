"""Embeds and classifies a message's queries, in one embedder call, and matches their keywords."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from memorist.core.errors import ModelError, SetupError
from memorist.core.types import ProgressCallback
from memorist.memory.account import Account
from memorist.memory.dates.periods import may_name_date
from memorist.memory.recall.background_embedding import (
    GRACE_SECONDS,
    request_embedding,
    wait_for_embedding,
)
from memorist.memory.recall.classifier import Classifier, get_classifier
from memorist.memory.recall.columns import Array
from memorist.memory.recall.corpus import Corpus, load_corpus
from memorist.memory.recall.index import embed_pending
from memorist.memory.recall.intent import estimate_intent
from memorist.memory.recall.keywords import KeywordMatches, match_keywords
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.query import Query, add_periods
from memorist.models.embeddings import EmbeddingBatch

QUERY_TIMEOUT = 10
BACKFILL_TIMEOUT = 30
REPORTING_DELAY = timedelta(days=7)
"""Users mention an event up to this long after it happens."""

WarningCallback = Callable[[str], None]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class EmbeddedQuery:
    """A query with its intent. Without an embedder, it has no `embedding` or `classifier`."""

    query: Query
    embedding: EmbeddingBatch | None
    classifier: Classifier | None


@dataclass(frozen=True, slots=True)
class QueryFeatures(EmbeddedQuery):
    corpus: Corpus
    is_named: Array
    """By speaker number, whether the query names that speaker."""
    boosts: Array
    """By row, the count of features that ranking boosts less those it penalizes, for shortlists."""
    matches: KeywordMatches


async def embed_queries(
    account: Account,
    queries: Sequence[Query],
    corpus: Corpus,
    *,
    is_explicit_search: bool = False,
    delays_reply: bool = False,
    progress: ProgressCallback | None = None,
    on_warning: WarningCallback | None = None,
) -> tuple[list[EmbeddedQuery], Corpus]:
    """Embed and classify `queries`, and return `corpus` with the vectors that it lacked.

    With `delays_reply`, those are awaited only if that takes under a second in all. Passages that
    remain after a timeout or an error are still found by keyword.
    """
    texts = [query.embedding_text for query in queries]
    # A search only ranks, which is not worth the time that further texts take.
    openings = [query.embedding_text if is_explicit_search else query.opening for query in queries]
    rows = {text: row for row, text in enumerate(dict.fromkeys(texts + openings))}
    deadline = time.monotonic() + GRACE_SECONDS
    batch = await _embed_texts(account, list(rows), on_warning)
    has_backlog = batch and not corpus.is_fully_embedded_by(batch.identity)
    if has_backlog and delays_reply:
        await request_embedding(account)
        await wait_for_embedding(account, deadline - time.monotonic())
    elif has_backlog:
        await _backfill_vectors(account, progress)
    classifier = await get_classifier(account, batch.identity) if batch else None
    if has_backlog:
        corpus = await load_corpus(account, corpus.scope)
    embedded = []
    for query, text, opening in zip(queries, texts, openings, strict=True):
        embedding = batch and EmbeddingBatch(batch.identity, batch.vectors[[rows[text]]])
        log_odds = [
            classifier.compute_log_odds(batch.vectors[rows[each]])
            for each in dict.fromkeys((text, opening))
            if batch and classifier
        ]
        is_personal = is_explicit_search or bool(query.speakers)
        intent = estimate_intent(query.text, log_odds, is_personal=is_personal)
        classified = await _resolve_dates(account, replace(query, intent=intent))
        embedded.append(EmbeddedQuery(classified, embedding, classifier))
    return embedded, corpus


def compute_features(corpus: Corpus, embedded: EmbeddedQuery) -> QueryFeatures:
    query, columns = embedded.query, corpus.index.columns
    is_named = np.zeros(len(corpus.index.speaker_numbers), bool)
    numbers = corpus.index.speaker_numbers
    is_named[[numbers[name] for name in query.speakers if name in numbers]] = True
    boosts = np.zeros(len(corpus.index), np.int16)
    for start, end in query.periods:
        seconds, last = columns["seconds"], (end + REPORTING_DELAY).timestamp()
        boosts |= (seconds >= start.timestamp()) & (seconds < last)
    if query.speakers:
        boosts += is_named[columns["speaker"]]
    if not query.is_keywords:
        wants_replies = query.intent.asks_replies + query.intent.asks_summary > 0.3
        boosts -= (
            columns["traits"] & (Trait.SHORT_QUESTION | Trait.REPLY * (not wants_replies)) != 0
        )
    matches = match_keywords(corpus, query)
    return QueryFeatures(
        query, embedded.embedding, embedded.classifier, corpus, is_named, boosts, matches
    )


async def _resolve_dates(account: Account, query: Query) -> Query:
    # A statement's dates describe its own content, so they don't select earlier messages.
    if query.intent.is_statement or not may_name_date(query.text):
        return query
    return await asyncio.to_thread(add_periods, query, account.now())


async def _backfill_vectors(account: Account, progress: ProgressCallback | None) -> None:
    with suppress(ModelError, TimeoutError):
        async with asyncio.timeout(None if progress else BACKFILL_TIMEOUT):
            await wait_for_embedding(account, BACKFILL_TIMEOUT)
            await embed_pending(account, progress)


async def _embed_texts(
    account: Account, texts: list[str], on_warning: WarningCallback | None
) -> EmbeddingBatch | None:
    try:
        embedder = account.embedder.with_timeout(QUERY_TIMEOUT)
        return await embedder.embed_texts(texts, as_queries=True)
    except (ModelError, SetupError) as error:
        (on_warning or logger.info)(f"Searching by keyword alone. {error}")
        return None
