"""Loads all of a user's data that a forget can match. It relies on no index."""

from dataclasses import dataclass, replace

from memorist.core.facts import Fact, Statement
from memorist.memory.account import Account
from memorist.memory.records import WEIGHT, Tracker
from memorist.memory.records.measurements import apply_display_unit
from memorist.store import facts, forgetting, measurements, messages
from memorist.store.database import Connection
from memorist.store.measurements import Measurement
from memorist.store.messages import MessageWithParent


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`messages` are those of every branch, in id order. `measurements` come from their turns."""

    conversations: list[forgetting.ConversationTexts]
    messages: list[MessageWithParent]
    statements: list[Statement]
    facts: list[Fact]
    measurements: list[Measurement]
    weight_tracker: Tracker

    def format_measurement(self, measurement: Measurement) -> str:
        if measurement.tracker == self.weight_tracker.name:
            return self.weight_tracker.format_value(measurement.value, measurement.unit)
        return f"{measurement.value:g}"


async def load_snapshot(conn: Connection, account: Account) -> Snapshot:
    """`conn` must be in a transaction. Messages' times are in the user's zone."""
    user_id, zone = account.user_id, account.zone
    stored = [
        replace(message, at=message.at.astimezone(zone))
        async for batch in messages.scan_messages(conn, user_id)
        for message in batch
    ]
    turns = list({message.turn for message in stored if message.turn})
    return Snapshot(
        await forgetting.fetch_conversations(conn, user_id),
        stored,
        await facts.fetch_statements(conn, user_id),
        await facts.fetch_facts(conn, user_id, history=True),
        await measurements.fetch_by_turns(conn, user_id, turns),
        apply_display_unit(account, WEIGHT),
    )
