"""The scratch Postgres and the mock or real Ollama that benchmark parts run on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from uuid import uuid4

from memorist.core.errors import InvalidInput
from memorist.core.settings import Settings
from memorist.evals.bench.corpus import write_history
from memorist.evals.bench.processes import create_http_client, start_model_server
from memorist.evals.bench.sizes import Sizes
from memorist.evals.bench.timing_proxy import ModelCall, ProxyMode
from memorist.evals.scratch_database import require_embeddings
from memorist.memory.memory import Memory
from memorist.models.ollama import open_ollama
from memorist.models.presets import install_models
from memorist.store import benchmarks
from memorist.store.postgres import embedded


@dataclass(frozen=True, slots=True)
class ProxyClient:
    """Controls the timing proxy at `settings.ollama_host`."""

    settings: Settings

    async def reset_calls(self, mode: ProxyMode) -> None:
        async with create_http_client(str(self.settings.ollama_host)) as http:
            (await http.post("/calls", json=mode.model_dump())).raise_for_status()

    async def get_calls(self) -> list[ModelCall]:
        """Return the model calls since the last `reset_calls`."""
        async with create_http_client(str(self.settings.ollama_host)) as http:
            return [ModelCall(**call) for call in (await http.get("/calls")).json()]


@dataclass(frozen=True, slots=True)
class BenchmarkEnvironment:
    """`scratch_settings` selects the mock Ollama, and `user_settings` the real models."""

    sizes: Sizes
    scratch_settings: Settings
    user_settings: Settings

    async def create_database(self) -> str:
        url, name = embedded.start_postgres(self.scratch_settings), f"bench_{uuid4().hex}"
        await benchmarks.create_database(url, name)
        return embedded.replace_database_name(url, name)

    async def create_mock_settings(self) -> Settings:
        """Return settings with a new database and the mock Ollama."""
        url = await self.create_database()
        return self.scratch_settings.model_copy(update={"database_url": url})

    async def create_real_settings(self) -> Settings:
        """Return settings with a new database and the real models, installing missing ones."""
        names = await install_models(self.user_settings)
        ollama = await open_ollama(self.user_settings)
        if "completion" not in (await ollama.get_model_info(names["chat"])).capabilities:
            raise InvalidInput(f"{names['chat']} is not a chat model. Change --model.")
        models = {"model": names["chat"], "embed_model": names["embed"]}
        settings = await self.create_mock_settings()
        return settings.model_copy(update={"ollama_host": await ollama.get_url(), **models})

    @asynccontextmanager
    async def start_timing_proxy(self) -> AsyncIterator[ProxyClient]:
        settings = await self.create_real_settings()
        async with start_model_server(str(settings.ollama_host)) as url:
            yield ProxyClient(settings.model_copy(update={"ollama_host": url}))


async def create_user_with_history(settings: Settings, user: str, message_count: int) -> Memory:
    """Create `user` with `message_count` embedded synthetic messages."""
    memory = Memory(user, settings=settings)
    path = write_history(settings.home / "history.jsonl", message_count)
    require_embeddings(await memory.import_file(path))
    return memory


def describe_missing_package(package: str) -> str | None:
    """Return a report note if the baseline `package` is not installed, or else None."""
    if find_spec(package):
        return None
    return (
        f"{package} is not installed, so its baseline is missing. "
        "Run `uv run --group bench memorist bench`."
    )
