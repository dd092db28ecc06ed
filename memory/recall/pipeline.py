"""Selects the messages, facts and summary to quote in a prompt."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile, zip_longest
from typing import TypeVar
from uuid import UUID

import numpy as np

from memorist.core.options import RecallMode
from memorist.core.tokens import truncate_to_tokens
from memorist.core.types import Quote, RecallReference
from memorist.memory.account import Account
from memorist.memory.recall import relevance, selection
from memorist.memory.recall.corpus import Corpus, load_corpus
from memorist.memory.recall.fact_keys import match_facts
from memorist.memory.recall.features import (
    EmbeddedQuery,
    embed_queries,
)
from memorist.memory.recall.packing import pack_groups
from memorist.memory.recall.query import parse_query, split_message, strip_shared_header
from memorist.memory.recall.ranking import KeyScores, Ranking, rank_messages
from memorist.memory.recall.rendering import load_sources
from memorist.memory.recall.secrets import (
    MIN_SUSPICION,
    ItemKey,
    find_withheld_sentences,
    get_item_key,
)
from memorist.memory.recall.selection import Group
from memorist.memory.recall.summary_keys import match_summaries, select_summaries
from memorist.memory.recall.trimming import trim_source
from memorist.store import messages, summaries
from memorist.store.database import Connection
from memorist.store.passage_changes import SearchScope

T = TypeVar("T")

_TOKENS_PER_GROUP = 25
_TAIL_MESSAGES = 4
_TAIL_BUDGET_RATIO = 1 / 3
_PRIORITY_GROUPS = 3
_MAX_FOLLOW_UP_TERMS = 4
_MIN_FOLLOW_UP_PROBABILITY = 0.2
_MAX_SMALL_TALK_PROBABILITY = 0.8


@dataclass(frozen=True, slots=True)
class RecallRequest:
    query: str
    max_tokens: int
    mode: RecallMode = "hybrid"
    agent: str | None = None
    conversation_id: UUID | None = None
    window_start: int | None = None
    """The conversation's messages from this position on are already in the prompt."""
    previous_exchange: tuple[str, ...] = ()
    include_summaries: bool = True
    include_facts: bool = True
    max_exchanges: int = 3
    """Applies to the `messages` mode only."""
    is_explicit_search: bool = False
    """Treat the query as a question about the user, however it is worded."""

    def get_scope(self, user_id: str) -> SearchScope:
        """Return the scope of the agent's messages that are outside the window."""
        current, start = self.conversation_id, self.window_start
        window = (current, start) if current and start is not None else None
        return SearchScope(user_id, self.agent, window=window)


@dataclass(frozen=True, slots=True)
class RecallResult:
    quotes: list[Quote]
    asks_about_user: bool = False
    """The message asks what only the user's own words can answer, so the model must not guess."""


@dataclass(slots=True)
class _Selection:
    """One query's items in packing order, and the probability that each holds a secret."""

    groups: list[Group] = field(default_factory=list)
    suspicions: dict[ItemKey, float] = field(default_factory=dict)
    shared_terms: frozenset[str] = frozenset()


async def recall_quotes(account: Account, request: RecallRequest) -> list[Quote]:
    return (await recall_memories(account, request)).quotes


async def recall_memories(account: Account, request: RecallRequest) -> RecallResult:
    """Return the quotes relevant to `request.query`, if any, that render within `max_tokens`."""
    if request.mode == "off" or request.max_tokens <= 0:
        return RecallResult([])
    corpus = await load_corpus(account, request.get_scope(account.user_id))
    queries, selections = await _search_parts(account, request, request.query, corpus)
    # Text that most messages share is no evidence. Only the search shows which that is.
    if (text := strip_shared_header(request.query, selections[0].shared_terms)) != request.query:
        queries, selections = await _search_parts(account, request, text, corpus)
    quotes = await _build_quotes(account, queries, selections, request.max_tokens)
    return RecallResult(quotes, queries[0].query.intent.asks_about_user(text))


async def _search_parts(
    account: Account, request: RecallRequest, text: str, corpus: Corpus
) -> tuple[list[EmbeddedQuery], list[_Selection]]:
    """Search for each part of `text`. A follow-up inherits the previous request's subject."""
    speakers = corpus.index.speakers
    parts = [parse_query(part, speakers) for part in split_message(text)]
    previous_text = request.previous_exchange[0] if request.previous_exchange else ""
    may_follow_up = (
        previous_text and len(parts) == 1 and len(parts[0].terms) <= _MAX_FOLLOW_UP_TERMS
    )
    if may_follow_up:
        parts.append(parse_query(parts[0].text, speakers, split_message(previous_text)[0]))
    queries, corpus = await embed_queries(
        account,
        parts,
        corpus,
        is_explicit_search=request.is_explicit_search,
        delays_reply=True,
    )
    if may_follow_up:
        is_follow_up = queries[0].query.intent.follows_up >= _MIN_FOLLOW_UP_PROBABILITY
        queries = [queries[1 if is_follow_up else 0]]
    advice = max(embedded.query.intent.advice for embedded in queries)
    async with account.db.connection() as conn:
        return queries, [
            await _select_items(conn, account, request, corpus, embedded, advice)
            for embedded in queries
        ]


async def _select_items(
    conn: Connection,
    account: Account,
    request: RecallRequest,
    corpus: Corpus,
    embedded: EmbeddedQuery,
    advice: float,
) -> _Selection:
    """Return the relevant items of all memory layers. `advice` is that of the whole message."""
    intent, scope = embedded.query.intent, corpus.scope
    result = _Selection()
    if intent.small_talk > _MAX_SMALL_TALK_PROBABILITY:
        return result
    has_facts = request.mode == "hybrid" and request.include_facts and corpus.has_facts
    facts = await match_facts(conn, scope, embedded, account.now().date()) if has_facts else []
    summary_matches = []
    if request.mode != "messages" and request.include_summaries:
        summary_matches = await match_summaries(conn, scope, embedded, request.conversation_id)

    groups: list[Group] = []
    if request.mode != "summary":
        keys = KeyScores(
            {fact.message_id: fact.score for fact in reversed(facts) if fact.message_id},
            {
                corpus.index.get_first_place(match.summary.conversation_id): match.score
                for match in summary_matches
            },
        )
        ranking = await rank_messages(corpus, embedded, keys)
        groups = _select_messages(account, request, ranking, advice)
        result.shared_terms, result.suspicions = (
            ranking.features.matches.shared_terms,
            _list_suspicions(ranking),
        )
    result.suspicions |= {("fact", str(fact.id)): 1 for fact in facts if fact.is_secret}

    threshold = 0 if groups else relevance.get_threshold(intent)
    items = [
        RecallReference("fact", str(f.id), round(f.score, 2)) for f in facts if f.score >= threshold
    ]
    is_only_layer = request.mode == "summary"
    items += select_summaries(
        summary_matches, intent, request.max_tokens, is_only_layer=is_only_layer
    )
    if intent.resumes > 0.5 or (intent.requests_summary and not groups):
        items += await _select_previous_tail(conn, account, request)
    priority_count = 0 if intent.requests_summary else _PRIORITY_GROUPS
    result.groups = [
        *groups[:priority_count],
        *([item] for item in items),
        *groups[priority_count:],
    ]
    return result


def _select_messages(
    account: Account, request: RecallRequest, ranking: Ranking, advice: float
) -> list[Group]:
    is_relevant = relevance.compute_relevance_mask(ranking, account.now())
    if request.mode == "messages":
        return selection.group_nearest_exchanges(ranking, is_relevant, request.max_exchanges)
    rows = selection.select_rows(ranking, is_relevant)
    if advice > 0.5 or not ranking.query.intent.is_statement:
        rows = _interleave_lists([rows, relevance.select_preference_rows(ranking, advice)])
    max_groups = request.max_tokens // _TOKENS_PER_GROUP + 1
    return selection.group_rows(ranking, list(dict.fromkeys(rows))[:max_groups])


def _list_suspicions(ranking: Ranking) -> dict[ItemKey, float]:
    """Return each message's probability of a secret. A short answer has its question's."""
    own = ranking.messages["secret"]
    suspicions = np.maximum(own, ranking.shift_values(own, -1) * ranking.is_short)
    keys = (("message", str(message_id)) for message_id in ranking.messages["id"].tolist())
    return dict(zip(keys, suspicions.tolist(), strict=True))


async def _select_previous_tail(
    conn: Connection, account: Account, request: RecallRequest
) -> list[RecallReference]:
    """On a first turn, return the previous conversation's last messages if it is unsummarized."""
    is_first_turn = request.window_start == 1 and not request.previous_exchange
    if request.mode != "hybrid" or request.conversation_id is None or not is_first_turn:
        return []
    previous_id = await summaries.fetch_unconsolidated_previous(
        conn, account.user_id, agent=request.agent, current=request.conversation_id
    )
    if previous_id is None:
        return []
    tail = await messages.fetch_latest_messages(conn, account.user_id, previous_id, _TAIL_MESSAGES)
    tokens_each = int(request.max_tokens * _TAIL_BUDGET_RATIO) // _TAIL_MESSAGES
    return [
        RecallReference("message", str(message.id), 0, 0, len(text))
        for message in reversed(tail)
        if (text := truncate_to_tokens(message.content, tokens_each))
    ]


async def _build_quotes(
    account: Account,
    queries: Sequence[EmbeddedQuery],
    selections: Sequence[_Selection],
    max_tokens: int,
) -> list[Quote]:
    """Load, trim and pack the items of `selections`, taking one from each in turn."""
    groups = _interleave_lists(each.groups for each in selections)
    # Load one quote per item. The reversal lets its highest-priority reference win.
    references = {(item.kind, item.id): item for group in reversed(groups) for item in group}
    if not (sources := await load_sources(account, list(references.values()))):
        return []
    # Messages that were never ranked, such as the previous conversation's last, are all suspected.
    suspicions: dict[ItemKey, float] = {
        key: MIN_SUSPICION for key in references if key[0] == "message"
    }
    suspicions |= dict(chain.from_iterable(each.suspicions.items() for each in selections))
    quotes = [source.quote for source in sources]
    withheld = await find_withheld_sentences(account, quotes, suspicions, queries)
    terms = {term.stem for embedded in queries for term in embedded.query.terms}
    context_keys = {(item.kind, item.id) for group in groups for item in group[1:]}
    trimmed = {
        key: trim_source(source, terms, withheld, is_context=key in context_keys)
        for key, source in zip(map(get_item_key, quotes), sources, strict=True)
    }
    # A neighbour is left out with the item that needed it.
    source_groups = [
        list(filter(None, takewhile(bool, (trimmed.get((item.kind, item.id)) for item in group))))
        for group in groups
    ]
    if any(source.may_block for group in source_groups for source in group):
        return await asyncio.to_thread(pack_groups, source_groups, max_tokens)
    return pack_groups(source_groups, max_tokens)


def _interleave_lists(lists: Iterable[Sequence[T]]) -> list[T]:
    return [item for items in zip_longest(*lists) for item in items if item is not None]
