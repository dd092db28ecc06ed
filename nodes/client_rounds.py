"""Continues a turn with the tool results that a client has sent.

The client resends all of its rounds with each request, so a retry or another process needs no
paused run. The checkpoint only adds the rounds of the agent's own tools, so that none is repeated.
"""

from dataclasses import replace
from itertools import pairwise

from langchain_core.messages import AIMessage, AnyMessage

from memorist.core.tokens import count_tokens
from memorist.nodes.context import TurnContext
from memorist.nodes.tool_call import MIN_RESULT_TOKENS, truncate_result
from memorist.nodes.window import Turn
from memorist.tools.client import ClientRound, get_client_calls

_ID_PREFIX = "client-round-"
_RESULT_FRACTION = 0.75
"""The share of the free tokens for results. The rest is for the window and the agent's tools."""


def add_client_rounds(current: Turn, checkpointed: Turn, context: TurnContext) -> Turn:
    """Return the user's message `current`, followed by the turn's completed rounds in order."""
    if not (rounds := context.client_tools.rounds):
        return current
    own_rounds = _group_own_rounds(checkpointed)

    def build_turn(client_rounds: list[ClientRound]) -> Turn:
        messages = [current.request]
        for index, round_ in enumerate(client_rounds):
            id_prefix = f"{_ID_PREFIX}{context.client_tools.request_id}-{index}"
            messages += own_rounds.get(index, [])
            messages += context.client_toolset.to_messages(round_, id_prefix)
        return Turn(messages)

    budget = context.token_budget
    empty_turn = build_turn([replace(r, results=[""] * len(r.results)) for r in rounds])
    free_tokens = budget.get_free_tokens(empty_turn) - budget.get_recall_tokens(empty_turn)
    return build_turn(_fit_results(list(rounds), int(free_tokens * _RESULT_FRACTION)))


def get_deferred_response(turn: Turn) -> AIMessage | None:
    """Return the client's part of the last round, whose other calls the agent has now run."""
    for response in turn.responses[-1:]:
        if get_client_calls(response):
            return AIMessage(response.text, response_metadata=response.response_metadata)
    return None


def count_own_responses(turn: Turn) -> int:
    """Return the number of model calls since the client's last round."""
    is_own = [not _is_client_message(response) for response in reversed(turn.responses)]
    return [*is_own, False].index(False)


def _is_client_message(message: AnyMessage) -> bool:
    return str(message.id).startswith(_ID_PREFIX)


def _group_own_rounds(turn: Turn) -> dict[int, list[AnyMessage]]:
    """Return the agent's completed rounds, by the index of the client's round that follows."""
    messages, client_index = turn.messages, 0
    starts = [index for index, message in enumerate(messages) if isinstance(message, AIMessage)]
    own_rounds: dict[int, list[AnyMessage]] = {}
    for response, (start, end) in zip(
        turn.responses, pairwise([*starts, len(messages)]), strict=True
    ):
        if _is_client_message(response):
            client_index += 1
        elif 0 < len(response.tool_calls) == end - start - 1:
            own_rounds.setdefault(client_index, []).extend(messages[start:end])
    return own_rounds


def _fit_results(rounds: list[ClientRound], max_tokens: int) -> list[ClientRound]:
    """Truncate the results to `max_tokens` in all, the oldest first."""
    older_count = sum(len(round_.results) for round_ in rounds)
    fitted: list[ClientRound] = []
    for round_ in reversed(rounds):
        older_count -= len(round_.results)
        share = (max_tokens - older_count * MIN_RESULT_TOKENS) // len(round_.results)
        results = [truncate_result(text, max(share, MIN_RESULT_TOKENS)) for text in round_.results]
        max_tokens -= sum(map(count_tokens, results))
        fitted.append(replace(round_, results=results))
    return fitted[::-1]
