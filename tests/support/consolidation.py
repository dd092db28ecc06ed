"""Helpers that store and consolidate conversations."""

from datetime import UTC, datetime

from memorist.core.options import Options
from memorist.core.types import DEFAULT_AGENT, NewMessage
from memorist.memory import facts, transcript
from memorist.memory.consolidation.pipeline import consolidate_conversation
from memorist.models.loading import load_model
from memorist.store import conversations, users

SUMMARY = "The user chatted."


def make_timestamp(month, number=1, year=2024):
    return datetime(year, month, number, 12, tzinfo=UTC)


async def store_new_messages(account, session, *new_messages):
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        conversation = await conversations.ensure_conversation(
            conn, account.user_id, session, DEFAULT_AGENT
        )
        return await transcript.append_messages(
            conn, account.user_id, [(conversation, new_messages)]
        )


async def store_user_turns(account, session, *texts, at=None, reply="I see."):
    """Store one turn for each text, and return the user's messages."""
    at = at or account.now()
    turns = [(NewMessage("user", text, at), NewMessage("assistant", reply, at)) for text in texts]
    return (
        await store_new_messages(account, session, *(message for turn in turns for message in turn))
    )[::2]


async def consolidate_session(account, session, context=None, **options):
    """Consolidate a conversation, and return its updated record."""
    model = await load_model(account.settings, None, context)
    await consolidate_conversation(
        account, (await fetch_session(account, session)).id, model, Options(**options)
    )
    return await fetch_session(account, session)


async def store_and_consolidate(account, session, *texts, at=None, **options):
    messages = await store_user_turns(account, session, *texts, at=at)
    await consolidate_session(account, session, **options)
    return messages


async def fetch_session(account, session):
    async with account.db.connection() as conn:
        return await conversations.fetch_by_session_id(conn, account.user_id, session)


async def get_current_fact_texts(account):
    return [fact.text for fact in await facts.list_facts(account)]


async def get_fact_history(account):
    all_facts = await facts.list_facts(account, history=True)
    return [(fact.text, fact.since.month, fact.until and fact.until.month) for fact in all_facts]
