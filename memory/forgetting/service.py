"""Previews a forget, and deletes its plan from every layer in one transaction."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from memorist.core.attachments import ATTACHMENT_ONLY_TEXT
from memorist.core.transfers import delete_abandoned_transfers, delete_user_transfers
from memorist.core.types import Message
from memorist.memory import facts
from memorist.memory.account import Account
from memorist.memory.fingerprints import Fingerprinter, create_fingerprinter
from memorist.memory.forgetting.judge import judge_matches
from memorist.memory.forgetting.plan import ForgetPlan, ForgetTarget, Reason, Selection
from memorist.memory.forgetting.planner import build_plan, has_generated_name
from memorist.memory.forgetting.snapshot import Snapshot, load_snapshot
from memorist.memory.recall import index
from memorist.memory.recall.corpus import drop_cached_index
from memorist.store import forgetting, upkeep, users
from memorist.store.database import Connection
from memorist.store.postgres.purge import request_purge
from memorist.store.studio_files import delete_studio_files

if TYPE_CHECKING:
    from memorist.models.chat import ChatModel

_NO_SELECTION = Selection()
_MIN_DISTINCTIVE_CHARS = {"user": 16, "assistant": 40, "attachment": 40}
_NO_KEY_NOTE = (
    "No fingerprint key could be saved, so a changed file can bring this back. "
    "Set MEMORIST_FINGERPRINT_KEY, or make the home directory writable."
)


async def preview_forget(
    account: Account,
    target: ForgetTarget,
    selection: Selection = _NO_SELECTION,
    model: "ChatModel | None" = None,
) -> ForgetPlan:
    """Return what `forget_target` would delete now. For a phrase, this calls the chat model."""
    async with account.db.transaction() as conn:
        snapshot = await load_snapshot(conn, account)
    plan = await asyncio.to_thread(build_plan, snapshot, target, selection)
    if target.text is None:
        return plan
    judgement = await judge_matches(account, target.text, plan, model)
    # A verdict only ranks or adds doubtful items, so nothing goes on the model's word alone.
    judged_items = [
        replace(item, reason=Reason.JUDGED_VALUE)
        for item in plan.doubtful
        if item.key in judgement.value_keys
    ]
    other_items = [item for item in plan.doubtful if item.key not in judgement.value_keys]
    related_items = [item for item in judgement.related_items if item.key not in selection.keep]
    doubtful = [*judged_items, *other_items, *related_items]
    return replace(plan, doubtful=doubtful, notes=judgement.notes)


async def forget_target(
    account: Account,
    target: ForgetTarget,
    selection: Selection = _NO_SELECTION,
    preview: ForgetPlan | None = None,
) -> ForgetPlan:
    """Delete `target` and return the plan, which is rebuilt under the lock to cover new data.

    The result's matches by meaning and notes come from `preview`, or else from a new one.
    """
    user_id, settings = account.user_id, account.settings
    if preview is None:
        preview = await preview_forget(account, target, selection) if target.text else ForgetPlan()
    fingerprinter = await asyncio.to_thread(create_fingerprinter, settings, user_id)
    await asyncio.to_thread(delete_studio_files, settings)
    await asyncio.to_thread(delete_abandoned_transfers, settings)
    async with request_purge(settings), account.db.transaction() as conn:
        await users.advance_forget_version(conn, user_id)
        snapshot = await load_snapshot(conn, account)
        plan = await asyncio.to_thread(build_plan, snapshot, target, selection)
        await _delete_plan(conn, user_id, plan, snapshot, selection, fingerprinter)
        await _clear_names(conn, user_id, plan, snapshot, target, fingerprinter)
        await users.delete_checkpoints_and_runs(conn, user_id)
    drop_cached_index(account)
    deleted_keys = {item.key for item in plan.items}
    doubtful = {item.key: item for item in preview.doubtful if item.key not in deleted_keys}
    for item in plan.doubtful:
        doubtful.setdefault(item.key, item)
    return replace(
        plan,
        doubtful=list(doubtful.values()),
        notes=preview.notes if fingerprinter else [*preview.notes, _NO_KEY_NOTE],
    )


async def delete_transient_copies(account: Account) -> None:
    """Delete what no preview lists: checkpoints, runs, abandoned uploads and dead rows."""
    await asyncio.to_thread(delete_abandoned_transfers, account.settings)
    async with request_purge(account.settings), account.db.transaction() as conn:
        await users.advance_forget_version(conn, account.user_id)
        await users.delete_checkpoints_and_runs(conn, account.user_id)


async def erase_user(account: Account) -> None:
    """Delete the user and all of their data."""
    settings = account.settings
    await asyncio.to_thread(delete_studio_files, settings)
    await asyncio.to_thread(delete_user_transfers, settings, account.user_id)
    async with request_purge(settings), account.db.transaction() as conn:
        await users.advance_forget_version(conn, account.user_id)
        await users.delete_checkpoints_and_runs(conn, account.user_id)
        await users.delete_user(conn, account.user_id)
    drop_cached_index(account)


async def _delete_plan(
    conn: Connection,
    user_id: str,
    plan: ForgetPlan,
    snapshot: Snapshot,
    selection: Selection,
    fingerprinter: Fingerprinter,
) -> None:
    message_ids = [message.id for message in plan.messages]
    kept_fact_ids = [fact.id for fact in snapshot.facts if f"fact:{fact.id}" in selection.keep]
    await forgetting.detach_statements(conn, user_id, kept_fact_ids, message_ids)
    await facts.delete_facts(conn, user_id, [fact.id for fact in plan.facts])
    await facts.delete_statements_by_message(conn, user_id, message_ids)
    await index.unindex_messages(conn, user_id, message_ids)
    await forgetting.delete_measurements(conn, user_id, plan.measurements)
    fingerprints = await asyncio.to_thread(_compute_fingerprints, plan, snapshot, fingerprinter)
    await forgetting.redact_messages(conn, user_id, fingerprints)
    await upkeep.reset_summaries(conn, plan.summaries)


def _compute_fingerprints(
    plan: ForgetPlan, snapshot: Snapshot, fingerprinter: Fingerprinter
) -> dict[int, str | None]:
    """A common text, or one that stays elsewhere, is recognized only in its own conversation."""
    reasons = {item.key: item.reason for item in plan.items}
    kept_texts = {m.content for m in snapshot.messages if f"message:{m.id}" not in reasons}
    kept_texts.add(ATTACHMENT_ONLY_TEXT)  # Every later message without words has this text too.

    def is_distinctive(message: Message) -> bool:
        return message.content not in kept_texts and (
            reasons[f"message:{message.id}"] in (Reason.PHRASE, Reason.VALUE, Reason.SOURCE)
            or len(message.content) >= _MIN_DISTINCTIVE_CHARS[message.role]
            or sum(map(str.isdigit, message.content)) > 2
        )

    return {
        message.id: fingerprinter.sign_text(message.content, is_global=is_distinctive(message))
        for message in plan.messages
    }


async def _clear_names(
    conn: Connection,
    user_id: str,
    plan: ForgetPlan,
    snapshot: Snapshot,
    target: ForgetTarget,
    fingerprinter: Fingerprinter,
) -> None:
    for conversation in snapshot.conversations:
        if conversation.id in plan.names:
            session_id = conversation.session_id
            if not has_generated_name(conversation):
                is_reusable = session_id == target.conversation
                session_id = fingerprinter.create_alias(session_id, is_reusable=is_reusable)
            await forgetting.rename_conversation(conn, user_id, conversation.id, session_id)
