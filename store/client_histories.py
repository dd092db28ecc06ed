"""Queries that locate a chat client's resent history in the transcript."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from memorist.core.types import Conversation, Role
from memorist.store.conversations import COLUMNS
from memorist.store.database import Connection, fetch_all

CLIENT_SESSION_PREFIX = "client-"
"""The `session_id` prefix of conversations that a chat client started."""

_MAX_MESSAGES_PER_KEY = 200
_MAX_CANDIDATES_PER_GROUP = 8

# The limit is per group, so that other agents' conversations and tombstones are always included.
_CANDIDATES = f"""
    SELECT {COLUMNS}, shared_count FROM (
        SELECT c.*, shared_count, row_number() OVER (
            PARTITION BY c.agent = %(agent)s,
                         EXISTS (SELECT FROM messages WHERE conversation_id = c.id AND forgotten)
            ORDER BY shared_count DESC, c.head = newest DESC NULLS LAST, newest DESC) AS group_rank
        FROM (
            SELECT conversation_id, count(DISTINCT key) AS shared_count, max(id) AS newest
            FROM (
                SELECT key::text, m.* FROM unnest(%(keys)b::uuid[]) key, LATERAL (
                    SELECT id, conversation_id FROM messages
                    WHERE user_id = %(user)s AND text_key(content) = key AND NOT forgotten
                    ORDER BY id DESC LIMIT {_MAX_MESSAGES_PER_KEY}) m
                UNION ALL
                SELECT key, m.* FROM unnest(%(fingerprints)s::text[]) key, LATERAL (
                    SELECT id, conversation_id FROM messages
                    WHERE user_id = %(user)s AND fingerprint = key
                    ORDER BY id DESC LIMIT {_MAX_MESSAGES_PER_KEY}) m) shared
            GROUP BY conversation_id) found
        JOIN conversations c ON c.id = conversation_id) ranked
    WHERE group_rank <= {_MAX_CANDIDATES_PER_GROUP} ORDER BY shared_count DESC, group_rank"""


@dataclass(frozen=True, slots=True)
class CandidateConversation(Conversation):
    shared_count: int
    """The number of the history's distinct texts that the conversation contains."""


@dataclass(frozen=True, slots=True)
class MessageNode:
    """A message in its conversation's tree. A tombstone has no content."""

    id: int
    parent: int | None
    position: int
    role: Role
    content: str
    at: datetime
    live: bool
    forgotten: bool
    fingerprint: str | None


def remove_whitespace(text: str) -> str:
    """Remove the same characters as the SQL function `text_key`."""
    return text.replace(" ", "").replace("\n", "").replace("\r", "").replace("\t", "")


async def fetch_candidates(
    conn: Connection, user_id: str, agent: str, texts: Iterable[str], fingerprints: list[str]
) -> list[CandidateConversation]:
    """Return conversations that have whitespace-free `texts` or `fingerprints`, best first."""
    keys = [_compute_text_key(text) for text in set(texts)]
    params = {"user": user_id, "agent": agent, "keys": keys, "fingerprints": fingerprints}
    return await fetch_all(conn, CandidateConversation, _CANDIDATES, params)


async def fetch_message_nodes(conn: Connection, conversation: Conversation) -> list[MessageNode]:
    """Return the messages of all branches, in insertion order."""
    return await fetch_all(
        conn,
        MessageNode,
        """SELECT id, parent, position, role, content, at, live, forgotten, fingerprint
           FROM messages WHERE conversation_id = %s AND role <> 'attachment' ORDER BY id""",
        [conversation.id],
    )


async def fetch_empty_conversations(
    conn: Connection, user_id: str, agent: str, limit: int
) -> list[Conversation]:
    """Return client conversations without a stored turn, newest first."""
    return await fetch_all(
        conn,
        Conversation,
        f"""SELECT {COLUMNS} FROM conversations
            WHERE user_id = %s AND agent = %s AND starts_with(session_id, %s) AND head IS NULL
            ORDER BY updated_at DESC LIMIT %s""",
        [user_id, agent, CLIENT_SESSION_PREFIX, limit],
    )


def _compute_text_key(text: str) -> UUID:
    return UUID(bytes=hashlib.md5(text.encode(), usedforsecurity=False).digest())
