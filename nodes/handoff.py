"""Runs each node as the conversation's active agent, which a hand-off changes."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langgraph.runtime import Runtime

from memorist.models.loading import load_model
from memorist.nodes.context import TurnContext
from memorist.nodes.retrieve_summary import update_recall
from memorist.nodes.state import State, StateUpdate
from memorist.nodes.window import Turn
from memorist.store import handoffs

Node = Callable[[State, Runtime[TurnContext]], Awaitable[StateUpdate]]


def run_as_active_agent(node: Node, *, starts_turn: bool = False) -> Any:
    """Wrap `node` so that its context is the active agent's. `starts_turn` looks that agent up."""

    @functools.wraps(node)
    async def run_node(state: State, runtime: Runtime[TurnContext]) -> StateUpdate:
        context, name = runtime.context, state.get("agent")
        if starts_turn:
            name = await _find_active_agent(context, name)
        context = await switch_agent(context, name)
        update = await node(state, runtime.override(context=context))
        return update | {"agent": context.agent.name} if starts_turn else update

    return run_node


async def switch_agent(context: TurnContext, name: str | None) -> TurnContext:
    """Return the context of the team's agent `name`. Any other name keeps the agent."""
    agent, model = context.agent, context.model
    if isinstance(name, str) and name != agent.name and name in context.team:
        agent = context.team[name]
        if name not in context.team_models:
            model = await load_model(context.account.settings, agent.model, agent.context_tokens)
            sampling = context.sampling
            context.team_models[name] = model.with_sampling(sampling) if sampling else model
        model = context.team_models[name]
    elif context.conversation.agent == agent.name:
        return context
    conversation = replace(context.conversation, agent=agent.name)  # The tools' recall scope.
    return replace(context, agent=agent, model=model, conversation=conversation)


async def hand_off(
    name: str, window: list[Turn], current: Turn, runtime: Runtime[TurnContext]
) -> StateUpdate:
    """Activate the agent `name`, and replace what was recalled with its own recall."""
    context = await switch_agent(runtime.context, name)
    update = await update_recall(runtime, context, context.conversation, window, current)
    return update | {"agent": name}


async def _find_active_agent(context: TurnContext, checkpointed_name: str | None) -> str | None:
    """Return the last reply's agent. A rewind or a failed turn makes the checkpoint's stale."""
    if len(context.team) <= 1:
        return None
    if checkpointed_name and (context.is_replay or context.options.incognito):
        return checkpointed_name
    async with context.account.db.connection() as conn:
        return await handoffs.fetch_last_agent(conn, context.conversation)
