"""Measures the false negatives and false positives of recall's relevance threshold."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from importlib import resources
from typing import Any

from memorist.core.limits import RECALL_TOKENS
from memorist.core.settings import Settings
from memorist.core.tokens import count_tokens
from memorist.evals.scratch_database import import_history, open_scratch_database
from memorist.memory.account import Account, open_account
from memorist.memory.recall.pipeline import RecallRequest, recall_quotes
from memorist.memory.recall.rendering import render_quotes

_PREFERENCE_TOKENS = 400
_CONVERSATION_INTERVAL = timedelta(days=6)


@dataclass(frozen=True, slots=True)
class QueryKindResult:
    """The outcome for one kind of query.

    `wrong` lists the misclassified queries, and `missed` those that correctly triggered recall but
    whose evidence was not retrieved.
    """

    kind: str
    should_recall: bool
    queries: int
    wrong: list[str]
    missed: list[str]
    mean_tokens: int


async def evaluate_relevance(settings: Settings) -> list[QueryKindResult]:
    """Import the history in `gate.toml` and score each kind of its labelled queries."""
    dataset = tomllib.loads((resources.files(__package__) / "gate.toml").read_text("utf-8"))
    negatives = {kind: dict.fromkeys(queries, "") for kind, queries in dataset["nothing"].items()}
    async with open_scratch_database(settings) as scratch:
        account = await open_account("gate", scratch)
        records = _build_records(account, dataset["conversations"])
        await import_history(account, "gate.toml", records)
        kinds = dataset["recall"] | negatives
        results = [await _score_kind(account, kind, evidence) for kind, evidence in kinds.items()]

        account, preferences = await open_account("preferences", scratch), dataset["preferences"]
        conversations = [[text, "Noted."] for text in preferences.values()]
        records = _build_records(account, conversations + dataset["conversations"])
        await import_history(account, "gate.toml", records)
        return [
            *results,
            await _score_kind(account, "preferences", preferences, _PREFERENCE_TOKENS),
        ]


def _build_records(account: Account, conversations: list[list[str]]) -> Iterator[dict[str, Any]]:
    for index, texts in enumerate(conversations):
        at = account.now() - (len(conversations) - index) * _CONVERSATION_INTERVAL
        for position, text in enumerate(texts):
            role = "assistant" if position % 2 else "user"
            yield {"conversation": str(index), "role": role, "content": text, "at": at}


async def _score_kind(
    account: Account, kind: str, evidence: dict[str, str], max_tokens: int = RECALL_TOKENS
) -> QueryKindResult:
    blocks = {
        query: render_quotes(await recall_quotes(account, RecallRequest(query, max_tokens)))
        for query in evidence
    }
    should_recall = any(evidence.values())
    return QueryKindResult(
        kind,
        should_recall,
        len(blocks),
        wrong=[query for query, block in blocks.items() if bool(block) != should_recall],
        missed=[query for query, block in blocks.items() if block and evidence[query] not in block],
        mean_tokens=sum(map(count_tokens, blocks.values())) // len(blocks),
    )
