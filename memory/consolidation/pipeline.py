"""Consolidates a conversation in batches, each of which commits atomically."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from memorist.core.errors import Conflict, ModelError, TooLarge
from memorist.core.facts import Statement
from memorist.core.options import Options
from memorist.core.tokens import count_tokens
from memorist.core.types import Conversation, Message
from memorist.memory.account import Account
from memorist.memory.consolidation.extraction import extract_statements
from memorist.memory.consolidation.summary import (
    TitledSummary,
    format_message,
    get_input_budget,
    update_summary,
)
from memorist.memory.facts.review import review_statements
from memorist.memory.facts.statements import insert_statements
from memorist.models.chat import ChatModel
from memorist.store import conversations, facts, messages, summaries, users

MAX_BATCH_MESSAGES = 200


async def consolidate_conversation(
    account: Account,
    conversation_id: UUID,
    model: ChatModel,
    options: Options,
    fact_model: ChatModel | None = None,
) -> None:
    """Summarize and extract facts from the watermark on. Committed batches survive a failure.

    `fact_model` replaces `model` in the questions about facts.
    """
    fact_model = fact_model or model
    should_restart_profile = options.user_memory_mode == "replace"
    while True:
        async with account.db.connection() as conn:
            # This comes first, so that a forget after any of the reads below is noticed.
            forget_version, conversation = await conversations.fetch_with_forget_version(
                conn, account.user_id, conversation_id
            )
            if conversation is None or conversation.watermark >= conversation.length:
                break
            pending = await messages.fetch_messages(
                conn,
                account.user_id,
                conversation.id,
                after=conversation.watermark,
                limit=MAX_BATCH_MESSAGES,
            )
        context_tokens = model.context_tokens
        batch = _select_batch(pending, get_input_budget(context_tokens))
        summary, statements = TitledSummary(conversation.summary), []
        try:
            if batch and options.summary_memory:
                summary = await update_summary(model, summary.text, batch)
            if batch and options.user_analysis_memory:
                statements = await extract_statements(
                    account, batch, fact_model, options, forget_version
                )
        except (ModelError, TooLarge):
            if model.context_tokens < context_tokens:
                continue  # An overflow revealed a smaller context, so the batch is sized again.
            raise
        if should_restart_profile and statements and statements[0].review == "verified":
            statements[0] = replace(statements[0], restarts_profile=True)
            should_restart_profile = False
        examined = batch if options.user_analysis_memory else []
        await _commit_batch(
            account, forget_version, conversation, batch, summary, statements, examined
        )
    if options.user_analysis_memory:
        await review_statements(account, fact_model, options)


def _select_batch(pending: Sequence[Message], token_budget: int) -> Sequence[Message]:
    """Return the longest prefix of `pending` within `token_budget`, and at least one message."""
    for count, message in enumerate(pending):
        token_budget -= count_tokens(format_message(message))
        if token_budget < 0:
            return pending[: max(count, 1)]
    return pending


async def _commit_batch(
    account: Account,
    forget_version: int | None,
    conversation: Conversation,
    batch: Sequence[Message],
    summary: TitledSummary,
    statements: Sequence[Statement],
    examined: Sequence[Message],
) -> None:
    watermark, last_id = (
        (batch[-1].position, batch[-1].id) if batch else (conversation.length, None)
    )
    async with account.db.transaction() as conn:
        is_unchanged = await users.lock_user(conn, account.user_id) == forget_version
        if not (
            is_unchanged
            and await summaries.advance_watermark(
                conn, conversation, summary.text, watermark, last_id, title=summary.title
            )
        ):
            raise Conflict("The conversation changed while it was being summarized. Try again.")
        if statements:
            await insert_statements(conn, account.user_id, statements)
        user_message_ids = [message.id for message in examined if message.role == "user"]
        await facts.mark_examined(conn, account.user_id, user_message_ids)
