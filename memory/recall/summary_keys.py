"""Finds the summaries that match a query. Each is also a key to its conversation's messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from memorist.core.tokens import truncate_to_tokens
from memorist.core.types import RecallReference
from memorist.memory.recall import relevance
from memorist.memory.recall.features import EmbeddedQuery
from memorist.memory.recall.intent import Intent
from memorist.memory.recall.query import Query
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.store import summaries
from memorist.store.database import Connection
from memorist.store.passage_changes import SearchScope
from memorist.store.summaries import Summary

_MAX_CANDIDATES = 5
_MAX_REQUESTED = 4
_BUDGET_RATIO = 1 / 4
_REQUESTED_BUDGET_RATIO = 3 / 4


@dataclass(frozen=True, slots=True)
class SummaryMatch:
    summary: Summary
    score: float


async def match_summaries(
    conn: Connection, scope: SearchScope, embedded: EmbeddedQuery, current: UUID | None
) -> list[SummaryMatch]:
    """Return the nearest summaries of conversations other than `current`, most relevant first."""
    nearest = await summaries.fetch_nearest_summaries(
        conn,
        scope.user_id,
        embedded.embedding,
        agent=scope.agent,
        current=current,
        limit=_MAX_CANDIDATES,
    )
    cosines = np.array([summary.cosine for summary in nearest], float)
    coverage = np.array([_compute_coverage(embedded.query, summary.text) for summary in nearest])
    scores = relevance.compute_relevance(cosines, coverage, embedded.classifier).tolist()
    return sorted(map(SummaryMatch, nearest, scores), key=lambda match: -match.score)


def select_summaries(
    matches: Sequence[SummaryMatch], intent: Intent, max_tokens: int, *, is_only_layer: bool
) -> list[RecallReference]:
    """Return the best of `matches` if it is relevant, or several if the query asks for them."""
    selected = [match for match in matches if match.score >= relevance.get_threshold(intent)]
    if intent.requests_summary:
        # "Summarize our chats" names no topic, so no summary resembles it.
        selected, ratio = (selected or list(matches))[:_MAX_REQUESTED], _REQUESTED_BUDGET_RATIO
    else:
        selected, ratio = selected[:1], _BUDGET_RATIO
    tokens_each = int(max_tokens * (1 if is_only_layer else ratio)) // max(len(selected), 1)
    return [
        RecallReference(
            "summary",
            str(match.summary.conversation_id),
            round(match.score, 2),
            end=len(truncate_to_tokens(match.summary.text, tokens_each)),
        )
        for match in selected
    ]


def _compute_coverage(query: Query, text: str) -> float:
    """Return the weighted fraction of the terms of `query` that occur in `text`."""
    text_terms = set(extract_terms(split_words(text)))
    total = sum(term.weight for term in query.terms)
    return sum(term.weight for term in query.terms if term.stem in text_terms) / (total or 1)
