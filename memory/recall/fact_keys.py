"""Finds the facts that match a query. Each is also a key to the message that stated it."""

from datetime import date

from memorist.memory.account import Account
from memorist.memory.recall.features import EmbeddedQuery
from memorist.memory.recall.query import parse_query
from memorist.store import fact_search
from memorist.store.database import Connection
from memorist.store.fact_search import FactMatch
from memorist.store.passage_changes import SearchScope

MAX_FACTS = 4
MIN_SCORE = 0.65
_SHORT_QUERY_TERMS = 4
_STANDING_BOOST = 0.45


async def find_facts(account: Account, text: str) -> list[FactMatch]:
    """Return the current facts that share terms with `text`, without calling the embedder."""
    embedded = EmbeddedQuery(parse_query(text), None, None)
    async with account.db.connection() as conn:
        return await match_facts(conn, SearchScope(account.user_id), embedded, account.now().date())


async def match_facts(
    conn: Connection, scope: SearchScope, embedded: EmbeddedQuery, today: date
) -> list[FactMatch]:
    """Return up to `MAX_FACTS` current facts that are similar to the query or share its terms."""
    query, classifier = embedded.query, embedded.classifier
    return await fact_search.search_facts(
        conn,
        scope,
        [term.stem for term in query.terms],
        embedded.embedding if classifier else None,
        fact_search.FactScoring(
            unrelated=classifier.unrelated if classifier else 0,
            spread=max(classifier.related - classifier.unrelated, 0.1) if classifier else 1,
            # One shared word is enough in a short question, but means little in a long message.
            term_weight=MIN_SCORE if len(query.terms) <= _SHORT_QUERY_TERMS else MIN_SCORE / 2,
            standing_boost=_STANDING_BOOST * query.intent.advice,
            min_score=MIN_SCORE,
        ),
        today=today,
        limit=MAX_FACTS,
    )
