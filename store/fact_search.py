"""Searches a user's current facts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime

from pgvector import HalfVector

from memorist.models.embeddings import EmbeddingBatch
from memorist.store.database import Connection, fetch_all
from memorist.store.facts import IS_CURRENT, IS_SECRET, IS_STANDING
from memorist.store.passage_changes import SearchScope


@dataclass(frozen=True, slots=True)
class FactScoring:
    """A fact's score is its similarity, plus `term_weight` for each term shared with the query.

    The similarity is 0 at a cosine of `unrelated`, and 1 at `unrelated + spread`. A standing fact,
    such as an allergy, also gets `standing_boost`.
    """

    unrelated: float
    spread: float
    term_weight: float
    standing_boost: float
    min_score: float


@dataclass(frozen=True, slots=True)
class FactMatch:
    """`message_id` is None for a fact that was entered directly."""

    id: int
    text: str
    said_at: datetime
    message_id: int | None
    is_secret: bool
    score: float


async def search_facts(
    conn: Connection,
    scope: SearchScope,
    terms: Sequence[str],
    query: EmbeddingBatch | None,
    scoring: FactScoring,
    *,
    today: date,
    limit: int,
) -> list[FactMatch]:
    """Return the best `limit` facts of the user and time range of `scope`."""
    return await fetch_all(
        conn,
        FactMatch,
        f"""SELECT * FROM (
                SELECT id, text, said_at, message_id, {IS_SECRET} AS is_secret,
                    CASE WHEN embedder = %(embedder)s
                         THEN greatest(0, -(vector <#> (SELECT %(vector)b::halfvec))
                                          - %(unrelated)s) / %(spread)s ELSE 0 END
                    + CASE WHEN terms && %(terms)s::text[] THEN %(term_weight)s *
                        (SELECT count(*) FROM unnest(terms) t WHERE t = ANY(%(terms)s::text[]))
                        ELSE 0 END
                    + {IS_STANDING}::int * %(standing_boost)s::float8 AS score
                FROM statements WHERE user_id = %(user_id)s AND id = fact_id AND {IS_CURRENT}
                AND said_at <@ tstzrange(%(since)s, %(until)s, '[]') OFFSET 0
            ) scored WHERE score >= %(min_score)s ORDER BY score DESC, id DESC LIMIT %(limit)s""",
        asdict(scoring)
        | {
            "user_id": scope.user_id,
            "since": scope.since,
            "until": scope.until,
            "terms": list(terms),
            "embedder": query and query.identity,
            "vector": query and HalfVector(query.vectors[0]),
            "today": today,
            "limit": limit,
        },
    )
