"""Decides which ranked items are relevant enough to include in the prompt.

Relevance is calibrated similarity plus term coverage. Each is about 1 for a full match.
"""

from datetime import datetime, timedelta

import numpy as np

from memorist.memory.recall.classifier import Classifier
from memorist.memory.recall.columns import Array
from memorist.memory.recall.intent import Intent
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.ranking import Ranking

PERSONAL_THRESHOLD = 0.36
"""The minimum relevance for a query about the user. Low, since a false negative costs most."""
ADVICE_THRESHOLD = 0.45
STATEMENT_THRESHOLD = 0.9
"""A small model echoes weaker matches."""
GENERAL_THRESHOLD = 1.4
"""The model can usually answer such a query without memory."""
SMALL_TALK_THRESHOLD = 3.0
"""More than any match reaches, so only doubtful small talk recalls."""

_TOP_ROWS = 4
_TOP_ROW_THRESHOLD = 0.3
_MAX_SPECIFIC_PERIOD = timedelta(days=31)
_MAX_PREFERENCES = 6
_MIN_PREFERENCE_PROBABILITY = 0.15
_PREFERENCE_WEIGHT = 0.4
_UNREQUESTED_PREFERENCE_PENALTY = 0.4
_PREFERENCE_RANGE = 0.55


def get_threshold(intent: Intent) -> float:
    """Return the relevance that the best item must reach for a query to recall anything."""
    return (
        intent.personal * PERSONAL_THRESHOLD
        + intent.advice * ADVICE_THRESHOLD
        + intent.statement * STATEMENT_THRESHOLD
        + intent.general * GENERAL_THRESHOLD
        + intent.small_talk * SMALL_TALK_THRESHOLD
    )


def compute_relevance(cosines: Array, coverage: Array, classifier: Classifier | None) -> Array:
    """Return the relevance of texts. Without a similarity, their `coverage` counts twice."""
    similarity = classifier.calibrate_cosines(cosines) if classifier else coverage
    total: Array = coverage + np.where(np.isnan(similarity), coverage, np.maximum(similarity, 0))
    return total


def score_messages(ranking: Ranking, now: datetime) -> Array:
    """Return each message's relevance: its own or its fact's, plus that of its date and speaker."""
    query, columns = ranking.query, ranking.messages
    scores = compute_relevance(columns["cosine"], columns["coverage"], ranking.features.classifier)
    scores = np.maximum(scores, columns["fact_match"])
    # "What happened yesterday?" shares nothing with its answer but the date.
    is_specific = any(
        end <= now and end - start <= _MAX_SPECIFIC_PERIOD for start, end in query.periods
    )
    date_bonus = get_threshold(query.intent) if is_specific else PERSONAL_THRESHOLD
    bonus = np.maximum(
        date_bonus * (query.intent.advice < 0.5) * (ranking.signals["date_match"] == 1),
        PERSONAL_THRESHOLD * columns["named"],
    )
    total: Array = scores + bonus
    return total


def compute_relevance_mask(ranking: Ranking, now: datetime) -> Array:
    """Return which messages may be recalled: none, unless one reaches the query's threshold."""
    scores, intent = score_messages(ranking, now), ranking.query.intent
    # An earlier copy of the question matches perfectly, but contains no answer.
    states_nothing = ranking.has_trait(Trait.SHORT_QUESTION) | ranking.is_non_answer
    is_uninformative = states_nothing & ~ranking.is_human_chat
    is_answered = ranking.shift_values(~states_nothing, 1) > 0
    scores[ranking.is_non_answer | (is_uninformative & ~is_answered)] = 0
    threshold = get_threshold(intent)
    if scores.max(initial=0) < threshold:
        return np.zeros(len(scores), bool)
    if intent.is_statement:
        is_strong: Array = (scores >= threshold) & ~is_uninformative
        return is_strong & ~ranking.has_trait(Trait.REPLY)
    is_relevant = scores >= max(PERSONAL_THRESHOLD, threshold / 2)
    # An answer may match the query weakly, and rank high because of its neighbours.
    top_rows = ranking.order[:_TOP_ROWS]
    is_relevant[top_rows] |= scores[top_rows] >= _TOP_ROW_THRESHOLD
    is_answer = ranking.shift_values(is_relevant & ranking.has_trait(Trait.QUESTION), -1) > 0
    is_answer &= (ranking.shift_values(is_uninformative, -1) > 0) | ranking.is_short
    mask: Array = (is_relevant | is_answer | ranking.is_human_chat) & ~is_uninformative
    return mask


def select_preference_rows(ranking: Ranking, advice: float) -> list[int]:
    """Return the rows of the user's preferences that bear on a request, best first.

    A preference rarely resembles the request. So its threshold falls as `advice`, the probability
    that the message asks for advice, rises.
    """
    columns = ranking.messages
    scores = compute_relevance(columns["cosine"], columns["coverage"], ranking.features.classifier)
    is_preference = (columns["preference"] >= _MIN_PREFERENCE_PROBABILITY) & ~ranking.is_human_chat
    scores -= np.where(is_preference, _PREFERENCE_WEIGHT * (1 - columns["preference"]), np.inf)
    threshold = _UNREQUESTED_PREFERENCE_PENALTY * (1 - advice)
    threshold = max(threshold, min(scores.max(initial=0), 0.7) - _PREFERENCE_RANGE)
    rows = np.argsort(-scores, kind="stable")[:_MAX_PREFERENCES]
    return [int(row) for row in rows if scores[row] >= threshold]
