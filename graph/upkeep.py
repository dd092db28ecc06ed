"""The upkeep graph: finds the due conversations, and summarizes each."""

from dataclasses import asdict
from typing import Literal, TypedDict
from uuid import UUID

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from memorist.core.settings import Settings
from memorist.memory.account import open_account
from memorist.memory.upkeep.jobs import Failure, run_conversation_upkeep
from memorist.store import upkeep
from memorist.store.database import open_database

_BATCH_SIZE = 20
_RECURSION_LIMIT = 1_000_000


class UpkeepInput(TypedDict):
    """A run needs no input."""


class UpkeepState(TypedDict):
    due: list[str]
    """The ids of the remaining conversations."""
    summarized: int
    failures: list[dict[str, str]]


UpkeepGraph = CompiledStateGraph[UpkeepState, None, UpkeepInput, UpkeepState]


def build_upkeep_graph(settings: Settings, user_id: str | None) -> UpkeepGraph:
    """Return the graph for the conversations of `user_id`, or of all users for None."""

    async def fetch_jobs(conversation_id: UUID | None = None) -> list[upkeep.UpkeepJob]:
        async with (await open_database(settings)).connection() as conn:
            return await upkeep.fetch_due_jobs(conn, user_id, conversation_id)

    async def find_due(state: UpkeepState) -> UpkeepState:
        return {"due": [str(job.id) for job in await fetch_jobs()], "summarized": 0, "failures": []}

    async def summarize_each(state: UpkeepState) -> UpkeepState:
        """Summarize one batch, because each step streams and checkpoints the whole list."""
        summarized_count, failures = state["summarized"], list(state["failures"])
        for conversation_id in state["due"][:_BATCH_SIZE]:
            # A client can edit the state, and another process can finish the job first.
            for job in await fetch_jobs(UUID(conversation_id)):
                account = await open_account(job.user_id, settings)
                if error := await run_conversation_upkeep(account, job.id):
                    failures.append(asdict(Failure(job.user_id, job.session_id, error)))
                else:
                    summarized_count += 1
        remaining_ids = state["due"][_BATCH_SIZE:]
        return {"due": remaining_ids, "summarized": summarized_count, "failures": failures}

    graph: StateGraph[UpkeepState, None, UpkeepInput, UpkeepState]
    graph = StateGraph(UpkeepState, input_schema=UpkeepInput)
    graph.add_node(find_due)
    graph.add_node(summarize_each)
    graph.add_edge(START, "find_due")
    graph.add_conditional_edges("find_due", route_due_conversations)
    graph.add_conditional_edges("summarize_each", route_due_conversations)
    return graph.compile(name="upkeep").with_config(recursion_limit=_RECURSION_LIMIT)


async def route_due_conversations(state: UpkeepState) -> Literal["summarize_each", "__end__"]:
    """Summarize the next batch, or end when no conversation is due."""
    return "summarize_each" if state["due"] else "__end__"
