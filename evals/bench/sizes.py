"""The workload sizes of the benchmark parts."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Sizes:
    conversation_tokens: int = 2500
    reply_tokens: int = 100
    timed_replies: int = 5
    chat_turns: int = 20
    middleware_turns: int = 40
    early_turn: int = 30
    middle_turn: int = 300
    late_turn: int = 3000
    searched_messages: int = 5000
    embedded_messages: int = 500
    imported_messages: int = 50_000
    queries: int = 100
    repeats: int = 5
    """The sample count for slow operations, such as starting a process."""
    messages_per_user: int = 1000
    stored_users: int = 1000
    active_users: int = 50
    load_seconds: float = 20


FULL = Sizes()
QUICK = Sizes(
    conversation_tokens=400,
    reply_tokens=20,
    timed_replies=1,
    chat_turns=2,
    middleware_turns=4,
    early_turn=2,
    middle_turn=6,
    late_turn=12,
    searched_messages=60,
    embedded_messages=20,
    imported_messages=200,
    queries=4,
    repeats=1,
    messages_per_user=40,
    stored_users=5,
    active_users=3,
    load_seconds=0.5,
)
