from datetime import UTC, datetime

import pytest

from memorist import Memory


@pytest.fixture
def memory(settings):
    """Alice's memory, with the clock at Wednesday 17 June 2026."""
    return Memory("alice", clock=lambda: datetime(2026, 6, 17, 12, tzinfo=UTC))


@pytest.fixture
def add_conversation(memory):
    """Return a function that stores a conversation. "Ana> Hello" names a speaker."""

    async def add_messages(*texts, conversation="chat", day="2026-03-02", **options):
        lines = []
        for index, text in enumerate(texts):
            name, _, content = text.rpartition("> ")
            role = "user" if name or index % 2 == 0 else "assistant"
            lines.append({"role": role, "name": name or None, "content": content})
        at = datetime.fromisoformat(f"{day}T10:00Z")
        await memory.add(lines, conversation=conversation, at=at, **options)

    return add_messages


@pytest.fixture
async def distractor_messages(memory):
    """Store unrelated messages, so that a test's own don't rank first by default."""
    nouns = ["roof", "boiler", "fence", "printer", "bicycle", "kettle", "gutter", "shelf"]
    await memory.add(
        {"conversation": f"chore {n}", "content": f"I fixed the {noun}.", "at": "2026-01-05"}
        for n, noun in enumerate(nouns)
    )
