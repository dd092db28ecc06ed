"""A chat with LangMem memory, configured as in its background quickstart."""

from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.store.base import BaseStore

from memorist.core.settings import Settings
from memorist.evals.bench.baselines.stock import (
    MAX_LISTED_MEMORIES,
    MEMORY_LIMIT,
    NAMESPACE,
    build_system_message,
    create_chat_model,
)


class LangMemChat:
    def __init__(self, settings: Settings, store: BaseStore, max_tokens: int | None = None) -> None:
        from langmem import create_memory_store_manager

        self._model, self._store = create_chat_model(settings, max_tokens), store
        self._manager = create_memory_store_manager(self._model, namespace=NAMESPACE, store=store)
        self._messages: list[AnyMessage] = []
        self._processed_count = 0

    async def send_message(self, message: str) -> None:
        system = build_system_message(await self.search_memories(message))
        self._messages.append(HumanMessage(message))
        self._messages.append(await self._model.ainvoke([system, *self._messages]))

    async def extract_memories(self) -> None:
        """Pass LangMem only the unprocessed messages, which is its cheapest use."""
        await self.process_exchange(self._messages[self._processed_count :])
        self._processed_count = len(self._messages)

    async def search_memories(self, query: str) -> list[str]:
        items = await self._store.asearch(NAMESPACE, query=query, limit=MEMORY_LIMIT)
        return [item.value["content"]["content"] for item in items]

    async def list_memories(self) -> list[str]:
        items = await self._store.asearch(NAMESPACE, limit=MAX_LISTED_MEMORIES)
        return [item.value["content"]["content"] for item in items]

    async def process_exchange(self, exchange: list[AnyMessage]) -> None:
        await self._manager.ainvoke({"messages": exchange})
