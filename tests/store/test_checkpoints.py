"""Contract tests for pruning a thread's checkpoints in one statement."""

import operator
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from memorist.store import users
from memorist.store.checkpoints import open_checkpointer, prune_checkpoints

TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")


class State(TypedDict):
    texts: Annotated[list[str], operator.add]


def build_sequence(*nodes):
    graph = StateGraph(State).add_sequence([(f"n{n}", node) for n, node in enumerate(nodes)])
    return graph.add_edge(START, "n0")


@pytest.fixture
async def forget_version(account):
    async with account.db.transaction() as conn:
        return await users.lock_user(conn, "alice")


async def prune_thread(account, thread, forget_version):
    async with account.db.connection() as conn:
        await prune_checkpoints(conn, "alice", thread, forget_version)


def build_config(thread):
    return {"configurable": {"thread_id": str(thread)}}


async def test_pruning_keeps_the_latest_state_and_other_threads(account, forget_version, sql):
    graph = build_sequence(lambda state: {"texts": ["ok"]}).compile(
        await open_checkpointer(account.db)
    )
    thread, other = uuid4(), uuid4()
    for key in (thread, thread, other):
        await graph.ainvoke({"texts": ["hi"]}, build_config(key))

    await prune_thread(account, thread, forget_version)

    [state] = [state async for state in graph.aget_state_history(build_config(thread))]
    assert (state.values["texts"], state.parent_config) == (["hi", "ok"] * 2, None)
    count_query = "SELECT count(*) FROM {} WHERE thread_id = %s"
    assert [sql(count_query.format(table), [str(thread)])[0][0] for table in TABLES] == [1, 1, 0]
    assert len([state async for state in graph.aget_state_history(build_config(other))]) == 3

    await prune_thread(account, thread, forget_version - 1)
    assert [sql(count_query.format(table), [str(thread)])[0][0] for table in TABLES] == [0, 0, 0]


async def test_an_interrupted_subgraph_resumes_after_pruning(account, forget_version, sql):
    steps = []
    inner = build_sequence(
        lambda state: steps.append("first"), lambda state: {"texts": [interrupt("?")]}
    )
    graph = build_sequence(inner.compile()).compile(await open_checkpointer(account.db))
    thread = uuid4()
    await graph.ainvoke({"texts": []}, build_config(thread))

    await prune_thread(account, thread, forget_version)
    state = await graph.ainvoke(Command(resume="yes"), build_config(thread))
    await prune_thread(account, thread, forget_version)

    assert (state["texts"], steps) == (["yes"], ["first"])
    assert sql("SELECT checkpoint_ns FROM checkpoints") == [("",)]
