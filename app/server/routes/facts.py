"""Routes for facts, the profile and upkeep."""

from dataclasses import asdict, dataclass
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field

from memorist.core.facts import Fact
from memorist.memory import facts
from memorist.memory.account import Account
from memorist.memory.upkeep.jobs import UpkeepReport, run_due_upkeep
from memorist.server.auth import Caller, create_router
from memorist.server.schemas import Id, RequestBody, resolve_session_id
from memorist.store import messages

router = create_router("facts")


@dataclass(frozen=True, slots=True)
class SourcedFact(Fact):
    """`until` is null if no end is known. `quote` is from the message `message_id`, if any."""

    conversation_id: UUID | None


class FactChangeResponse(BaseModel):
    fact: SourcedFact
    ended: list[SourcedFact] = Field(description="The earlier facts that `fact` ended.")


class FactRequest(RequestBody):
    text: str


class Profile(BaseModel):
    profile: dict[str, Any]
    sources: dict[str, list[int]] = Field(description="The ids of the facts behind each field.")


@router.get("/facts")
async def list_facts(caller: Caller, history: bool = False) -> list[SourcedFact]:
    """The current facts, oldest first; with `history`, those of every status."""
    return await _add_conversation_ids(
        caller.account, await facts.list_facts(caller.account, history=history)
    )


@router.post("/facts", status_code=201)
async def add_fact(fact: FactRequest, caller: Caller) -> SourcedFact:
    """Add a fact. It ends any fact that it contradicts."""
    return (
        await _add_conversation_ids(
            caller.account, [await facts.add_fact(caller.account, fact.text)]
        )
    )[0]


@router.put("/facts/{fact_id}")
async def correct_fact(fact_id: Id, fact: FactRequest, caller: Caller) -> SourcedFact:
    """The fact becomes history, and the returned fact replaces it."""
    new_fact = await facts.correct_fact(caller.account, fact_id, fact.text)
    return (await _add_conversation_ids(caller.account, [new_fact]))[0]


@router.post("/facts/{fact_id}/undo", status_code=204)
async def undo_fact(fact_id: Id, caller: Caller) -> None:
    """Delete the fact, and restore those that it ended. Its message stays."""
    await facts.undo_fact(caller.account, fact_id)


@router.get("/conversations/{conversation_id}/facts")
async def list_fact_changes(conversation_id: UUID, caller: Caller) -> list[FactChangeResponse]:
    """The facts that were learned in the conversation, each with those that it ended."""
    await resolve_session_id(caller.account, conversation_id)  # Raises for another user's.
    changes = await facts.list_conversation_changes(caller.account, conversation_id)
    all_facts = [fact for change in changes for fact in (change.fact, *change.ended)]
    by_id = {fact.id: fact for fact in await _add_conversation_ids(caller.account, all_facts)}
    return [
        FactChangeResponse(fact=by_id[change.fact.id], ended=[by_id[f.id] for f in change.ended])
        for change in changes
    ]


@router.get("/profile")
async def read_profile(caller: Caller) -> Profile:
    account = caller.account
    return Profile(
        profile=await facts.get_profile(account), sources=await facts.get_profile_sources(account)
    )


@router.post("/summarize")
async def summarize(caller: Caller) -> UpkeepReport:
    """Run your due upkeep now, imported conversations included, and wait for it."""
    return await run_due_upkeep(caller.account.settings, caller.account.user_id)


async def _add_conversation_ids(account: Account, fact_list: list[Fact]) -> list[SourcedFact]:
    async with account.db.connection() as conn:
        message_ids = [fact.message_id for fact in fact_list if fact.message_id]
        source_messages = await messages.fetch_by_ids(conn, account.user_id, message_ids)
    conversation_ids: dict[int | None, UUID] = {
        message.id: message.conversation_id for message in source_messages
    }
    return [
        SourcedFact(**asdict(f), conversation_id=conversation_ids.get(f.message_id))
        for f in fact_list
    ]
