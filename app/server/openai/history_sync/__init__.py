"""Synchronizes the transcript with the history that a chat client resends."""

from memorist.server.openai.history_sync.branching import restore_branch, sync_transcript
from memorist.server.openai.history_sync.insertion_point import find_insertion_point
from memorist.server.openai.history_sync.tombstones import remove_forgotten_documents
from memorist.server.openai.history_sync.types import ClientMessage, ConversationKey, InsertionPoint

__all__ = [
    "ClientMessage",
    "ConversationKey",
    "InsertionPoint",
    "find_insertion_point",
    "remove_forgotten_documents",
    "restore_branch",
    "sync_transcript",
]
