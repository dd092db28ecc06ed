"""Routes that forget one target, or erase the user."""

from typing import Self
from uuid import UUID

from pydantic import BaseModel, Field

from memorist.core.errors import InvalidInput
from memorist.memory import access, forgetting
from memorist.memory.account import Account
from memorist.memory.forgetting import ForgetItem, ForgetPlan, ForgetTarget, Selection
from memorist.server.auth import Caller, create_router
from memorist.server.schemas import Id, RequestBody, resolve_session_id

router = create_router("forgetting")

_MAX_LINES = 200


class ForgetRequest(RequestBody):
    """Set exactly one of the first four fields. The lists hold keys from the preview."""

    text: str | None = None
    fact_id: Id | None = None
    message_id: Id | None = None
    conversation_id: UUID | None = None
    keep: list[str] = Field([], description="The `items` that stay.")
    include: list[str] = Field([], description="The `doubtful` items that go too.")


class ForgetResponse(BaseModel):
    messages: int
    facts: int
    measurements: int
    summaries: int
    counts: str = Field(description="The same in words, such as `2 messages, 1 fact`.")
    lines: list[str] = Field(description=f"A line for each of the first {_MAX_LINES} items.")
    items: list[ForgetItem] = Field(description="What goes, with the matching part and the reason.")
    doubtful: list[ForgetItem] = Field(description="The matches that stay unless included.")
    notes: list[str] = Field(description="What could not be checked.")

    @classmethod
    def from_plan(cls, plan: ForgetPlan) -> Self:
        return cls(
            messages=len(plan.messages),
            facts=len(plan.facts),
            measurements=len(plan.measurements),
            summaries=len(plan.summaries),
            counts=plan.counts(),
            lines=plan.lines(_MAX_LINES),
            items=plan.items,
            doubtful=plan.doubtful,
            notes=plan.notes,
        )


class EraseRequest(RequestBody):
    confirm: str = Field(description="Your user name.")


class EraseResponse(BaseModel):
    signed_out: bool = Field(description="False for the last admin, who keeps this one key.")


@router.post("/forget/preview")
async def preview_forgetting(body: ForgetRequest, caller: Caller) -> ForgetResponse:
    """Return what `/api/forget` would remove. Nothing is changed."""
    target = await _build_target(caller.account, body)
    selection = Selection.from_items(body.keep, body.include)
    plan = await forgetting.preview_forget(caller.account, target, selection)
    return ForgetResponse.from_plan(plan)


@router.post("/forget")
async def forget(body: ForgetRequest, caller: Caller) -> ForgetResponse:
    """Remove a phrase, fact, message or conversation from every layer."""
    target = await _build_target(caller.account, body)
    selection = Selection.from_items(body.keep, body.include)
    # A client that sends `include` has seen a preview, so the model is not asked again.
    preview = ForgetPlan() if "include" in body.model_fields_set else None
    plan = await forgetting.forget_target(caller.account, target, selection, preview)
    return ForgetResponse.from_plan(plan)


@router.post("/erase")
async def erase(confirmation: EraseRequest, caller: Caller) -> EraseResponse:
    """Remove you and everything of yours, including your keys."""
    account = caller.account
    if confirmation.confirm != account.user_id:
        raise InvalidInput("Nothing was erased. To go ahead, send your user name as `confirm`.")
    await forgetting.erase_user(account)
    caller.server.incognito_chats.delete_user_sessions(account.user_id)
    keeps_key = caller.is_admin and await access.ensure_admin(
        account.db, account.user_id, caller.api_key
    )
    return EraseResponse(signed_out=not keeps_key)


async def _build_target(account: Account, body: ForgetRequest) -> ForgetTarget:
    session_id = await resolve_session_id(account, body.conversation_id)
    return ForgetTarget(body.text, body.fact_id, body.message_id, session_id)
