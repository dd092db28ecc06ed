"""Finds stored turns by their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from memorist.core.types import Conversation
from memorist.store.database import Connection, fetch_all


@dataclass(frozen=True, slots=True)
class TurnLocation:
    """`position` and `parent` are the request's. `forgotten` is true if any of the turn is."""

    turn: UUID
    position: int
    parent: int | None
    forgotten: bool


async def fetch_turn_locations(
    conn: Connection, conversation: Conversation, turn_ids: Sequence[UUID]
) -> dict[UUID, TurnLocation]:
    """Return the locations of those `turn_ids` that are on the live branch or forgotten."""
    locations = await fetch_all(
        conn,
        TurnLocation,
        """SELECT turn, min(position) AS position,
                  min(parent) FILTER (WHERE role = 'user') AS parent,
                  bool_or(forgotten) AS forgotten
           FROM messages
           WHERE conversation_id = %s AND user_id = %s AND turn = ANY(%b) AND (live OR forgotten)
           GROUP BY turn""",
        [conversation.id, conversation.user_id, list(turn_ids)],
    )
    return {location.turn: location for location in locations}
