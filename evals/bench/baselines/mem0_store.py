"""mem0 on pgvector with default settings."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any
from uuid import uuid4

from langchain_core.messages import AnyMessage, convert_to_openai_messages

from memorist.core.settings import Settings
from memorist.evals.bench.baselines.stock import MAX_LISTED_MEMORIES, MEMORY_LIMIT
from memorist.evals.bench.corpus import MessageRecord

_USER = "bench"


class Mem0:
    """Wraps mem0's blocking API. Its async API runs the same calls in threads, and is slower."""

    def __init__(self, memory: Any) -> None:
        self._memory = memory

    async def add_messages(self, records: Iterable[MessageRecord]) -> None:
        """Store `records`. `infer=False` skips mem0's chat-model call per conversation."""
        for _, conversation in groupby(records, lambda record: record["conversation"]):
            messages = [{"role": m["role"], "content": m["content"]} for m in conversation]
            self._memory.add(messages, user_id=_USER, infer=False)

    async def search_messages(self, query: str, limit: int) -> list[Any]:
        return list(self._memory.search(query, top_k=limit, filters={"user_id": _USER})["results"])

    async def search_memories(self, query: str) -> list[str]:
        return [hit["memory"] for hit in await self.search_messages(query, MEMORY_LIMIT)]

    async def list_memories(self) -> list[str]:
        found = self._memory.get_all(filters={"user_id": _USER}, top_k=MAX_LISTED_MEMORIES)
        return [item["memory"] for item in found["results"]]

    async def process_exchange(self, exchange: Sequence[AnyMessage]) -> None:
        """Extract memories from `exchange` with mem0's chat-model call."""
        self._memory.add(convert_to_openai_messages(exchange), user_id=_USER)


@contextmanager
def open_mem0(settings: Settings, url: str, dimensions: int) -> Iterator[Mem0]:
    # mem0 reads both variables at import time.
    os.environ.update(MEM0_TELEMETRY="false", MEM0_DIR=str(settings.home / "mem0"))
    from mem0 import Memory
    from mem0.utils import spacy_models

    # Disable spaCy, for which mem0 would download a model. mem0 is faster without it.
    spacy_models._load_failed_full = spacy_models._load_failed_lemma = True
    logging.getLogger("mem0").setLevel(logging.ERROR)

    def build_ollama_config(model: str | None) -> dict[str, Any]:
        config = {"model": model, "ollama_base_url": settings.ollama_host}
        return {"provider": "ollama", "config": config}

    store = {"connection_string": url, "embedding_model_dims": dimensions}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "pgvector", "config": store},
            "embedder": build_ollama_config(settings.embed_model),
            "llm": build_ollama_config(settings.model),
            "history_db_path": str(settings.home / f"mem0-{uuid4().hex}.db"),
        }
    )
    try:
        yield Mem0(memory)
    finally:
        memory.vector_store.connection_pool.close()
        memory.close()
