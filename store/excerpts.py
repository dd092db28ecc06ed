"""Fetches the text of search results.

Arrays are passed as `(SELECT value)`, or Postgres would plan each query again for their length.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from uuid import UUID

from memorist.core.types import SearchHit, StoredRole
from memorist.store.database import Connection, fetch_all

# A denial is never current, and what it says stays true.
_IS_OUTDATED = "until <= %(today)s AND NOT denied"


@dataclass(frozen=True, slots=True)
class Excerpt:
    id: int
    text: str
    at: datetime
    role: StoredRole
    name: str | None
    conversation_id: UUID
    outdated: date | None
    """The end date of a fact from this message or, for a reply, from the request it may repeat."""


@dataclass(frozen=True, slots=True)
class SummaryExcerpt:
    conversation_id: UUID
    text: str
    at: datetime
    outdated: date | None
    """The earliest end date of a fact from this conversation."""


async def fetch_search_hits(
    conn: Connection, user_id: str, scores: Mapping[int, float]
) -> list[SearchHit]:
    """Return whole messages in the order of `scores`, which maps message id to score."""
    return await fetch_all(
        conn,
        SearchHit,
        """SELECT m.*, score
           FROM unnest((SELECT %(ids)b::bigint[]), (SELECT %(scores)b::float8[]))
                WITH ORDINALITY AS requested (message_id, score, n),
                LATERAL (SELECT m.id, content AS text, at, role, name, conversation_id, source_id,
                                (SELECT session_id FROM conversations WHERE id = conversation_id)
                                AS conversation
                         FROM messages m WHERE id = message_id AND user_id = %(user)s
                         AND NOT forgotten OFFSET 0) m
           ORDER BY n""",
        {"user": user_id, "ids": list(scores), "scores": list(scores.values())},
    )


async def fetch_message_excerpts(
    conn: Connection, user_id: str, spans: Sequence[tuple[int, int, int | None]], today: date
) -> dict[int, Excerpt]:
    """Return excerpts by message id. Each of `spans` is a message id, a start and an end."""
    if not spans:
        return {}
    ids, starts, stops = map(list, zip(*spans, strict=True))
    rows = await fetch_all(
        conn,
        Excerpt,
        f"""SELECT m.*
           FROM unnest((SELECT %(ids)s::bigint[]), (SELECT %(starts)s::int[]),
                       (SELECT %(stops)s::int[]))
                AS requested (message_id, start, stop),
                LATERAL (SELECT id, at, role, name, conversation_id,
                                substr(content, start + 1,
                                       coalesce(stop - start, octet_length(content))) AS text,
                                (SELECT min(until) FROM statements
                                 WHERE {_IS_OUTDATED} AND message_id =
                                 CASE role WHEN 'assistant' THEN parent ELSE m.id END) AS outdated
                         FROM messages m WHERE id = message_id AND user_id = %(user)s
                         AND NOT forgotten OFFSET 0) m""",
        {"ids": ids, "starts": starts, "stops": stops, "user": user_id, "today": today},
    )
    return {excerpt.id: excerpt for excerpt in rows}


async def fetch_summary_excerpts(
    conn: Connection, user_id: str, ids: Sequence[UUID], today: date
) -> dict[UUID, SummaryExcerpt]:
    if not ids:
        return {}
    rows = await fetch_all(
        conn,
        SummaryExcerpt,
        f"""SELECT id AS conversation_id, summary AS text, updated_at AS at,
                  (SELECT min(until) FROM statements s JOIN messages m ON m.id = s.message_id
                   WHERE s.user_id = c.user_id AND {_IS_OUTDATED} AND m.conversation_id = c.id)
                  AS outdated
           FROM conversations c WHERE id = ANY(%(ids)s) AND user_id = %(user)s AND summary <> ''""",
        {"ids": list(ids), "user": user_id, "today": today},
    )
    return {excerpt.conversation_id: excerpt for excerpt in rows}
