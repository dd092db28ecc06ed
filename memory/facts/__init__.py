"""Dated facts about a user, and the profile that derives from them."""

from memorist.core.facts import Fact
from memorist.memory.facts.deletion import delete_facts, delete_statements_by_message, undo_fact
from memorist.memory.facts.profiles import get_profile, get_profile_sources, render_profile
from memorist.memory.facts.service import (
    add_fact,
    correct_fact,
    list_conversation_changes,
    list_facts,
    remember_fact,
)

__all__ = [
    "Fact",
    "add_fact",
    "correct_fact",
    "delete_facts",
    "delete_statements_by_message",
    "get_profile",
    "get_profile_sources",
    "list_conversation_changes",
    "list_facts",
    "remember_fact",
    "render_profile",
    "undo_fact",
]
