"""Scores mem0's or LangMem's extraction on the histories of `memorist eval facts`."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from memorist.core.errors import InvalidInput
from memorist.core.settings import Settings
from memorist.core.types import ProgressCallback
from memorist.evals.bench.baselines.langmem_chat import LangMemChat
from memorist.evals.bench.baselines.mem0_store import Mem0, open_mem0
from memorist.evals.bench.baselines.stock import open_store
from memorist.evals.bench.environment import BenchmarkEnvironment
from memorist.evals.bench.sizes import FULL
from memorist.evals.facts import FactScore, History, Turn
from memorist.models.embeddings import Embedder

Baseline = Literal["mem0", "langmem"]

_MAX_LANGMEM_TOKENS = 300
"""LangMem sets no limit, and a small model can repeat its tool calls indefinitely."""
# A history's patterns expect "Lives in Leeds", where the baselines write "User lives in Leeds".
_SUBJECT = re.compile(r"^(the )?user('s)? ", re.IGNORECASE)


async def evaluate_baseline(
    scratch: Settings,
    baseline: Baseline,
    histories: Sequence[History],
    progress: ProgressCallback | None = None,
) -> FactScore:
    """Give `baseline` each conversation once, with a new database for each history."""
    if not find_spec(baseline):
        raise InvalidInput(f"{baseline} is not installed. Use `uv run --group bench memorist`.")
    # mem0 writes its history file to the home directory.
    scratch_home = scratch.model_copy(update={"home": scratch.postgres_directory.parent})
    env, score = BenchmarkEnvironment(FULL, scratch_home, scratch), FactScore()
    for index, history in enumerate(histories):
        if progress:
            progress(index, len(histories))
        settings = await env.create_real_settings()
        url = str(settings.database_url)
        if baseline == "mem0":
            [vector] = await Embedder(settings).embed_queries(["size"])
            with open_mem0(settings, url, len(vector)) as mem0:
                memories = await _replay_history(mem0, history)
        else:
            async with open_store(settings, url) as store:
                langmem = LangMemChat(settings, store, _MAX_LANGMEM_TOKENS)
                memories = await _replay_history(langmem, history)
        score.add_history(history, [_SUBJECT.sub("", memory) for memory in memories])
    return score


async def _replay_history(baseline: Mem0 | LangMemChat, history: History) -> list[str]:
    for turns in history.conversations:
        await baseline.process_exchange([each for turn in turns for each in _to_messages(turn)])
    return await baseline.list_memories()


def _to_messages(turn: Turn) -> list[AnyMessage]:
    if isinstance(turn, str):
        return [HumanMessage(turn)]
    return [AIMessage(turn[0]), HumanMessage(turn[1])]
