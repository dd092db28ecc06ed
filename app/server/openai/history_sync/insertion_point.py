"""Finds where a resent history ends in the stored conversations. It only reads."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile
from operator import attrgetter

from memorist.memory.account import Account
from memorist.server.openai.history_sync import tombstones
from memorist.server.openai.history_sync.clones import is_clone, is_revision
from memorist.server.openai.history_sync.matching import (
    ConversationTree,
    HistoryMatch,
    find_matches,
)
from memorist.server.openai.history_sync.types import ClientMessage, ConversationKey, InsertionPoint
from memorist.store import client_histories, conversations, messages, users
from memorist.store.database import Connection

_MAX_INLINE_MESSAGES = 100
"""Longer histories are matched in a thread, off the event loop."""
_get_rank = attrgetter("rank")


async def find_insertion_point(
    account: Account,
    agent: str,
    history: Sequence[ClientMessage],
    message: ClientMessage,
    key: ConversationKey,
) -> InsertionPoint:
    """Return the conversation and the parent for `message`, which follows `history`."""
    user_id = account.user_id
    async with account.db.connection() as conn:
        point = InsertionPoint(await users.fetch_forget_version(conn, user_id))
        forgotten = await tombstones.find_forgotten_texts(conn, account, [*history, message])
        trees, matches = await _search_conversations(
            conn, user_id, agent, history, message, key, forgotten
        )
        best = max((match for match in matches if match.is_plausible), key=_get_rank, default=None)
        continued = max(_filter_continuable(matches, agent, key), key=_get_rank, default=None)
        if continued and (key.is_exclusive or not is_clone(continued, [*history, message])):
            point = replace(
                point,
                conversation=continued.tree.conversation,
                parent_id=continued.node.id,
                new_messages=list(history[continued.prefix_length :]),
            )
        else:
            # Leading replies are the client's own greeting.
            new_messages = list(dropwhile(lambda m: m.role == "assistant", history))
            point = replace(point, new_messages=new_messages)
            if key.is_exclusive:
                point = await _continue_own_conversation(conn, user_id, key, point, message)
        if best and point.new_messages:
            point = replace(point, original_times=_get_original_times(best, history))
    return tombstones.withhold_forgotten_messages(
        point, [*history, message], forgotten, trees, best
    )


async def _search_conversations(
    conn: Connection,
    user_id: str,
    agent: str,
    history: Sequence[ClientMessage],
    message: ClientMessage,
    key: ConversationKey,
    forgotten: tombstones.ForgottenTexts,
) -> tuple[list[ConversationTree], list[HistoryMatch]]:
    trees: list[ConversationTree] = []
    matches: list[HistoryMatch] = []
    if not history:
        return trees, matches
    min_shared_count = 0
    texts = (m.normalized_text for m in history)
    for candidate in await client_histories.fetch_candidates(
        conn, user_id, agent, texts, list(forgotten.texts)
    ):
        if candidate.shared_count < min_shared_count:
            break
        nodes = await client_histories.fetch_message_nodes(conn, candidate)
        trees.append(ConversationTree(candidate, list(map(forgotten.restore_text, nodes))))
        if len(history) <= _MAX_INLINE_MESSAGES:
            matches += find_matches(trees[-1], history, message)
        else:
            matches += await asyncio.to_thread(find_matches, trees[-1], history, message)
        if any(
            match.prefix_length == len(history)
            for match in _filter_continuable(matches, agent, key)
        ):
            min_shared_count = candidate.shared_count
    return trees, matches


def _filter_continuable(
    matches: Sequence[HistoryMatch], agent: str, key: ConversationKey
) -> list[HistoryMatch]:
    if key.is_exclusive:
        return [m for m in matches if m.is_plausible and m.tree.conversation.id == key.id]
    return [m for m in matches if m.may_continue and m.tree.conversation.agent == agent]


async def _continue_own_conversation(
    conn: Connection,
    user_id: str,
    key: ConversationKey,
    point: InsertionPoint,
    message: ClientMessage,
) -> InsertionPoint:
    """Append to the conversation of `key`, unless the history revises its first message."""
    conversation = await conversations.fetch_conversation(conn, user_id, key.id)
    if conversation is None:
        return point
    first_text = (point.new_messages or [message])[0].text
    stored = await messages.fetch_messages(conn, user_id, key.id, limit=1)
    is_restart = any(is_revision(first.content, first_text) for first in stored)
    return replace(
        point, conversation=conversation, parent_id=None if is_restart else conversation.head
    )


def _get_original_times(
    match: HistoryMatch, history: Sequence[ClientMessage]
) -> dict[ClientMessage, datetime]:
    """With the current time, a copy of an old statement would end the facts that replaced it."""
    ancestors = match.tree.iter_ancestors(match.node)
    pairs = zip(reversed(history[: match.prefix_length]), ancestors, strict=False)
    return {message: node.at for message, node in pairs}
