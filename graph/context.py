"""Creates the `TurnContext` of a run, for every interface, and cleans up after the run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from memorist.core.errors import Conflict, StorageError
from memorist.core.loops import run_shielded
from memorist.core.options import Options
from memorist.core.types import Conversation
from memorist.graph.team import load_team
from memorist.memory.account import Account
from memorist.memory.facts import render_profile
from memorist.memory.upkeep.worker import ensure_upkeep
from memorist.models.chat import ChatModel
from memorist.models.loading import load_model
from memorist.models.sampling import Sampling
from memorist.nodes.context import AgentConfig, TurnContext
from memorist.store import checkpoints, conversations, handoffs, users
from memorist.store.locks import LockType, lock_conversation

PROFILE_TOKENS = 300
PROFILE_FRACTION = 0.08


@asynccontextmanager
async def open_turn(
    account: Account,
    agent: AgentConfig,
    options: Options,
    conversation: Conversation,
    *,
    sampling: Sampling | None = None,
    keep_history: bool = False,
) -> AsyncIterator[TurnContext]:
    """Lock `conversation`, yield the run's context, and then prune the checkpoints.

    `keep_history` retains the earlier checkpoints, for Studio's time travel.
    """
    model = await _prepare_turn(account, agent, options, conversation)
    team = await load_team(account.db, agent)
    if sampling:
        model = model.with_sampling(sampling)
    async with lock_conversation(account.db, LockType.TURN, conversation.id):
        context = await _read_context(account, team[agent.name], options, conversation, model)
        context = replace(context, team=team, sampling=sampling)
        try:
            yield context
        finally:
            if not options.incognito:
                with suppress(StorageError):  # The next turn prunes, or rebuilds the window.
                    await run_shielded(_prune_checkpoints(context, keep_history))


async def load_turn_context(
    account: Account, agent: AgentConfig, options: Options, conversation: Conversation
) -> TurnContext:
    """Return the context for a turn in a caller's graph, which has its own checkpoints."""
    model = await _prepare_turn(account, agent, options, conversation)
    return await _read_context(account, agent, options, conversation, model)


async def _prepare_turn(
    account: Account, agent: AgentConfig, options: Options, conversation: Conversation
) -> ChatModel:
    """Check the conversation's agent, start upkeep, and return the agent's model."""
    if conversation.agent != agent.name and not await _has_received(account, conversation, agent):
        raise Conflict(
            f"The conversation {conversation.session_id} belongs to the agent "
            f"{conversation.agent}. Use that agent, or start another conversation."
        )
    model = await load_model(account.settings, agent.model, agent.context_tokens)
    if options.upkeep == "background" and not options.incognito:
        await ensure_upkeep(account)
    return model


async def _read_context(
    account: Account,
    agent: AgentConfig,
    options: Options,
    conversation: Conversation,
    model: ChatModel,
) -> TurnContext:
    async with account.db.connection() as conn:
        forget_version, latest = await conversations.fetch_with_forget_version(
            conn, account.user_id, conversation.id
        )
    profile_tokens = min(PROFILE_TOKENS, int(model.context_tokens * PROFILE_FRACTION))
    return TurnContext(
        account=account,
        agent=agent,
        options=options,
        model=model,
        conversation=latest or conversation,
        forget_version=forget_version,
        profile=await render_profile(account, options, profile_tokens),
        started_at=account.now(),
    )


async def _has_received(account: Account, conversation: Conversation, agent: AgentConfig) -> bool:
    async with account.db.connection() as conn:
        return await handoffs.is_receiving_agent(conn, conversation, agent.name)


async def _prune_checkpoints(context: TurnContext, keep_history: bool) -> None:
    """Delete the old checkpoints, and all of them if a forget occurred during the turn."""
    user_id = context.account.user_id
    async with context.account.db.connection() as conn:
        if keep_history:
            forget_version = await users.fetch_forget_version(conn, user_id, wait=True)
            if forget_version == context.forget_version:
                return
        await checkpoints.prune_checkpoints(
            conn, user_id, context.conversation.id, context.forget_version
        )
