"""Searches a user's messages and facts, and extracts snippets of the hits."""

from dataclasses import replace
from datetime import date, datetime, time, tzinfo

from memorist.core.errors import InvalidInput
from memorist.core.limits import validate_name, validate_text
from memorist.core.text import to_single_line
from memorist.core.types import ProgressCallback, SearchHit
from memorist.memory.account import Account
from memorist.memory.recall import relevance
from memorist.memory.recall.corpus import load_corpus
from memorist.memory.recall.fact_keys import match_facts
from memorist.memory.recall.features import (
    WarningCallback,
    embed_queries,
)
from memorist.memory.recall.query import parse_query
from memorist.memory.recall.ranking import KeyScores, Ranking, rank_messages
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.store import excerpts
from memorist.store.database import Connection
from memorist.store.fact_search import FactMatch
from memorist.store.passage_changes import SearchScope

MAX_HITS = 10_000
_MIN_BEST_RELEVANCE = 0.55
_MIN_RELEVANCE = 0.3


async def search_messages(
    account: Account,
    query: str,
    *,
    limit: int = 10,
    agent: str | None = None,
    conversation: str | None = None,
    since: date | None = None,
    until: date | None = None,
    drop_unrelated: bool = False,
    progress: ProgressCallback | None = None,
    on_warning: WarningCallback | None = None,
) -> list[SearchHit]:
    """Return up to `limit` hits for `query`, best first. `since` and `until` are inclusive.

    A matching fact promotes its message, or is a hit itself if it has none. With `drop_unrelated`,
    hits that share neither a term, a date nor much meaning with `query` are left out.

    Passages without a vector are embedded first: for up to 30 seconds, or all of them if `progress`
    is given. `on_warning` is called if the embedder is unavailable.
    """
    text = validate_text(query, "query")
    if not isinstance(limit, int) or not 1 <= limit <= MAX_HITS:
        raise InvalidInput(f"The limit must be from 1 to {MAX_HITS:,}, not {limit!r}.")
    now = account.now()
    scope = SearchScope(
        account.user_id,
        None if agent is None else validate_name(agent, "agent"),
        None if conversation is None else validate_name(conversation, "conversation"),
        _to_datetime(since, time.min, now.tzinfo),
        _to_datetime(until, time.max, now.tzinfo),
    )
    if scope.since and scope.until and scope.since > scope.until:
        raise InvalidInput(f"The range starts ({since}) after it ends ({until}). Swap the dates.")
    corpus = await load_corpus(account, scope)
    if not (len(corpus.index) or corpus.has_facts):
        return []
    [embedded], corpus = await embed_queries(
        account,
        [parse_query(text, corpus.index.speakers)],
        corpus,
        is_explicit_search=True,
        progress=progress,
        on_warning=on_warning,
    )
    async with account.db.connection() as conn:
        facts = await match_facts(conn, scope, embedded, now.date()) if corpus.has_facts else []
        keys = KeyScores({f.message_id: f.score for f in reversed(facts) if f.message_id})
        ranking = await rank_messages(corpus, embedded, keys, result_count=limit)
        rows = _select_related_rows(ranking, now) if drop_unrelated else ranking.order
        hits = await _fetch_hits(conn, account.user_id, text, ranking, rows, limit)
    entered = [fact for fact in facts if fact.message_id is None and conversation is None]
    return _merge_hits(text, hits, entered)[:limit]


def extract_snippet(text: str, query: str, width: int) -> str:
    """Return the line of at most `width` characters from `text` with the most terms of `query`."""
    line = to_single_line(text)
    if len(line) <= width:
        return line
    query_terms = set(extract_terms(split_words(query)))
    start = max(
        range(0, len(line) - width // 2, width // 4),
        key=lambda offset: len(
            query_terms.intersection(extract_terms(split_words(line[offset : offset + width - 2])))
        ),
    )
    return to_single_line("…" * bool(start) + line[start:], width)


def _select_related_rows(ranking: Ranking, now: datetime) -> list[int]:
    scores, has_term = relevance.score_messages(ranking, now), ranking.messages["coverage"] > 0
    is_direct = has_term | (ranking.signals["date_match"] == 1) | (ranking.messages["named"])
    if not is_direct.any() and scores.max(initial=0) < _MIN_BEST_RELEVANCE:
        return []
    return [row for row in ranking.order if is_direct[row] or scores[row] >= _MIN_RELEVANCE]


async def _fetch_hits(
    conn: Connection, user_id: str, text: str, ranking: Ranking, rows: list[int], limit: int
) -> list[SearchHit]:
    """Load the first `limit` of `rows`, and any later one that may equal `text`."""
    columns = ranking.messages
    has_query_length = abs(columns["message_bytes"] - len(text.encode())) <= 2
    rows = rows[:limit] + [row for row in rows[limit:] if has_query_length[row]]
    scores = {int(columns["id"][row]): float(ranking.scores[row]) for row in rows}
    return await excerpts.fetch_search_hits(conn, user_id, scores)


def _merge_hits(text: str, hits: list[SearchHit], facts: list[FactMatch]) -> list[SearchHit]:
    """Return the messages that equal `text`, whatever their score, then `facts`, then the rest."""
    best_score = max((hit.score for hit in hits), default=0)
    fact_hits = [
        SearchHit(
            None, f.text, f.said_at, "user", None, None, None, None, best_score + f.score, f.id
        )
        for f in facts
    ]
    exact_score = max((hit.score for hit in fact_hits), default=best_score) + 1
    exact_hits = [
        replace(hit, score=exact_score) for hit in hits if hit.text.strip() == text.strip()
    ]
    return [*exact_hits, *fact_hits, *(hit for hit in hits if hit.text.strip() != text.strip())]


def _to_datetime(value: date | None, default_time: time, zone: tzinfo | None) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, date):
        raise InvalidInput(f"since and until must be dates or times, not {value!r}.")
    timestamp = value if isinstance(value, datetime) else datetime.combine(value, default_time)
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)
