"""Distinguishes a cloned chat from an edit or a regeneration, without the client's chat id.

All three resend a prefix of a stored conversation. Only the last two replace what follows it.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from memorist.server.openai.history_sync.matching import HistoryMatch
from memorist.server.openai.history_sync.types import ClientMessage

_MIN_EDIT_SIMILARITY = 0.6
_MAX_COMPARED_CHARS = 500
_MESSAGES_PER_TURN = 2


def is_revision(stored_text: str, new_text: str) -> bool:
    """Return whether `new_text` is similar enough to `stored_text` to be an edit of it."""
    stored, new = (text[:_MAX_COMPARED_CHARS].casefold() for text in (stored_text, new_text))
    return SequenceMatcher(None, stored, new, autojunk=False).ratio() >= _MIN_EDIT_SIMILARITY


def is_clone(match: HistoryMatch, messages: Sequence[ClientMessage]) -> bool:
    """Return whether continuing `match` with `messages` would replace another chat's turns."""
    tree = match.tree
    side_branch = list(takewhile(lambda node: not node.live, tree.iter_ancestors(match.node)))
    fork_id = side_branch[-1].parent if side_branch else match.node.id
    replaced = next((node for node in tree.children[fork_id] if node.live), None)
    if replaced is None or replaced.forgotten or replaced.role == "assistant":
        return False
    if not side_branch:
        return not is_revision(replaced.content, messages[match.prefix_length].text)
    # If the client has continued both branches, they are two chats.
    return tree.conversation.length - replaced.position >= _MESSAGES_PER_TURN
