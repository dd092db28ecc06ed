"""Writes the search index: passages, their keywords and their vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap

from pgvector import HalfVector

from memorist.core.types import Message
from memorist.models.embeddings import Vectors
from memorist.store import vectors
from memorist.store.database import Connection, fetch_all, fetch_value, to_json_rows

_COLUMNS = """message_id, at, conversation_id, position, part, traits, size, speaker, start, stop,
    terms"""
_INSERT = f"""
    INSERT INTO passages (user_id, {_COLUMNS})
    SELECT %(user)s, {_COLUMNS} FROM json_to_recordset(%(rows)s::json) AS given (
        message_id bigint, at timestamptz, conversation_id uuid, position int, part smallint,
        traits smallint, size smallint, speaker text, start int, stop int, terms text)"""

MAX_TERM_COUNT = 3
"""A term's frequency in a passage is stored up to this value."""

# Two ranges, because `<>` would read every one of the user's index entries.
_STALE = " UNION ALL ".join(
    f"""(SELECT message_id, part FROM passages
         WHERE user_id = %(user)s AND embedder {operator} %(embedder)s
         ORDER BY embedder DESC, message_id DESC LIMIT %(limit)s)"""
    for operator in "<>"
)


@dataclass(frozen=True, slots=True)
class Passage:
    """`message.content[start:stop]`, with its term frequencies."""

    message: Message
    part: int
    start: int
    stop: int
    traits: int
    terms: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class UnembeddedPassage:
    message_id: int
    part: int
    text: str


def format_term(term: str, count: int) -> str:
    """Return the stored form of a `term` that occurs `count` times in a passage."""
    return term if count == 1 else f"{term}:{min(count, MAX_TERM_COUNT)}"


async def insert_passages(conn: Connection, user_id: str, passages: Sequence[Passage]) -> None:
    rows = [
        {
            "message_id": passage.message.id,
            "at": passage.message.at.isoformat(),
            "conversation_id": passage.message.conversation_id,
            "position": passage.message.position,
            "part": passage.part,
            "traits": passage.traits,
            "size": sum(passage.terms.values()),
            "speaker": passage.message.name or "",
            "start": passage.start,
            "stop": passage.stop,
            "terms": " ".join(starmap(format_term, passage.terms.items())),
        }
        for passage in passages
    ]
    await conn.execute(_INSERT, {"user": user_id, "rows": to_json_rows(rows)})


async def delete_passages(conn: Connection, user_id: str, message_ids: Sequence[int]) -> None:
    await conn.execute(
        "DELETE FROM passages WHERE message_id = ANY(%s) AND user_id = %s",
        [list(message_ids), user_id],
    )


async def fetch_unembedded_passages(
    conn: Connection, user_id: str, identity: str, limit: int
) -> list[UnembeddedPassage]:
    """Return the newest `limit` passages that have no vector from the embedder `identity`."""
    return await fetch_all(
        conn,
        UnembeddedPassage,
        f"""SELECT message_id, part,
                   (SELECT substr(content, start + 1, stop - start)
                    FROM passages p JOIN messages m ON m.id = p.message_id
                    WHERE (p.message_id, p.part) = (stale.message_id, stale.part)) AS text
            FROM ({_STALE} ORDER BY message_id DESC LIMIT %(limit)s) stale""",
        {"user": user_id, "embedder": vectors.get_embedder_key(identity), "limit": limit},
    )


async def count_unembedded(
    conn: Connection, user_id: str, identity: str, limit: int | None = None
) -> int:
    count: int = await fetch_value(
        conn,
        f"SELECT count(*) FROM ({_STALE}) stale",
        {"user": user_id, "embedder": vectors.get_embedder_key(identity), "limit": limit},
    )
    return count


async def set_vectors(
    conn: Connection,
    user_id: str,
    identity: str,
    passages: Sequence[UnembeddedPassage],
    rows: Vectors,
) -> None:
    """Store `rows` as the vectors of `passages`, except those deleted or resized since."""
    # `user_id` is checked in a CASE. In a WHERE, the planner would estimate one passage for a new
    # user, and scan all of that user's passages for each vector.
    await conn.execute(
        """UPDATE passages p
           SET embedder = %(embedder)s, vector = new.vector, written_by = DEFAULT
           FROM (SELECT (SELECT CASE WHEN user_id = %(user)s AND stop - start = chars THEN ctid END
                         FROM passages WHERE (message_id, part) = (id, nth)) AS row_id, vector
                 FROM unnest((SELECT %(ids)b::bigint[]), (SELECT %(parts)b::smallint[]),
                             (SELECT %(chars)b::int[]), (SELECT %(rows)b::halfvec[]))
                      AS given (id, nth, chars, vector) OFFSET 0) new
           WHERE p.ctid = new.row_id""",
        {
            "user": user_id,
            "embedder": vectors.get_embedder_key(identity),
            "ids": [passage.message_id for passage in passages],
            "parts": [passage.part for passage in passages],
            "chars": [len(passage.text) for passage in passages],
            "rows": [HalfVector(row) for row in rows],
        },
    )
