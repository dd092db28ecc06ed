"""Moves a conversation's head between branches of its message tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from memorist.core.errors import NotFound
from memorist.core.types import Conversation
from memorist.store.database import Connection, fetch_one, fetch_value
from memorist.store.messages import COLUMNS, MessageWithParent

_PATH_TO_LIVE_BRANCH = """
    WITH RECURSIVE path AS (
        SELECT id, parent, position, live FROM messages
        WHERE id = %s AND conversation_id = %s AND role <> 'attachment'
        UNION ALL
        SELECT m.id, m.parent, m.position, m.live
        FROM messages m JOIN path ON m.id = path.parent AND NOT path.live)
    SELECT id, position, live FROM path ORDER BY position DESC"""


@dataclass(frozen=True, slots=True)
class BranchChange:
    removed_ids: list[int]
    added_ids: list[int]
    fork_position: int
    """The last position that the old and the new branch share."""


async def move_head(conn: Connection, conversation: Conversation, head: int | None) -> BranchChange:
    """Make the branch that ends in message `head` the live one. None is the empty branch."""
    path = await (await conn.execute(_PATH_TO_LIVE_BRANCH, [head, conversation.id])).fetchall()
    if head is not None and not path:
        raise NotFound(f"This conversation has no message {head}.")
    added_ids = [message_id for message_id, _, live in path if not live]
    fork_position = max((position for _, position, live in path if live), default=0)
    cursor = await conn.execute(
        """UPDATE messages SET live = false
           WHERE conversation_id = %s AND position > %s AND live RETURNING id""",
        [conversation.id, fork_position],
    )
    removed_ids = [message_id for (message_id,) in await cursor.fetchall()]
    length = fork_position + len(added_ids)
    cursor = await conn.execute(
        """UPDATE messages SET live = true
           WHERE conversation_id = %s AND position > %s
             AND CASE role WHEN 'attachment' THEN parent ELSE id END = ANY(%s) RETURNING id""",
        [conversation.id, fork_position, added_ids],
    )
    added_ids = [message_id for (message_id,) in await cursor.fetchall()]
    await conn.execute(
        """UPDATE conversations SET head = %s, length = %s, due_since = coalesce(due_since, now())
           WHERE id = %s""",
        [head, length, conversation.id],
    )
    return BranchChange(removed_ids, added_ids, fork_position)


async def fetch_turn_parent(conn: Connection, conversation: Conversation, turn: UUID) -> int | None:
    """Return the id of the message before `turn`, or the head if the turn was never stored."""
    parents = await fetch_value(
        conn,
        """SELECT array_agg(parent) FROM messages
           WHERE conversation_id = %s AND turn = %s AND role = 'user'""",
        [conversation.id, turn],
    )
    return parents[0] if parents else conversation.head


async def fetch_request(
    conn: Connection, conversation: Conversation, message_id: int
) -> MessageWithParent | None:
    """Return the user's message `message_id`, on any branch of `conversation`."""
    query = f"""SELECT {COLUMNS}, parent FROM messages
                WHERE id = %s AND conversation_id = %s AND role = 'user' AND NOT forgotten"""
    return await fetch_one(conn, MessageWithParent, query, [message_id, conversation.id])


async def fetch_siblings(
    conn: Connection, conversation: Conversation, message_ids: Sequence[int]
) -> dict[int, list[int]]:
    """Return the messages with the same parent, oldest first, for each one that is not alone."""
    cursor = await conn.execute(
        """SELECT m.id, array_agg(s.id ORDER BY s.id) FROM messages m
           JOIN messages s ON (s.conversation_id, s.position) = (m.conversation_id, m.position)
                          AND s.parent IS NOT DISTINCT FROM m.parent
           WHERE m.id = ANY(%s) AND m.conversation_id = %s AND NOT s.forgotten
           GROUP BY m.id HAVING count(*) > 1""",
        [list(message_ids), conversation.id],
    )
    return dict(await cursor.fetchall())


async def fetch_latest_leaf(conn: Connection, conversation: Conversation, message_id: int) -> int:
    """Return the end of the most recent branch through `message_id`, or raise NotFound."""
    leaf_id: int | None = await fetch_value(
        conn,
        """WITH RECURSIVE subtree AS (
               SELECT id, position FROM messages
               WHERE id = %(message)s AND conversation_id = %(id)s AND role <> 'attachment'
               UNION ALL
               SELECT m.id, m.position FROM subtree s JOIN messages m
                 ON m.conversation_id = %(id)s AND m.position = s.position + 1 AND m.parent = s.id)
           SELECT max(id) FROM subtree""",
        {"message": message_id, "id": conversation.id},
    )
    if leaf_id is None:
        raise NotFound(f"This conversation has no message {message_id}.")
    return leaf_id
