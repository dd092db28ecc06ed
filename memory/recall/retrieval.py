"""Retrieves a few hundred candidate passages to rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memorist.memory.recall.columns import Array, Columns, concatenate_columns, select_top
from memorist.memory.recall.features import QueryFeatures
from memorist.memory.recall.passage_index import PART_BITS
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.similarity import SimilarityScorer, build_missing_scores, create_scorer

NEIGHBOURS_BEFORE, NEIGHBOURS_AFTER = 1, 4
"""Messages ranked on each side of a match. Those after it are more informative."""

_MIN_SEEDS = 30
_STATEMENT_SEEDS = 10
_SHORTLIST_FACTOR = 5
_KEYWORD_FACTOR = 20
_BOOST_DEVIATIONS = 2.0
_PREFERENCE_SHIFT = 0.5


@dataclass(frozen=True, slots=True)
class Candidates:
    """Passages to rank: the columns of the index and of the `scorer`, with `row` and `named`."""

    passages: Columns
    features: QueryFeatures
    scorer: SimilarityScorer | None


def retrieve_candidates(
    features: QueryFeatures,
    *,
    result_count: int,
    message_ids: Sequence[int] = (),
    neighbour_range: tuple[int, int] = (NEIGHBOURS_BEFORE, NEIGHBOURS_AFTER),
) -> Candidates:
    """Return the top passages by keyword and by vector, `message_ids`, and their neighbours."""
    index = features.corpus.index
    seed_count = max(_MIN_SEEDS, 2 * result_count, math.isqrt(index.message_count // 2))
    if features.query.intent.is_statement:  # It recalls only its strongest direct matches.
        seed_count, neighbour_range = _STATEMENT_SEEDS, (1, 1)
    elif not index.speakers:  # Farther neighbours count only in a chat between people.
        neighbour_range = min(neighbour_range, (1, 1))
    seeds = [_select_keyword_rows(features, seed_count)]
    if message_ids:
        rows = index.find_key_rows(np.array(message_ids, np.int64) << PART_BITS)
        seeds.append(rows[rows >= 0])
    if scorer := create_scorer(features):
        seeds.append(_select_nearest_rows(features, scorer, seed_count))
    empty = Candidates({}, features, scorer)
    return expand_candidates(empty, np.concatenate(seeds), neighbour_range)


def expand_candidates(
    existing: Candidates, seed_rows: Array, neighbour_range: tuple[int, int]
) -> Candidates:
    """Return `existing` plus `seed_rows`, and the first passages of the messages around them.

    `neighbour_range` is the message counts before and after. An assistant's reply is included only
    if it is adjacent, since it is rarely relevant to a more distant message.
    """
    features, scorer, index = existing.features, existing.scorer, existing.features.corpus.index
    columns, (before, after) = index.columns, neighbour_range
    offsets = np.array([*range(-before, 0), *range(1, after + 1)], np.int64)
    places = columns["place"][seed_rows]
    # An attachment has the position of its message, which is therefore a neighbour.
    is_attachment = columns["traits"][seed_rows] & int(Trait.ATTACHMENT) != 0
    neighbours = index.find_place_rows(places + offsets[:, None])
    is_reply = columns["traits"][neighbours] & int(Trait.REPLY) != 0
    neighbours[is_reply & (abs(offsets[:, None]) > 1)] = -1
    rows = np.concatenate(
        (seed_rows, neighbours.ravel(), index.find_place_rows(places[is_attachment]))
    )
    rows = np.unique_counts(rows[rows >= 0]).values
    rows = rows[features.corpus.is_in_scope[rows]]
    rows = rows[np.lexsort((columns["key"][rows], columns["place"][rows]))]

    passages = {name: column[rows] for name, column in columns.items()} | {"row": rows}
    passages["named"] = features.is_named[passages["speaker"]]
    if scorer:
        passages |= scorer.score_rows(rows, compares_previous=bool(index.speakers))
    else:
        passages |= build_missing_scores(len(rows))
    if existing.passages:
        passages = concatenate_columns([passages, existing.passages])
    return Candidates(passages, features, scorer)


def _select_keyword_rows(features: QueryFeatures, count: int) -> Array:
    matches, places = features.matches, features.corpus.index.columns["place"]
    rows = np.flatnonzero(matches.bm25 > 0)
    scores = matches.bm25[rows] + 0.7 * features.boosts[rows]
    shortlist = np.sort(select_top(np.arange(len(rows)), scores, count * _KEYWORD_FACTOR))
    [proximity] = matches.compute_proximity(places[rows[shortlist]], 0.9)
    return select_top(rows[shortlist], scores[shortlist] + proximity, count)


def _select_nearest_rows(features: QueryFeatures, scorer: SimilarityScorer, count: int) -> Array:
    """Return the rows of the `count` nearest passages. A request for advice favours preferences."""
    direction, advice, rows = scorer.direction, features.query.intent.advice, scorer.table.rows
    if features.classifier:
        probe = features.classifier.get_weights("preference")
        scale = np.linalg.norm(direction) / (np.linalg.norm(probe) or 1)
        direction = direction + _PREFERENCE_SHIFT * advice * scale * probe
    # The standard deviation of the Hamming distance between unrelated vectors' sign bits.
    deviation_bits = math.sqrt(len(direction)) / 2
    boost_bits = round(1.5 * _BOOST_DEVIATIONS * deviation_bits)
    corpus = features.corpus
    is_eligible = corpus.is_in_scope & (corpus.index.columns["embedder"] == scorer.embedder_key)
    excluded_bits = np.int16(np.iinfo(np.int16).min // 2)
    bonuses = np.where(is_eligible, features.boosts * boost_bits, excluded_bits)
    closeness = bonuses[rows] - scorer.table.compute_distances(direction)
    rows = select_top(rows, closeness.astype(np.int32), count * _SHORTLIST_FACTOR)
    rows = rows[is_eligible[rows]]

    nearest = scorer.score_rows(rows)
    boosts = features.boosts[rows] + advice * nearest["preference"]
    scores = nearest["similarity"] + _BOOST_DEVIATIONS * boosts + 2 * features.matches.bm25[rows]
    return select_top(rows, scores, count)
