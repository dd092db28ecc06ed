"""Completes stored statements: classifies the pending ones, then compares the new ones."""

from memorist.core.options import Options
from memorist.memory.account import Account
from memorist.memory.facts.classification import classify_statement
from memorist.memory.facts.comparison import compare_statement
from memorist.memory.facts.model_check import open_judge
from memorist.memory.facts.statements import embed_facts
from memorist.models.chat import ChatModel
from memorist.store import conversations, fact_timeline


async def review_statements(
    account: Account, model: ChatModel, options: Options | None = None, only_id: int | None = None
) -> None:
    """Review the user's statements, or just `only_id` and the statements split from it.

    `options` default to those of the user's latest chat. Each step commits, so a failure leaves
    the rest for the next call. A model that failed its check reviews nothing.
    """
    user_id, ids = account.user_id, None if only_id is None else [only_id]
    async with account.db.connection() as conn:
        statements = await fact_timeline.fetch_uncompared_statements(conn, user_id, ids)
        options = options or Options.from_arguments(
            **await conversations.fetch_latest_options(conn, user_id)
        )
    judge = await open_judge(account.db, model) if statements else None
    if not (judge and judge.is_reliable):
        await embed_facts(account)
        return
    ids = [statement.id for statement in statements]
    for statement in statements:
        if statement.review == "pending":
            ids += await classify_statement(account, judge, options, statement)
    await embed_facts(account)
    async with account.db.connection() as conn:
        # Without `only_id`, this includes what a concurrent upkeep has stored but not compared.
        statements = await fact_timeline.fetch_uncompared_statements(
            conn, user_id, None if only_id is None else ids
        )
    for statement in statements:
        if statement.review != "pending":
            await compare_statement(account, judge, statement)
