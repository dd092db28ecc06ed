"""Times a large import without embedding, an export and a restore."""

import asyncio
import json
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

from memorist.evals.bench.corpus import MessageRecord, TextGenerator, write_history
from memorist.evals.bench.environment import BenchmarkEnvironment
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.timing import measure_seconds
from memorist.memory.account import open_account
from memorist.memory.export import export_user
from memorist.memory.importers.pipeline import store_file


async def measure_imports(env: BenchmarkEnvironment) -> PartReport:
    large_count = env.sizes.imported_messages
    small_times, large_times = (
        await _time_steps(env, large_count // 10),
        await _time_steps(env, large_count),
    )
    figures = [
        Figure(step, seconds, small_times[step], f"{large_count // 10:,} messages")
        for step, seconds in large_times.items()
    ]
    return PartReport(figures, [f"Memorist's column is for {large_count:,} messages."])


async def _time_steps(env: BenchmarkEnvironment, message_count: int) -> dict[str, float]:
    settings = await env.create_mock_settings()
    native = await asyncio.to_thread(write_history, settings.home / "native.jsonl", message_count)
    chatgpt = await asyncio.to_thread(
        _write_chatgpt_export, settings.home / "chatgpt.json", message_count
    )
    export_path = settings.home / "export.jsonl"
    first, second, third = [await open_account(user, settings) for user in "abc"]
    return {
        "Import JSON Lines": await measure_seconds(store_file(first, native)),
        "Import it again": await measure_seconds(store_file(first, native)),
        "Import ChatGPT's format": await measure_seconds(store_file(second, chatgpt)),
        "Export": await measure_seconds(export_user(first, export_path)),
        "Restore the export": await measure_seconds(store_file(third, export_path)),
        "Restore it again": await measure_seconds(store_file(third, export_path)),
    }


def _write_chatgpt_export(path: Path, message_count: int) -> Path:
    grouped = groupby(
        TextGenerator().generate_history(message_count), lambda record: record["conversation"]
    )
    path.write_text(json.dumps([_to_chatgpt(name, records) for name, records in grouped]))
    return path


def _to_chatgpt(name: str, records: Iterable[MessageRecord]) -> dict[str, Any]:
    mapping, parent = {}, None
    for record in records:
        message = {
            "author": {"role": record["role"]},
            "create_time": record["at"],
            "content": {"content_type": "text", "parts": [record["content"]]},
        }
        mapping[record["id"]], parent = {"message": message, "parent": parent}, record["id"]
    return {"id": name, "mapping": mapping, "current_node": parent}
