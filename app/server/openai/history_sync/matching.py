"""Aligns a resent history with one stored conversation, and scores each alignment.

Anchors are searched from the end, because clients truncate the start of a history.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from memorist.core.types import Conversation, Role
from memorist.server.openai.history_sync.types import ClientMessage
from memorist.store.client_histories import CLIENT_SESSION_PREFIX, MessageNode, remove_whitespace

_MAX_COMPARED_MESSAGES = 20
_MAX_ANCHORS_PER_MESSAGE = 16
_MAX_ANCHORS = 300
_MIN_PARTIAL_MATCH_CHARS = 8
# Chats share greetings and thanks by chance, but not a long reply, nor this many messages.
_LONG_REPLY_CHARS = 100
_CONCLUSIVE_MATCH_COUNT = 4
_SUFFICIENT_MATCH_COUNT = 6


class ConversationTree:
    """A conversation with all of its branches."""

    def __init__(self, conversation: Conversation, nodes: Sequence[MessageNode]) -> None:
        self.conversation = conversation
        self.is_client_created = conversation.session_id.startswith(CLIENT_SESSION_PREFIX)
        self.nodes = {node.id: node for node in nodes}
        self.normalized_texts = {node.id: remove_whitespace(node.content) for node in nodes}
        self.children: dict[int | None, list[MessageNode]] = defaultdict(list)
        self.by_text: dict[tuple[Role, str], list[MessageNode]] = defaultdict(list)
        for node in nodes:
            self.children[node.parent].append(node)
            self.by_text[node.role, self.normalized_texts[node.id]].append(node)

    def find_nodes(self, message: ClientMessage) -> list[MessageNode]:
        return self.by_text.get((message.role, message.normalized_text), [])

    def iter_ancestors(self, node: MessageNode) -> Iterator[MessageNode]:
        """Yield `node`, then its ancestors up to the root."""
        yield node
        while node.parent in self.nodes:
            yield (node := self.nodes[node.parent])

    def is_match(self, node: MessageNode, message: ClientMessage) -> bool:
        if node.role != message.role:
            return False
        if node.forgotten and not node.content:
            # A reply is identified by its request, and nothing else identifies a tombstone
            # without a fingerprint.
            return node.role == "assistant" or node.fingerprint is None
        stored, resent = self.normalized_texts[node.id], message.normalized_text
        if message.role == "assistant":  # A stream also has the text before a tool call.
            is_partial_match = len(stored) >= _MIN_PARTIAL_MATCH_CHARS and resent.endswith(stored)
        else:  # Clients add documents to the newest message, and resend it without them.
            is_partial_match = len(resent) >= _MIN_PARTIAL_MATCH_CHARS and resent in stored
        return stored == resent or is_partial_match


@dataclass(frozen=True, slots=True)
class HistoryMatch:
    """The history's first `prefix_length` messages end at `node`."""

    tree: ConversationTree
    node: MessageNode
    prefix_length: int
    run_length: int
    """The number of consecutive matches, counted back from `node`."""
    matched_count: int
    repeated_node: MessageNode | None
    """The stored message after `node` that the new one repeats."""
    is_plausible: bool
    """Whether the match is unlikely to be a coincidence."""
    is_conclusive: bool
    """Whether it is too specific to come from another chat."""

    @property
    def is_branch_end(self) -> bool:
        return self.node.id == self.tree.conversation.head or not self.tree.children[self.node.id]

    @property
    def may_continue(self) -> bool:
        """Branching removes messages from recall, so it needs more evidence than appending."""
        if self.is_conclusive or self.node.id == self.tree.conversation.head:
            return self.is_plausible
        from_start = self.run_length == self.prefix_length == self.node.position
        return (
            self.is_plausible
            and self.tree.is_client_created
            and (from_start or self.is_branch_end or self.repeated_node is not None)
        )

    @property
    def rank(self) -> tuple[int, ...]:
        """The sort key. Ties go to the latest continuation or regeneration, before an edit."""
        latest_id = (
            self.repeated_node.id if self.repeated_node else self.node.id * self.is_branch_end
        )
        is_untruncated = self.prefix_length == self.node.position
        return (
            self.prefix_length,
            self.run_length,
            self.matched_count,
            is_untruncated,
            latest_id,
            self.node.live,
            self.node.id,
        )


def find_matches(
    tree: ConversationTree, history: Sequence[ClientMessage], message: ClientMessage
) -> list[HistoryMatch]:
    """Return the candidate alignments of `history`, which `message` follows, with `tree`."""
    matches: dict[tuple[int, int], HistoryMatch] = {}
    min_index = 0
    for index, anchor in islice(_iter_anchors(tree, history), _MAX_ANCHORS):
        if index < min_index:
            break
        node, prefix_length = _extend_match(tree, anchor, history, index)
        if (node.id, prefix_length) not in matches:
            matches[node.id, prefix_length] = match = _score_match(
                tree, node, history, prefix_length, message
            )
            if match.is_plausible:  # A nearby anchor may extend further, on another branch.
                min_index = max(min_index, index - 2)
    return list(matches.values())


def _iter_anchors(
    tree: ConversationTree, history: Sequence[ClientMessage]
) -> Iterator[tuple[int, MessageNode]]:
    for index in reversed(range(len(history))):
        nodes = tree.find_nodes(history[index])
        ranked_nodes = sorted(nodes, key=lambda node: (node.position != index + 1, -node.id))
        for node in ranked_nodes[:_MAX_ANCHORS_PER_MESSAGE]:
            yield index, node


def _extend_match(
    tree: ConversationTree, anchor: MessageNode, history: Sequence[ClientMessage], anchor_index: int
) -> tuple[MessageNode, int]:
    """Return the deepest node that `history` matches below `anchor`, and the prefix length."""
    pairs = [(anchor, anchor_index)]
    for node, index in pairs:
        if index + 1 < len(history):
            children = tree.children[node.id]
            pairs += [(c, index + 1) for c in children if tree.is_match(c, history[index + 1])]
    node, index = max(pairs, key=lambda p: (p[1], not p[0].forgotten, p[0].live, p[0].id))
    return node, index + 1


def _score_match(
    tree: ConversationTree,
    node: MessageNode,
    history: Sequence[ClientMessage],
    prefix_length: int,
    new_message: ClientMessage,
) -> HistoryMatch:
    # A message that was deleted in the client shifts the others, so nearby texts match too.
    nearby_texts = {
        tree.normalized_texts[other.id]
        for other in islice(tree.iter_ancestors(node), 3 * _MAX_COMPARED_MESSAGES)
    }
    matched: set[ClientMessage] = set()
    run_length = compared_count = mismatch_count = 0
    is_unbroken, has_reply = True, False
    for stored, message in zip(
        tree.iter_ancestors(node), reversed(history[:prefix_length]), strict=False
    ):
        is_match = tree.is_match(stored, message)
        is_unbroken &= is_match
        run_length += is_unbroken
        if is_match and stored.forgotten and not stored.content:
            has_reply |= message.role == "assistant" and stored.fingerprint is None
        elif (compared_count := compared_count + 1) > _MAX_COMPARED_MESSAGES:
            break
        elif (
            is_match
            or message.normalized_text in nearby_texts
            or _matches_ancestor(tree, stored, message)
        ):
            matched.add(message)
        else:
            mismatch_count += 1
    reply_lengths = [
        len(message.normalized_text) for message in matched if message.role == "assistant"
    ]
    repeats = [other for other in tree.find_nodes(new_message) if other.parent == node.id]
    has_long_reply = max(reply_lengths, default=0) >= _LONG_REPLY_CHARS
    is_similar = len(matched) > 2 * mismatch_count or len(matched) >= _SUFFICIENT_MATCH_COUNT
    is_anchored = run_length >= min(2, prefix_length, node.position)
    is_plausible = has_long_reply or (
        is_similar and is_anchored and bool(has_reply or reply_lengths or repeats)
    )
    is_conclusive = is_plausible and (has_long_reply or len(matched) >= _CONCLUSIVE_MATCH_COUNT)
    repeated_node = repeats[-1] if repeats else None
    return HistoryMatch(
        tree,
        node,
        prefix_length,
        run_length,
        len(matched),
        repeated_node,
        is_plausible,
        is_conclusive,
    )


def _matches_ancestor(tree: ConversationTree, node: MessageNode, message: ClientMessage) -> bool:
    ancestors = islice(tree.iter_ancestors(node), _SUFFICIENT_MATCH_COUNT)
    return any(tree.is_match(other, message) for other in ancestors if other.content)
