"""Admins' routes for the upkeep of all users."""

from pydantic import BaseModel, Field

from memorist.memory.account import Account, open_account
from memorist.memory.upkeep.jobs import run_conversation_upkeep
from memorist.server.auth import AdminRoute, Caller, create_router
from memorist.store import upkeep

admin_router = create_router("admin", AdminRoute, "/api/admin")

_MAX_LISTED_FAILURES = 100


class UpkeepFailure(BaseModel):
    user_id: str
    conversation: str = Field(description="An id, never a name or a title.")
    error: str
    will_retry: bool = Field(description="False if only a turn or a request starts it again.")


class UpkeepStatus(BaseModel):
    pending: int = Field(description="Conversations with messages that await upkeep.")
    failed: int = Field(description="Pending conversations whose last attempt failed.")
    abandoned: int = Field(description="Failed conversations that get no automatic retry.")
    failures: list[UpkeepFailure]


@admin_router.get("/upkeep")
async def upkeep_status(caller: Caller) -> UpkeepStatus:
    due_jobs = await _fetch_due_jobs(caller.account)
    failures = [
        UpkeepFailure(
            user_id=job.user_id,
            conversation=str(job.id),
            error=job.error,
            will_retry=job.is_automatic,
        )
        for job in due_jobs
        if job.error
    ]
    return UpkeepStatus(
        pending=len(due_jobs),
        failed=len(failures),
        abandoned=sum(not failure.will_retry for failure in failures),
        failures=failures[:_MAX_LISTED_FAILURES],
    )


@admin_router.post("/upkeep/retry")
async def retry_upkeep(caller: Caller) -> UpkeepStatus:
    """Run the failed upkeep of all users now, and wait for it."""
    for job in await _fetch_due_jobs(caller.account):
        if job.error:
            account = await open_account(job.user_id, caller.account.settings)
            await run_conversation_upkeep(account, job.id)
    return await upkeep_status(caller)


async def _fetch_due_jobs(account: Account) -> list[upkeep.UpkeepJob]:
    async with account.db.connection() as conn:
        return await upkeep.fetch_due_jobs(conn)
