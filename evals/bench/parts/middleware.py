"""Measures the time that each memory library adds to a turn of `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from statistics import median
from typing import Any

from memorist.core.errors import ModelError
from memorist.core.settings import Settings
from memorist.evals.bench.baselines import stock
from memorist.evals.bench.baselines.langmem_chat import LangMemChat
from memorist.evals.bench.baselines.mem0_store import open_mem0
from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment, describe_missing_package
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.mock_ollama import DIMENSIONS
from memorist.evals.bench.timing import measure_seconds
from memorist.memory.memory import Memory
from memorist.memory.recall.background_embedding import wait_for_embedding

TURNS_PER_THREAD = 10
_USER = "bench"
_PEERS = {"langmem": "LangMem", "mem0": "mem0"}

Extract = Callable[[list[Any]], Awaitable[object]]


class _TimedAgent:
    """An agent whose `extract` stands for background work, which is timed apart from the turn."""

    def __init__(self, settings: Settings, middleware: list[Any], extract: Extract | None) -> None:
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        model, self._extract = stock.create_chat_model(settings), extract
        self._graph: Any = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
        self.turn_seconds: list[float] = []
        self.background_seconds = 0.0

    async def send_message(self, message: str, thread_id: str) -> None:
        config = {"configurable": {"thread_id": thread_id}}
        turn = asyncio.ensure_future(
            self._graph.ainvoke({"messages": message}, config, context={"user_id": _USER})
        )
        self.turn_seconds.append(await measure_seconds(turn))
        if self._extract:
            exchange = turn.result()["messages"][-2:]
            self.background_seconds += await measure_seconds(self._extract(exchange))


async def measure_middleware(env: BenchmarkEnvironment) -> PartReport:
    if note := describe_missing_package("langchain"):
        return PartReport(notes=[note])
    from memorist.chat.middleware import MemoryMiddleware

    settings, generator = await env.create_mock_settings(), TextGenerator()
    turn_count = env.sizes.middleware_turns
    bare = _TimedAgent(settings, [], None)
    account = await Memory(_USER, settings=settings).get_account()
    middleware = MemoryMiddleware(settings=settings)
    own = _TimedAgent(settings, [middleware], lambda _: wait_for_embedding(account))
    notes = {package: describe_missing_package(package) for package in _PEERS}
    async with AsyncExitStack() as stack:
        peers = {name: await _open_peer(env, name, stack) for name in _PEERS if not notes[name]}
        for index in range(turn_count):
            is_question = index % 4 == 3
            message = generator.generate_question() if is_question else generator.generate_message()
            for agent in bare, own, *peers.values():
                await agent.send_message(message, str(index // TURNS_PER_THREAD))
    upkeep = asyncio.ensure_future(Memory(_USER, settings=settings).summarize())
    own.background_seconds += await measure_seconds(upkeep)
    if upkeep.result().failures:
        raise ModelError(f"Upkeep failed on the mock model: {upkeep.result().failures}")

    def get_added_seconds(agent: _TimedAgent, includes_background: bool) -> float:
        pairs = zip(agent.turn_seconds, bare.turn_seconds, strict=True)
        background_seconds = includes_background * agent.background_seconds / turn_count
        return median(seconds - baseline for seconds, baseline in pairs) + background_seconds

    figures = [
        Figure(
            label,
            get_added_seconds(own, includes_background),
            get_added_seconds(peers[package], includes_background) if package in peers else None,
            name,
            most_ratio=1 / 2,
        )
        for label, includes_background in [("Added to a turn", False), ("With upkeep", True)]
        for package, name in _PEERS.items()
    ]
    return PartReport(figures, [note for note in notes.values() if note])


async def _open_peer(env: BenchmarkEnvironment, package: str, stack: AsyncExitStack) -> _TimedAgent:
    """Return an agent that searches before the model call, and extracts from each exchange."""
    from langchain.agents.middleware import dynamic_prompt

    settings, url = env.scratch_settings, await env.create_database()
    if package == "langmem":
        peer: Any = LangMemChat(
            settings, await stack.enter_async_context(stock.open_store(settings, url))
        )
    else:
        peer = stack.enter_context(open_mem0(settings, url, DIMENSIONS))

    async def add_memories(request: Any) -> str:
        memories = await peer.search_memories(request.messages[-1].text)
        return stock.build_system_message(memories).text

    return _TimedAgent(settings, [dynamic_prompt(add_memories)], peer.process_exchange)
