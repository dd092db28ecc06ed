"""Queries on `statements`, the facts derived from them, and `examined_messages`."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pgvector import HalfVector
from psycopg.types.json import Jsonb

from memorist.core.facts import SECRET_TOPIC_PATTERN, STANDING_TOPICS, Fact, Review, Statement
from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.locks import acquire_transaction_lock

if TYPE_CHECKING:
    pass

_COLUMNS = [field.name for field in fields(Statement)]
_WRITABLE_COLUMNS = [name for name in _COLUMNS if name not in ("id", "fact_id")]
_CHRONOLOGICAL_ORDER = "ORDER BY said_at, message_id NULLS LAST, id"

STATEMENT_COLUMNS = ", ".join(_COLUMNS)
IS_CURRENT = """(review <> 'unverified' AND since <= %(today)s
                 AND (until IS NULL OR until > %(today)s))"""
IS_SECRET = f"topic ~ '{SECRET_TOPIC_PATTERN.pattern}'"
IS_STANDING = f"(topic IN {STANDING_TOPICS} AND NOT denied)"


class ProfileStatement(NamedTuple):
    """The columns of a statement that the profile needs, which every turn reads."""

    fact_id: int
    topic: str
    value: str
    text: str
    denied: bool
    review: Review
    fields: dict[str, Any] | None
    traits: dict[str, Any] | None
    restarts_profile: bool
    is_current: bool


async def lock_facts(conn: Connection, user_id: str) -> None:
    """Serialize writers of this user's facts until the transaction ends."""
    await acquire_transaction_lock(conn, f"facts {user_id}")


async def insert_statement(conn: Connection, user_id: str, statement: Statement) -> int:
    """Insert `statement` as a fact of its own, unless it is rejected, and return its id."""
    new_id: int = await fetch_value(
        conn,
        f"""INSERT INTO statements (id, fact_id, user_id, {", ".join(_WRITABLE_COLUMNS)})
            SELECT id, CASE WHEN %s THEN id END, %s{", %s" * len(_WRITABLE_COLUMNS)}
            FROM nextval(pg_get_serial_sequence('statements', 'id')) id RETURNING id""",
        [statement.review != "rejected", user_id, *_get_writable_values(statement)],
    )
    return new_id


async def update_statements(
    conn: Connection, user_id: str, statements: Sequence[Statement]
) -> None:
    """Write `statements`. A changed text loses its vector."""
    await conn.cursor().executemany(
        f"""UPDATE statements SET {", ".join(f"{name} = %s" for name in _WRITABLE_COLUMNS)},
                   fact_id = %s, embedder = CASE WHEN text = %s THEN embedder END
            WHERE id = %s AND user_id = %s""",
        [(*_get_writable_values(s), s.fact_id, s.text, s.id, user_id) for s in statements],
    )


def _get_writable_values(statement: Statement) -> list[Any]:
    values = (getattr(statement, name) for name in _WRITABLE_COLUMNS)
    return [Jsonb(value) if isinstance(value, dict) else value for value in values]


async def delete_statements(conn: Connection, user_id: str, ids: Sequence[int]) -> None:
    await conn.execute(
        "DELETE FROM statements WHERE id = ANY(%s) AND user_id = %s", [list(ids), user_id]
    )


async def fetch_statements(conn: Connection, user_id: str) -> list[Statement]:
    """Return the user's statements in chronological order."""
    return await fetch_statements_where(conn, user_id, "review <> 'rejected'")


async def fetch_statements_by(
    conn: Connection,
    user_id: str,
    column: Literal["id", "fact_id", "message_id", "ended_by", "topic"],
    values: Iterable[int | str],
) -> list[Statement]:
    """Return the statements whose `column` is in `values`, in chronological order."""
    return await fetch_statements_where(conn, user_id, f"{column} = ANY(%s)", list(values))


async def fetch_statements_where(
    conn: Connection, user_id: str, condition: str, *params: Any
) -> list[Statement]:
    query = f"""SELECT {STATEMENT_COLUMNS} FROM statements WHERE user_id = %s AND {condition}
                {_CHRONOLOGICAL_ORDER}"""
    return await fetch_all(conn, Statement, query, [user_id, *params])


async def fetch_profile_statements(
    conn: Connection, user_id: str, today: date
) -> list[ProfileStatement]:
    """Return the statements that are current and no secret, or restart the profile, in order."""
    is_shown = f"({IS_CURRENT} AND NOT {IS_SECRET} AND fact_id IS NOT NULL)"
    cursor = await conn.cursor(binary=True).execute(
        f"""SELECT fact_id, topic, value, text, denied, review, nullif(fields, '{{}}'),
                   nullif(traits, '{{}}'), restarts_profile, {is_shown}
            FROM statements WHERE user_id = %(user)s AND ({is_shown} OR restarts_profile)
            {_CHRONOLOGICAL_ORDER}""",
        {"user": user_id, "today": today},
    )
    return list(map(ProfileStatement._make, await cursor.fetchall()))


async def fetch_facts(
    conn: Connection,
    user_id: str,
    *,
    history: bool,
    ids: Sequence[int] | None = None,
    today: date | None = None,
) -> list[Fact]:
    """Return facts, oldest first, with their status on `today` (default: the server's date)."""
    return await fetch_all(
        conn,
        Fact,
        f"""SELECT id, text, topic, quote, message_id, origin, said_at, until, value,
                   first_since AS since, message_ids,
                   CASE WHEN {IS_CURRENT} THEN 'current'
                        WHEN until <= greatest(%(today)s, first_since) THEN 'ended'
                        WHEN review = 'unverified' THEN 'unverified' ELSE 'future' END AS status
            FROM statements s, LATERAL (
                SELECT min(since) AS first_since,
                       array_remove(array_agg(DISTINCT message_id), NULL) AS message_ids
                FROM statements WHERE user_id = s.user_id AND fact_id = s.id) sources
            WHERE user_id = %(user)s AND id = fact_id AND {"true" if history else IS_CURRENT}
              {"" if ids is None else "AND id = ANY(%(ids)s)"}
            ORDER BY first_since, said_at, id""",
        {
            "user": user_id,
            "today": today or datetime.now().astimezone().date(),
            "ids": list(ids or ()),
        },
    )


async def fetch_fact_texts(
    conn: Connection, user_id: str, ids: Sequence[int], today: date
) -> dict[int, tuple[str, datetime]]:
    """Return the text and `said_at` of each current fact in `ids`."""
    cursor = await conn.cursor(binary=True).execute(
        f"""SELECT id, text, said_at FROM statements
            WHERE user_id = %(user)s AND fact_id = ANY(%(ids)s) AND id = fact_id
            AND {IS_CURRENT}""",
        {"user": user_id, "ids": list(ids), "today": today},
    )
    return {fact_id: (text, said_at) for fact_id, text, said_at in await cursor.fetchall()}


async def fetch_unembedded_facts(conn: Connection, user_id: str, embedder: str) -> dict[int, str]:
    """Return the text, by id, of the facts in use that have no vector from `embedder`."""
    cursor = await conn.execute(
        """SELECT id, text FROM statements
           WHERE user_id = %s AND id = fact_id
             AND (until IS NULL OR until >= current_date OR NOT is_compared)
             AND embedder IS DISTINCT FROM %s""",
        [user_id, embedder],
    )
    return dict(await cursor.fetchall())


async def set_vectors(
    conn: Connection, user_id: str, embedder: str, vectors: dict[int, list[float]]
) -> None:
    await conn.cursor().executemany(
        """UPDATE statements SET embedder = %s, vector = %b
           WHERE id = %s AND user_id = %s""",
        [(embedder, HalfVector(vector), fact_id, user_id) for fact_id, vector in vectors.items()],
    )


async def fetch_examined_ids(
    conn: Connection, user_id: str, message_ids: Sequence[int]
) -> set[int]:
    cursor = await conn.execute(
        "SELECT message_id FROM examined_messages WHERE message_id = ANY(%s) AND user_id = %s",
        [list(message_ids), user_id],
    )
    return {message_id for (message_id,) in await cursor.fetchall()}


async def mark_examined(conn: Connection, user_id: str, message_ids: Sequence[int]) -> None:
    await conn.execute(
        "INSERT INTO examined_messages SELECT unnest(%s::bigint[]), %s ON CONFLICT DO NOTHING",
        [list(message_ids), user_id],
    )


async def unmark_examined(conn: Connection, user_id: str, message_ids: Sequence[int]) -> None:
    await conn.execute(
        "DELETE FROM examined_messages WHERE message_id = ANY(%s) AND user_id = %s",
        [list(message_ids), user_id],
    )
