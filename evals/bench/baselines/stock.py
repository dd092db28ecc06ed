"""A baseline graph with the same six nodes, built from LangGraph's default components."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from langchain_core.messages import AnyMessage, RemoveMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_ollama import ChatOllama, OllamaEmbeddings
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.postgres.aio import AsyncPostgresStore

from memorist.core.settings import Settings
from memorist.memory.agents import DEFAULT_PROMPT
from memorist.models.loading import LOCAL_CONTEXT_TOKENS

MEMORY_LIMIT = 10
NAMESPACE = ("memories", "bench")

_NO_PROXY = {"trust_env": False}
MAX_LISTED_MEMORIES = 1000


class State(MessagesState):
    memories: list[str]


def create_chat_model(settings: Settings, max_tokens: int | None = None) -> ChatOllama:
    return ChatOllama(
        model=str(settings.model),
        base_url=settings.ollama_host,
        num_ctx=LOCAL_CONTEXT_TOKENS,
        num_predict=max_tokens,
        client_kwargs=_NO_PROXY,
    )


def build_system_message(memories: Sequence[str]) -> SystemMessage:
    """Use the layout of LangGraph's memory template, without its cache-breaking time of day."""
    block = "\n".join(["<memories>", *memories, "</memories>"]) if memories else ""
    return SystemMessage(f"{DEFAULT_PROMPT}\n{block}\n\nDate: {datetime.now(UTC):%Y-%m-%d}")


@asynccontextmanager
async def open_store(settings: Settings, url: str) -> AsyncIterator[AsyncPostgresStore]:
    embedder = OllamaEmbeddings(
        model=str(settings.embed_model), base_url=settings.ollama_host, client_kwargs=_NO_PROXY
    )
    index: Any = {"dims": len(await embedder.aembed_query("size")), "embed": embedder}
    async with AsyncPostgresStore.from_conn_string(url, index=index) as store:
        await store.setup()
        yield store


class StockGraph:
    """The baseline graph. If `window` is set, it keeps only that many messages."""

    def __init__(
        self,
        settings: Settings,
        saver: AsyncPostgresSaver,
        store: AsyncPostgresStore,
        window: int | None,
    ) -> None:
        self._model, self._store, self._window = create_chat_model(settings), store, window
        graph = StateGraph(State)
        graph.add_node("retrieve", self.retrieve_memories).add_node("prune", self.prune_history)
        graph.add_node("call_model", self.call_model).add_node("persist", self.persist_turn)
        graph.add_node("summarize", self.skip_summary)
        graph.add_node("tools", ToolNode([]))
        graph.add_edge(START, "retrieve").add_edge("retrieve", "prune")
        graph.add_edge("prune", "call_model").add_edge("tools", "call_model")
        graph.add_conditional_edges(
            "call_model", tools_condition, {"tools": "tools", END: "persist"}
        )
        graph.add_edge("persist", "summarize").add_edge("summarize", END)
        self._graph = graph.compile(checkpointer=saver, store=store)

    async def send_message(self, message: str) -> None:
        config: RunnableConfig = {"configurable": {"thread_id": "bench"}}
        graph_input: Any = {"messages": [("user", message)]}
        await self._graph.ainvoke(graph_input, config)

    async def retrieve_memories(self, state: State) -> dict[str, Any]:
        query = state["messages"][-1].text
        items = await self._store.asearch(NAMESPACE, query=query, limit=MEMORY_LIMIT)
        return {"memories": [item.value["text"] for item in items]}

    async def prune_history(self, state: State) -> dict[str, Any]:
        excess = state["messages"][: -self._window] if self._window else []
        return (
            {"messages": [RemoveMessage(id=str(message.id)) for message in excess]}
            if excess
            else {}
        )

    async def call_model(self, state: State) -> dict[str, Any]:
        prompt: list[AnyMessage] = [build_system_message(state["memories"]), *state["messages"]]
        return {"messages": [await self._model.ainvoke(prompt)]}

    async def persist_turn(self, state: State) -> dict[str, Any]:
        text = "\n".join(message.text for message in state["messages"][-2:])
        await self._store.aput(NAMESPACE, str(uuid4()), {"text": text})
        return {}

    async def skip_summary(self, state: State) -> dict[str, Any]:
        """Do nothing, which favours this baseline."""
        return {}


@asynccontextmanager
async def open_stock_graph(
    settings: Settings, url: str, window: int | None = None
) -> AsyncIterator[StockGraph]:
    async with (
        AsyncPostgresSaver.from_conn_string(url) as saver,
        open_store(settings, url) as store,
    ):
        await saver.setup()
        yield StockGraph(settings, saver, store, window)
