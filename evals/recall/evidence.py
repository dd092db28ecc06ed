"""Measures the fraction of each question's evidence that recall and the baselines retrieve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from memorist.core.errors import InvalidInput
from memorist.core.limits import RECALL_TOKENS
from memorist.core.settings import Settings
from memorist.core.tokens import count_tokens
from memorist.core.types import Message, ProgressCallback
from memorist.evals.recall import baselines
from memorist.evals.recall.datasets import History, Question
from memorist.evals.scratch_database import import_history, open_scratch_database
from memorist.memory.account import Account, open_account
from memorist.memory.recall.columns import Array
from memorist.memory.recall.pipeline import RecallRequest, recall_quotes
from memorist.memory.recall.rendering import render_quotes
from memorist.memory.recall.search import search_messages
from memorist.store import conversations, messages

DEPTHS = (5, 10, 20)
METHODS = ("hybrid", "cosine", "bm25")
ALL = "all"

_Retrieval = tuple[list[int], list[int], int]
"""The ranked message ids, the ids within the token budget, and their token count."""


@dataclass(frozen=True, slots=True)
class RecallScore:
    """Mean evidence recall in the top 5, 10 and 20 messages and within the token budget.

    `tokens` is the mean number of budget tokens used.
    """

    kind: str
    method: str
    questions: int
    at_5: float
    at_10: float
    at_20: float
    in_budget: float
    tokens: float


@dataclass(frozen=True, slots=True)
class RecallReport:
    """The scores of one run. `skipped` counts questions whose evidence matches no message."""

    embedder: str
    histories: int
    skipped: int
    budget_tokens: int
    rows: list[RecallScore]


_Scores = dict[tuple[str, str], list[tuple[float, ...]]]
"""By question kind and method: one tuple of `RecallScore` values per question."""


async def evaluate_recall(
    histories: Sequence[History], settings: Settings, progress: ProgressCallback | None = None
) -> RecallReport:
    """Import each history into a scratch database and score every method on its questions."""
    scores: _Scores = defaultdict(list)
    async with open_scratch_database(settings) as scratch:
        for index, history in enumerate(histories):
            if progress:
                progress(index, len(histories))
            account = await open_account(f"history {index}", scratch)
            await _score_history(account, history, scores)
        embedder = await account.embedder.get_identity()
    if not scores:
        raise InvalidInput("No question's evidence names a message. Give the messages an `id`.")
    rows = []
    for kind in [*sorted({kind for kind, _ in scores} - {ALL}), ALL]:
        for method in METHODS:
            means = np.mean(scores[kind, method], axis=0).round(4).tolist()
            rows.append(RecallScore(kind, method, len(scores[kind, method]), *means))
    skipped = sum(len(history.questions) for history in histories) - rows[-1].questions
    return RecallReport(embedder, len(histories), skipped, RECALL_TOKENS, rows)


async def _score_history(account: Account, history: History, scores: _Scores) -> None:
    await import_history(account, history.name, history.messages)
    history_messages: list[Message] = []
    async with account.db.connection() as conn:
        for conversation in await conversations.fetch_latest_conversations(conn, account.user_id):
            history_messages += await messages.fetch_messages(
                conn, account.user_id, conversation.id
            )
    ids = {message.source_id: message.id for message in history_messages}
    questions = [q for q in history.questions if not ids.keys().isdisjoint(q.evidence)]
    if not questions:
        return
    # Relative dates in questions are resolved against the end of the history.
    end_time = max(message.at for message in history_messages)
    account = replace(account, clock=lambda: end_time)
    texts = [f"{m.name}: {m.content}" if m.name else m.content for m in history_messages]
    queries = [question.question for question in questions]
    cosines = await baselines.score_cosine(account.embedder, texts, queries)
    baseline_scores = zip(cosines, baselines.score_bm25(texts, queries), strict=True)
    token_counts = [count_tokens(text) for text in texts]

    for question, rows in zip(questions, baseline_scores, strict=True):
        evidence = {ids[source] for source in question.evidence if source in ids}
        retrievals = [await _retrieve_hybrid(account, question)]
        retrievals += [_retrieve_baseline(row, history_messages, token_counts) for row in rows]
        for method, (ranked, in_budget, tokens) in zip(METHODS, retrievals, strict=True):
            cutoffs = [*(ranked[:depth] for depth in DEPTHS), in_budget]
            recalls = tuple(len(evidence.intersection(top)) / len(evidence) for top in cutoffs)
            for kind in {question.kind, ALL}:
                scores[kind, method].append((*recalls, tokens))


async def _retrieve_hybrid(account: Account, question: Question) -> _Retrieval:
    hits = await search_messages(account, question.question, limit=max(DEPTHS))
    recalled = await recall_quotes(account, RecallRequest(question.question, RECALL_TOKENS))
    in_budget = [int(quote.source.id) for quote in recalled if quote.source.kind == "message"]
    return [hit.id for hit in hits if hit.id], in_budget, count_tokens(render_quotes(recalled))


def _retrieve_baseline(
    scores: Array, history_messages: Sequence[Message], token_counts: Sequence[int]
) -> _Retrieval:
    """Rank `history_messages` by `scores`, and take whole messages until the budget is full."""
    order = np.argsort(-scores, kind="stable")[:RECALL_TOKENS].tolist()
    ranked = [history_messages[n].id for n in order]
    totals = [
        total for total in accumulate(token_counts[n] for n in order) if total <= RECALL_TOKENS
    ]
    return ranked, ranked[: len(totals)], max(totals, default=0)
