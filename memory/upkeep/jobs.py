"""Runs the upkeep of one conversation, or of all that are due."""

from dataclasses import dataclass, field
from uuid import UUID

from memorist.core.errors import Conflict, MemoristError, ModelError, StorageError
from memorist.core.options import Options
from memorist.core.settings import Settings
from memorist.core.types import ProgressCallback
from memorist.memory.account import Account, open_account
from memorist.memory.facts.deletion import reset_extracted_facts
from memorist.memory.recall.index import embed_pending
from memorist.store import fact_timeline, upkeep
from memorist.store.database import open_database
from memorist.store.locks import LockType, lock_conversation
from memorist.store.upkeep import UpkeepJob


@dataclass(frozen=True, slots=True)
class Failure:
    user_id: str
    conversation: str
    error: str


@dataclass(slots=True)
class UpkeepReport:
    summarized: int = 0
    failures: list[Failure] = field(default_factory=list)


async def run_conversation_upkeep(account: Account, conversation_id: UUID) -> str | None:
    """Consolidate the conversation if it is due. Record and return a failure's message, if any."""
    async with lock_conversation(account.db, LockType.UPKEEP, conversation_id):
        while jobs := await _fetch_due_jobs(account, conversation_id):
            try:
                await _run_job(account, jobs[0])
            except Conflict:
                continue  # A forget or replay changed the conversation, so reload it.
            except StorageError:
                raise
            except MemoristError as error:
                async with account.db.connection() as conn:
                    await upkeep.record_failure(conn, conversation_id, str(error))
                return str(error)
            async with account.db.connection() as conn:
                await upkeep.record_success(conn, conversation_id)
            break
    return None


async def run_due_upkeep(
    settings: Settings, user_id: str | None = None, progress: ProgressCallback | None = None
) -> UpkeepReport:
    """Run all due upkeep for `user_id`, or for every user. A failure does not stop other jobs."""
    db = await open_database(settings)
    attempted: set[UUID] = set()
    failed: dict[UUID, Failure] = {}
    while True:
        async with db.connection() as conn:
            jobs = [
                job for job in await upkeep.fetch_due_jobs(conn, user_id) if job.id not in failed
            ]
        if not jobs:
            break
        total = len(attempted | {job.id for job in jobs})
        for job in jobs:
            if progress:
                progress(len(attempted), total)
            if error := await run_conversation_upkeep(
                await open_account(job.user_id, settings), job.id
            ):
                failed[job.id] = Failure(job.user_id, job.session_id, error)
            attempted.add(job.id)
    failures = list(failed.values())
    async with db.connection() as conn:
        reviewed_users = await fact_timeline.fetch_users_awaiting_review(conn, user_id)
    for name in set(reviewed_users) - {failure.user_id for failure in failures}:
        if error := await _review_facts(await open_account(name, settings)):
            failures.append(Failure(name, "facts", error))
    return UpkeepReport(len(attempted - failed.keys()), failures)


async def reset_facts(settings: Settings, user_id: str | None = None) -> None:
    """Make upkeep derive the extracted facts of `user_id`, or of every user, anew.

    Raise ModelError, and change nothing, unless the configured model passes its check.
    """
    from memorist.memory.facts.model_check import open_judge
    from memorist.models.loading import load_model

    db, model = await open_database(settings), await load_model(settings, settings.summary_model)
    if not (await open_judge(db, model, recheck=True)).is_reliable:
        raise ModelError(
            f"{model.name} misjudges facts, so nothing was rebuilt. "
            "Set MEMORIST_SUMMARY_MODEL to a larger model."
        )
    async with db.connection() as conn:
        user_ids = await fact_timeline.fetch_users_with_conversations(conn, user_id)
    for name in user_ids:
        await reset_extracted_facts(await open_account(name, settings))


async def _review_facts(account: Account) -> str | None:
    """Review the statements that no conversation's upkeep covered. Return a failure's message."""
    from memorist.memory.facts.review import review_statements
    from memorist.models.loading import load_model

    try:
        model = await load_model(account.settings, account.settings.summary_model)
        await review_statements(account, model)
    except StorageError:
        raise
    except MemoristError as error:
        return str(error)
    return None


async def _fetch_due_jobs(account: Account, conversation_id: UUID) -> list[UpkeepJob]:
    async with account.db.connection() as conn:
        return await upkeep.fetch_due_jobs(conn, account.user_id, conversation_id)


async def _run_job(account: Account, job: UpkeepJob) -> None:
    # Imported lazily: LangChain takes a second to load, and a worker is mostly idle.
    from memorist.memory.consolidation.pipeline import consolidate_conversation
    from memorist.memory.facts.judge import MIN_CONTEXT_TOKENS
    from memorist.models.loading import load_model

    name = account.settings.summary_model or job.model
    model = await load_model(account.settings, name, job.context_tokens)
    # An agent's context may be too small for the examples that precede each question on facts.
    fact_context_tokens = job.context_tokens and max(job.context_tokens, MIN_CONTEXT_TOKENS)
    fact_model = await load_model(account.settings, name, fact_context_tokens)
    await consolidate_conversation(account, job.id, model, Options(**job.options), fact_model)
    await embed_pending(account)
