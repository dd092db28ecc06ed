"""Chooses how many ranked messages to quote, and the neighbours that they need as context."""

from collections.abc import Sequence

import numpy as np

from memorist.core.types import RecallReference
from memorist.memory.recall.columns import Array
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.ranking import Ranking

Group = list[RecallReference]
"""A recalled item, followed by the neighbour that it needs as context."""

MAX_STATEMENT_GROUPS = 3
_MIN_SHARE = 0.02
"""The share of the odds that a message of `_TYPICAL_CHARS` needs. Every token delays the reply."""
_LIST_SHARE_FACTOR = 0.4
_SAME_CONVERSATION_FACTOR = 0.5
_ASSISTANT_CHAT_TEMPERATURE = 1.5
"""Those scores are fitted on few questions, so their margins are trusted less."""
_TYPICAL_CHARS = 200
_LABEL_CHARS = 60
_REPLIES_WITH_CONTEXT = 3
_MIN_REPLY_PROBABILITY = 0.3


def select_rows(ranking: Ranking, is_relevant: Array) -> list[int]:
    """Return the best relevant row, then those whose share of the odds is worth their length.

    One clear match leaves the others no share, while several similar ones are all returned.
    For a list, each further message of one conversation counts less.
    """
    intent, columns = ranking.query.intent, ranking.messages
    rows = np.array([row for row in ranking.order if is_relevant[row]], int)
    if intent.is_statement or not len(rows):
        return [int(row) for row in rows[:MAX_STATEMENT_GROUPS]]
    temperature = 1 if ranking.is_human_chat[rows[0]] else _ASSISTANT_CHAT_TEMPERATURE
    odds = np.exp((ranking.scores[rows] - ranking.scores[rows[0]]) / temperature)
    list_probability = max(intent.asks_list, intent.asks_summary)
    repeat_counts = _count_earlier_duplicates(ranking.conversation_indexes[rows])
    odds *= _SAME_CONVERSATION_FACTOR ** (list_probability * repeat_counts)
    lengths = (columns["stop"] - columns["start"] + _LABEL_CHARS)[rows] / _TYPICAL_CHARS
    shares = odds / odds.sum() / np.sqrt(lengths)
    min_share = _MIN_SHARE * _LIST_SHARE_FACTOR**list_probability
    others = [index for index in np.argsort(-shares) if index and shares[index] >= min_share]
    return [int(row) for row in rows[[0, *others]]]


def _count_earlier_duplicates(values: Array) -> Array:
    counts: Array = np.tril(values[:, None] == values, -1).sum(axis=1)
    return counts


def group_rows(ranking: Ranking, rows: Sequence[int]) -> list[Group]:
    """Return each of `rows` with the neighbour that it needs."""
    is_question, is_reply = ranking.has_trait(Trait.QUESTION), ranking.has_trait(Trait.REPLY)
    is_short_question = ranking.has_trait(Trait.SHORT_QUESTION)
    # "Biscuit!" means nothing without the question before it, nor a question without its answer.
    needs_previous = (ranking.is_short | is_reply) & (ranking.shift_values(is_question, -1) > 0)
    has_reply = ~is_reply & (ranking.shift_values(is_reply, 1) > 0)
    asks_replies = ranking.query.intent.asks_replies > _MIN_REPLY_PROBABILITY
    groups = []
    for rank, row in enumerate(rows):
        needs_reply = asks_replies and rank < _REPLIES_WITH_CONTEXT and has_reply[row]
        offset = 1 if is_short_question[row] or needs_reply else -1 if needs_previous[row] else 0
        has_context = rank < _REPLIES_WITH_CONTEXT or not is_reply[row]
        neighbour_row = ranking.get_neighbour_row(row, offset) if has_context else None
        groups.append(_build_group(ranking, row, neighbour_row))
    return groups


def group_nearest_exchanges(ranking: Ranking, is_relevant: Array, max_groups: int) -> list[Group]:
    """Return up to `max_groups` of the most similar messages, each with its request or reply."""
    groups: list[Group] = []
    is_reply, used_rows = ranking.has_trait(Trait.REPLY), set[int | None]()
    for row in np.argsort(-ranking.messages["similarity"], kind="stable").tolist():
        if is_relevant[row] and row not in used_rows and len(groups) < max_groups:
            neighbour_row = ranking.get_neighbour_row(row, -1 if is_reply[row] else 1)
            groups.append(_build_group(ranking, row, neighbour_row))
            used_rows |= {row, neighbour_row}
    return groups


def _build_group(ranking: Ranking, row: int, neighbour_row: int | None) -> Group:
    columns = ranking.messages
    rows = [row] if neighbour_row in (None, row) else [row, neighbour_row]
    return [
        RecallReference(
            "message",
            str(columns["id"][index]),
            round(float(ranking.scores[index]), 2),
            int(columns["start"][index]),
            int(columns["stop"][index]),
        )
        for index in rows
        if not ranking.is_non_answer[index]
    ]
