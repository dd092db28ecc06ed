"""Queries that relate statements to each other: repetitions, endings and their review queue."""

from collections.abc import Sequence
from datetime import date
from uuid import UUID

from memorist.core.facts import Statement
from memorist.store.database import Connection, fetch_all, fetch_value
from memorist.store.facts import STATEMENT_COLUMNS, fetch_statements_where


async def fetch_uncompared_statements(
    conn: Connection, user_id: str, ids: Sequence[int] | None = None
) -> list[Statement]:
    """Return the statements, among `ids` or all, that await classification or comparison."""
    if ids is None:
        return await fetch_statements_where(conn, user_id, "NOT is_compared")
    return await fetch_statements_where(
        conn, user_id, "NOT is_compared AND id = ANY(%s)", list(ids)
    )


async def fetch_users_awaiting_review(conn: Connection, user_id: str | None) -> list[str]:
    """Return the users, among `user_id` or all, with a statement to classify or compare."""
    cursor = await conn.execute(
        """SELECT DISTINCT user_id FROM statements
           WHERE NOT is_compared AND user_id = coalesce(%s, user_id)""",
        [user_id],
    )
    return [name for (name,) in await cursor.fetchall()]


async def fetch_related_statements(
    conn: Connection,
    user_id: str,
    statement: Statement,
    day: date,
    *,
    min_cosine: float,
    same_topic_limit: int,
    other_topic_limit: int,
) -> list[Statement]:
    """Return the last statement of each fact that `statement`, said on `day`, may repeat or end.

    These are the nearest facts under its topic, and under others those with its value or a cosine
    of `min_cosine`. Facts that had ended before it was said are omitted.
    """
    return await fetch_all(
        conn,
        Statement,
        f"""WITH scored AS MATERIALIZED (
                SELECT s.id, s.topic = own.topic AS is_same_topic,
                       (lower(s.value) = lower(own.value))::int + CASE
                           WHEN s.embedder = own.embedder THEN -(s.vector <#> own.vector) ELSE 0
                       END AS score
                FROM statements s, (SELECT * FROM statements WHERE id = %(id)s OFFSET 0) own
                WHERE s.user_id = %(user)s AND s.id = s.fact_id AND s.id <> own.fact_id
                  AND s.is_compared AND s.review IN ('verified', 'legacy')
                  AND (s.until IS NULL OR s.until > %(day)s OR s.said_at > own.said_at
                       OR s.ended_by IN (SELECT id FROM statements
                                         WHERE user_id = %(user)s AND said_at > %(said_at)s))
            ), related AS (
                (SELECT id AS related_id FROM scored WHERE is_same_topic
                 ORDER BY score DESC, id DESC LIMIT %(same_limit)s)
                UNION ALL
                (SELECT id FROM scored WHERE NOT is_same_topic AND score >= %(min_cosine)s
                 ORDER BY score DESC, id DESC LIMIT %(other_limit)s))
            SELECT latest.* FROM related, LATERAL (
                SELECT {STATEMENT_COLUMNS} FROM statements
                WHERE user_id = %(user)s AND fact_id = related_id
                ORDER BY said_at DESC, id DESC LIMIT 1) latest
            ORDER BY said_at, id""",
        {
            "user": user_id,
            "id": statement.id,
            "said_at": statement.said_at,
            "day": day,
            "min_cosine": min_cosine,
            "same_limit": same_topic_limit,
            "other_limit": other_topic_limit,
        },
    )


async def mark_compared(conn: Connection, user_id: str, statement_id: int) -> bool:
    """Return False if the statement was deleted, or compared by another process."""
    cursor = await conn.execute(
        """UPDATE statements SET is_compared = true
           WHERE id = %s AND user_id = %s AND NOT is_compared""",
        [statement_id, user_id],
    )
    return cursor.rowcount > 0


async def merge_fact(conn: Connection, user_id: str, fact_id: int, target_id: int) -> None:
    """Move the statements of `fact_id`, unless it has ended, to the fact of `target_id`."""
    await conn.execute(
        """UPDATE statements s
           SET fact_id = target.fact_id, until = target.until, ended_by = target.ended_by
           FROM statements target
           WHERE s.user_id = %s AND s.fact_id = %s AND s.ended_by IS NULL
             AND target.id = %s AND target.user_id = s.user_id""",
        [user_id, fact_id, target_id],
    )


async def end_fact(conn: Connection, user_id: str, fact_id: int, statement_id: int) -> None:
    """End `fact_id` at the start of the statement `statement_id`, unless it ends earlier."""
    await conn.execute(
        """UPDATE statements s SET until = ending.day, ended_by = %(ender)s
           FROM (SELECT greatest(since, (SELECT min(since) FROM statements
                                         WHERE user_id = %(user)s AND fact_id = %(fact)s)) AS day
                 FROM statements WHERE id = %(ender)s AND user_id = %(user)s) ending
           WHERE s.user_id = %(user)s AND s.fact_id = %(fact)s
             AND (s.until IS NULL OR s.until > ending.day)""",
        {"user": user_id, "fact": fact_id, "ender": statement_id},
    )


async def link_ended_statements(conn: Connection, ids: Sequence[int]) -> None:
    """Infer `ended_by` for the statements in `ids` that release 0.1.0 stored."""
    await conn.execute("SELECT link_ended_statements(%s::bigint[])", [list(ids)])


async def has_statements(conn: Connection, user_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM statements WHERE user_id = %s)"
    return bool(await fetch_value(conn, query, [user_id]))


async def fetch_conversation_changes(
    conn: Connection, user_id: str, conversation_id: UUID
) -> dict[int, list[int]]:
    """Return the ids of the facts that the conversation first stated, and of those each ended."""
    cursor = await conn.execute(
        """SELECT s.fact_id, array_remove(array_agg(DISTINCT ended.fact_id), NULL)
           FROM messages m JOIN statements s ON s.message_id = m.id
           LEFT JOIN statements ended ON ended.ended_by = s.id
           WHERE m.conversation_id = %s AND s.user_id = %s AND s.id = s.fact_id
           GROUP BY s.fact_id ORDER BY s.fact_id""",
        [conversation_id, user_id],
    )
    return dict(await cursor.fetchall())


async def fetch_rebuildable_messages(conn: Connection, user_id: str) -> dict[int, UUID]:
    """Return the conversation id of each user message whose facts may be derived anew.

    A message is omitted if the user corrected or undid one of its facts, or forgot what ended one.
    """
    cursor = await conn.execute(
        """SELECT m.id, c.id FROM conversations c JOIN messages m ON m.conversation_id = c.id
           WHERE c.user_id = %s AND m.role = 'user' AND m.live AND NOT m.forgotten
             AND NOT c.options @> '{"user_analysis_memory": false}'
             AND NOT EXISTS (
                 SELECT FROM statements s LEFT JOIN statements ender ON ender.id = s.ended_by
                 WHERE s.message_id = m.id
                   AND (s.review = 'rejected' OR ender.origin = 'entered'
                        OR (ender.id IS NULL AND s.until IS DISTINCT FROM s.expires)))""",
        [user_id],
    )
    return dict(await cursor.fetchall())


async def fetch_users_with_conversations(conn: Connection, user_id: str | None) -> list[str]:
    query = "SELECT DISTINCT user_id FROM conversations WHERE user_id = coalesce(%s, user_id)"
    return [name for (name,) in await (await conn.execute(query, [user_id])).fetchall()]
