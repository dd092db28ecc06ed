"""Ranks candidate messages by a weighted sum of signals.

In a chat between people one statement spans several messages, so neighbours weigh much. In a chat
with an assistant each request is self-contained and replies echo it, so they weigh little.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from memorist.memory.recall.columns import Array, Columns, lookup_values
from memorist.memory.recall.corpus import Corpus, run_computation
from memorist.memory.recall.features import REPORTING_DELAY, EmbeddedQuery, compute_features
from memorist.memory.recall.passage_index import PART_BITS
from memorist.memory.recall.passages import PASSAGE_CHARS, Trait
from memorist.memory.recall.retrieval import (
    NEIGHBOURS_AFTER,
    Candidates,
    expand_candidates,
    retrieve_candidates,
)

SHORT_MESSAGE_TERMS = 5
"""A message with at most this many terms depends on the previous message."""
_LARGE_HISTORY_MESSAGES = 5_000
"""From this size on, scores between people are so close that all neighbours are needed."""
_EXPANDED_ROWS = 30
_MIN_NON_ANSWER = 0.6
_UNMARKED_QUESTION = 0.7
_MAX_NEIGHBOUR_SIMILARITY = 5
_EARLIER_OFFSETS = np.arange(-NEIGHBOURS_AFTER, 0)
_NEIGHBOUR_DECAYS = 0.85 ** (-1 - _EARLIER_OFFSETS[:, None])
_NEIGHBOUR_OFFSETS = np.array([0, 1, *_EARLIER_OFFSETS])
"""In this order, an offset is its own index."""

WEIGHTS = {
    # What the message itself matches.
    "similarity": 0.5,
    "similarity_assistant_chat": 0.2,
    "excess_similarity": -0.55,  # Between people, the nearest often only echoes the answer.
    "calibrated_similarity": 1.7,
    "bm25": 0.45,
    "bm25_assistant_chat": 0.8,
    "bm25_request": 1.0,
    "full_coverage": 0.6,
    "length": -0.6,  # The maximum over many passages is biased upwards.
    # What its fact or its conversation's summary matches. These two are not fitted.
    "fact_match": 1.0,
    "summary_match": 0.5,
    # What the query says about who spoke, and when.
    "named": 2.6,
    "date_match": 3.9,
    "date_match_assistant_chat": -1.0,  # There, a date is often one that a message mentions.
    "reply": -0.9,
    "reply_requested": 1.6,
    # What its neighbours match.
    "proximity_narrow": 2.2,
    "proximity_wide": 0.5,
    "neighbour_similarity": 0.09,
    "answers_match": 0.3,
    "continues_match": 0.15,
    "echo": -1.6,  # A message that resembles the one before it only reacts to it.
    "conversation_max": 0.25,
    "request_match": 0.85,
    "reply_match": 0.15,
    # The traits of the message.
    "uninformative": -0.8,
    "question": -0.5,
    "term_count": 0.45,
    "interjection": -2.5,  # "omg", before the answer. Not fitted: LoCoMo has no such bursts.
    "dated_for_time": 3.2,
    "early_position": 1.2,  # New information tends to open a conversation.
    "first_mention": 1.0,
    "preference": 1.8,
    "preference_for_advice": 2.0,
}
"""In log-odds: a listwise logistic fit on LoCoMo and BEAM histories, rounded."""


@dataclass(frozen=True, slots=True)
class KeyScores:
    """The relevance of facts by their message's id, and of summaries by their first `place`."""

    facts: Mapping[int, float] = field(default_factory=dict)
    summaries: Mapping[int, float] = field(default_factory=dict)


async def rank_messages(
    corpus: Corpus, embedded: EmbeddedQuery, keys: KeyScores, result_count: int = 0
) -> "Ranking":
    """Retrieve and rank candidates. In a large history, rerank with the top rows' neighbours."""
    compute = partial(_compute_ranking, corpus, embedded, keys, result_count)
    return await run_computation(len(corpus.index), compute)


def _compute_ranking(
    corpus: Corpus, embedded: EmbeddedQuery, keys: KeyScores, result_count: int
) -> "Ranking":
    features = compute_features(corpus, embedded)
    candidates = retrieve_candidates(features, result_count=result_count, message_ids=[*keys.facts])
    ranking = Ranking(candidates, keys)
    is_large = corpus.index.message_count >= _LARGE_HISTORY_MESSAGES
    if not is_large or features.query.intent.is_statement or not ranking.is_human_chat.any():
        return ranking
    top_rows = ranking.messages["row"][ranking.order[: max(_EXPANDED_ROWS, result_count)]]
    return Ranking(expand_candidates(candidates, top_rows, (NEIGHBOURS_AFTER,) * 2), keys)


class Ranking:
    """Scored messages, each represented by its best passage, as columns in transcript order."""

    def __init__(self, candidates: Candidates, keys: KeyScores) -> None:
        self.features = candidates.features
        self.query, self._matches = self.features.query, self.features.matches
        bm25 = self._matches.bm25[candidates.passages["row"]]
        similarity = candidates.passages["similarity"]
        # Without a vector, a passage's similarity is estimated from its BM25 score.
        similarity = np.where(np.isnan(similarity), 2.5 * bm25, similarity)
        match_scores = 0.6 * similarity + 2 * bm25
        ids = candidates.passages["key"] >> PART_BITS
        order = np.lexsort((-match_scores, ids, candidates.passages["place"]))
        best_rows = order[np.diff(ids[order], prepend=-1) != 0]
        columns = candidates.passages | {
            "id": ids,
            "similarity": similarity,
            "bm25": bm25,
            "match_score": match_scores,
        }
        self.messages: Columns = {name: column[best_rows] for name, column in columns.items()}
        self.messages["coverage"] = self._matches.coverage[self.messages["row"]]
        self._trait_masks: dict[int, Array] = {}
        positions = self.messages["place"]
        neighbour_positions = positions + _NEIGHBOUR_OFFSETS[:, None]
        self._neighbour_rows = lookup_values(
            positions, np.arange(len(positions)), neighbour_positions, -1
        )

        starts = positions - self.messages["position"]
        self.messages["fact_match"] = _lookup_scores(keys.facts, self.messages["id"])
        self.messages["summary_match"] = _lookup_scores(keys.summaries, starts)
        self.conversation_indexes = conversation_indexes = np.searchsorted(starts, starts)
        is_reply = self.has_trait(Trait.REPLY)
        has_reply = np.bincount(conversation_indexes, is_reply) > 0
        self.is_human_chat = self.has_trait(Trait.NAMED_SPEAKER) & ~has_reply[conversation_indexes]
        """Whether each message is from a chat between people, with no assistant."""
        self.is_short = (self.messages["size"] <= SHORT_MESSAGE_TERMS) & ~is_reply
        self.is_non_answer = is_reply & (self.messages["non_answer"] > _MIN_NON_ANSWER)
        """Whether each message is a reply that says "I don't know"."""
        is_own = ~self.has_trait(Trait.REPLY | Trait.ATTACHMENT | Trait.SHORT_QUESTION)
        has_cue = self.has_trait(Trait.PREFERENCE)
        self.messages["preference"] = np.maximum(self.messages["preference"], has_cue) * is_own
        direct = self._compute_match_signals()
        indirect = self._compute_neighbour_signals() | self._compute_trait_signals()
        # A keyword query should return the messages that contain the keywords.
        damping = 0.2 if self.query.is_keywords else 1.0
        self.signals = direct | indirect
        weights = [WEIGHTS[name] * (1 if name in direct else damping) for name in self.signals]
        # Not a matrix product, whose rounding could give identical messages different scores.
        self.scores: Array = (np.array([*self.signals.values()]).T * weights).sum(axis=1)
        self.order: list[int] = np.lexsort((-self.messages["id"], -self.scores)).tolist()
        """Row indexes, best first. Ties go to the later message, which is more likely current."""

    def has_trait(self, traits: int) -> Array:
        if traits not in self._trait_masks:
            self._trait_masks[traits] = (self.messages["traits"] & int(traits)) != 0
        return self._trait_masks[traits]

    def get_neighbour_row(self, row: int, offset: int) -> int | None:
        neighbour_row = int(self._neighbour_rows[offset][row])
        return neighbour_row if neighbour_row >= 0 else None

    def shift_values(self, values: Array, offset: int) -> Array:
        """Return, for each message, the entry of `values` for its neighbour at `offset`, or 0."""
        shifted: Array = np.concatenate((values, [0]))[self._neighbour_rows[offset]]
        return shifted

    @cached_property
    def _reply_probability(self) -> float:
        """How surely the query asks for replies. A weak sign of that is ignored."""
        probability = max(self.query.intent.asks_replies, self.query.intent.asks_summary)
        return float(np.interp(probability, (0.2, 0.5), (0, 1)))

    def _compute_match_signals(self) -> dict[str, Array]:
        columns, is_human_chat = self.messages, self.is_human_chat
        date_match, is_assistant_chat = self._compute_date_match(), ~is_human_chat
        signals = {
            "similarity": columns["similarity"],
            "similarity_assistant_chat": columns["similarity"] * is_assistant_chat,
            "bm25": columns["bm25"],
            "bm25_assistant_chat": columns["bm25"] * is_assistant_chat,
            "bm25_request": columns["bm25"] * is_assistant_chat * ~self.has_trait(Trait.REPLY),
            "full_coverage": columns["coverage"] ** 3,
            "length": np.log(np.maximum(columns["message_bytes"] / PASSAGE_CHARS, 1)),
            "named": columns["named"] / max(len(self.query.speakers), 1),
            "date_match": date_match,
            "date_match_assistant_chat": date_match * is_assistant_chat,
            "fact_match": columns["fact_match"],
            "summary_match": columns["summary_match"],
        }
        if not is_human_chat.any():
            return signals
        classifier = self.features.classifier
        calibrated = classifier.calibrate_cosines(columns["cosine"]) if classifier else np.nan
        calibrated = np.where(np.isnan(calibrated), columns["coverage"], calibrated)
        return signals | {
            "excess_similarity": np.maximum(columns["similarity"] - 2.5, 0) * is_human_chat,
            "calibrated_similarity": calibrated * is_human_chat,
        }

    def _compute_neighbour_signals(self) -> dict[str, Array]:
        is_reply = self.has_trait(Trait.REPLY)
        match_scores = np.maximum(self.messages["match_score"], 0)
        conversation_max = np.zeros(self.conversation_indexes.max(initial=0) + 1)
        np.maximum.at(conversation_max, self.conversation_indexes, match_scores)
        request_scores = self.shift_values(match_scores * ~is_reply, -1)
        signals = {
            "conversation_max": conversation_max[self.conversation_indexes],
            "request_match": request_scores * is_reply * self._reply_probability,
            "reply_match": self.shift_values(match_scores * is_reply, 1) * ~is_reply,
        }
        is_dependent = self.is_human_chat | self.is_short
        if not is_dependent.any():
            return signals
        speaker = self.messages["speaker"] * 2.0 + is_reply
        question_scores = match_scores * np.maximum(
            self.has_trait(Trait.QUESTION), _UNMARKED_QUESTION * self.has_trait(Trait.UNPUNCTUATED)
        )
        earlier_rows = self._neighbour_rows[_EARLIER_OFFSETS]
        decays = _NEIGHBOUR_DECAYS * (earlier_rows >= 0)
        is_same_speaker = speaker[earlier_rows] == speaker
        answer_scores = (decays * question_scores[earlier_rows] * ~is_same_speaker).max(axis=0)
        signals["answers_match"] = answer_scores * is_dependent
        if self.is_human_chat.any():
            continuations = (decays * match_scores[earlier_rows] * is_same_speaker).max(axis=0)
            human = self._compute_human_chat_signals(speaker) | {"continues_match": continuations}
            signals |= {name: values * self.is_human_chat for name, values in human.items()}
        return signals

    def _compute_human_chat_signals(self, speaker: Array) -> dict[str, Array]:
        """Return the signals that count only in a chat between people."""
        columns, shift_values = self.messages, self.shift_values
        narrow, wide = self._matches.compute_proximity(columns["place"], 0.8, 0.95)
        similarity = np.minimum(columns["similarity"], _MAX_NEIGHBOUR_SIMILARITY)
        has_echo = (self._neighbour_rows[-1] >= 0) & ~np.isnan(columns["echo"])
        return {
            "proximity_narrow": narrow,
            "proximity_wide": wide,
            "neighbour_similarity": shift_values(similarity, -1) + shift_values(similarity, 1),
            "interjection": (columns["size"] <= 1) & (shift_values(speaker, 1) == speaker),
            "echo": np.where(has_echo, columns["echo"], 0),
            "question": self.has_trait(Trait.QUESTION),
            "term_count": np.log1p(np.minimum(columns["size"], 12)),
            "early_position": 3 / (2 + columns["position"]),
        }

    def _compute_trait_signals(self) -> dict[str, Array]:
        intent, columns, has_trait = self.query.intent, self.messages, self.has_trait
        own_words_weight = ~self.is_human_chat * (1 - self._reply_probability)
        first_mentions = self._matches.compute_first_mention_weights(columns["key"])
        return {
            "reply": has_trait(Trait.REPLY) * (1 - self._reply_probability),
            "reply_requested": has_trait(Trait.REPLY) * self._reply_probability,
            "uninformative": has_trait(Trait.SHORT_QUESTION) | self.is_non_answer,
            "dated_for_time": has_trait(Trait.DATE_WORD | Trait.NUMBER) * intent.asks_time,
            "first_mention": first_mentions * own_words_weight,
            "preference": has_trait(Trait.PREFERENCE) * own_words_weight,
            "preference_for_advice": columns["preference"] ** 2 * intent.advice,
        }

    def _compute_date_match(self) -> Array:
        """Return 1 inside a period of the query, decaying after it and 3x as fast before it."""
        seconds = self.messages["seconds"]
        if not self.query.periods:
            return np.zeros(len(seconds))
        gap = np.full(len(seconds), np.inf)
        for start, end in self.query.periods:
            outside = np.maximum(seconds - end.timestamp(), 3 * (start.timestamp() - seconds))
            gap = np.minimum(gap, np.maximum(outside, 0))
        date_match: Array = np.where(
            gap > 0, 0.8 * np.exp(-gap / REPORTING_DELAY.total_seconds()), 1
        )
        return date_match


def _lookup_scores(scores: Mapping[int, float], keys: Array) -> Array:
    """Return the score of each of `keys`, capped at that of a full match, or 0 if it has none."""
    if not scores:
        return np.zeros(len(keys))
    known_keys = sorted(scores)
    values = np.minimum([scores[key] for key in known_keys], 2)
    return lookup_values(np.array(known_keys), values, keys)
