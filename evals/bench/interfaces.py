"""Clients that make the same requests through each of Memorist's interfaces."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import httpx

from memorist.chat.chat import Chat
from memorist.core.errors import MemoristError
from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.core.types import DEFAULT_AGENT
from memorist.evals.bench.processes import MEMORIST_COMMAND, build_environment, run_command
from memorist.memory import access
from memorist.memory.memory import Memory
from memorist.memory.recall.background_embedding import wait_for_embedding
from memorist.memory.records import WEIGHT, measurements
from memorist.store.database import open_database

CONVERSATION = "bench"
SEARCH_LIMIT = 10


class Interface:
    """A client for one user. Subclasses define only the requests that they support."""

    name: str

    def __init__(self, settings: Settings, user: str) -> None:
        self.settings, self.user = settings, user

    async def send_message(self, message: str) -> None:
        async for _ in self.stream_reply(message):
            pass

    def stream_reply(self, message: str) -> AsyncIterator[str]:
        raise NotImplementedError

    async def measure_first_token(self, message: str) -> float:
        """Stream the whole reply to `message`, and return the seconds until its first token."""
        start_time = time.perf_counter()
        token_times = [time.perf_counter() async for text in self.stream_reply(message) if text]
        return token_times[0] - start_time


class PythonInterface(Interface):
    name = "Python"

    def __init__(self, settings: Settings, user: str) -> None:
        super().__init__(settings, user)
        self.memory = Memory(user, settings=settings)
        self._chat = Chat(CONVERSATION, user, settings=settings)

    async def send_message(self, message: str) -> None:
        await self._chat.invoke(message)

    def stream_reply(self, message: str) -> AsyncIterator[str]:
        return self._chat.stream(message)

    async def search_messages(self, query: str) -> list[Any]:
        return await self.memory.search(query, SEARCH_LIMIT)

    async def wait_for_embedding(self) -> None:
        await wait_for_embedding(await self.memory.get_account())

    async def run_upkeep(self) -> None:
        for failure in (await self.memory.summarize()).failures:
            raise MemoristError(failure.error)

    async def export_user(self, path: Path) -> None:
        await self.memory.export(path)

    async def forget_phrase(self, text: str) -> None:
        await self.memory.forget(text)

    async def erase_user(self) -> None:
        await self.memory.erase()

    async def fetch_resource(self, resource: str) -> object:
        if resource == "weights":
            return await measurements.history(await self.memory.get_account(), WEIGHT)
        return await getattr(self.memory, resource)()


class CliInterface(Interface):
    """Starts a `memorist` process for each request."""

    name = "command line"

    async def run_subcommand(self, *arguments: str) -> str:
        return await run_command(
            *MEMORIST_COMMAND, *arguments, "--user", self.user, env=build_environment(self.settings)
        )

    async def search_messages(self, query: str) -> list[Any]:
        return list(json.loads(await self.run_subcommand("search", query, "--json")))

    async def run_upkeep(self) -> None:
        await self.run_subcommand("summarize")

    async def export_user(self, path: Path) -> None:
        await self.run_subcommand("export", str(path))

    async def forget_phrase(self, text: str) -> None:
        await self.run_subcommand("forget", text, "--yes")

    async def erase_user(self) -> None:
        await self.run_subcommand("erase", "--yes")

    async def fetch_resource(self, resource: str) -> object:
        return await self.run_subcommand(
            *(("weight", "list") if resource == "weights" else (resource,))
        )


class AuthenticatedInterface(Interface):
    def __init__(self, settings: Settings, user: str, http: httpx.AsyncClient, key: str) -> None:
        super().__init__(settings, user)
        self._http, self._headers = http, {"Authorization": f"Bearer {key}"}

    @classmethod
    async def from_user(cls, settings: Settings, user: str, http: httpx.AsyncClient) -> Self:
        """Create an API key for `user`, and return a client that sends it over `http`."""
        key = (await access.add_user(await open_database(settings), user)).key
        return cls(settings, user, http, key)

    async def send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        return await _check_status(
            await self._http.request(method, path, headers=self._headers, **options)
        )

    async def _stream_events(
        self, path: str, body: dict[str, Any]
    ) -> AsyncIterator[tuple[str, Any]]:
        async with self._http.stream("POST", path, json=body, headers=self._headers) as response:
            name = ""
            async for line in (await _check_status(response)).aiter_lines():
                field, _, value = line.partition(": ")
                if field == "event":
                    name = value
                elif field == "data" and value != "[DONE]":
                    data = json.loads(value)
                    if name == "error" or "error" in data:
                        raise MemoristError(f"{path} failed: {to_single_line(value, 300)}")
                    yield name, data


class HttpInterface(AuthenticatedInterface):
    name = "HTTP"
    conversation_id: str | None = None

    async def stream_reply(self, message: str) -> AsyncIterator[str]:
        turn = {"message": message, "conversation_id": self.conversation_id}
        async for name, data in self._stream_events("/api/chat/stream", turn):
            self.conversation_id = data.get("conversation_id", self.conversation_id)
            if name == "text":
                yield data["text"]

    async def search_messages(self, query: str) -> list[Any]:
        return list((await self.send_request("GET", "/api/search", params={"q": query})).json())

    async def run_upkeep(self) -> None:
        for failure in (await self.send_request("POST", "/api/summarize")).json()["failures"]:
            raise MemoristError(failure["error"])

    async def export_user(self, path: Path) -> None:
        path.write_bytes((await self.send_request("GET", "/api/export")).content)

    async def forget_phrase(self, text: str) -> None:
        await self.send_request("POST", "/api/forget", json={"text": text})

    async def erase_user(self) -> None:
        await self.send_request("POST", "/api/erase", json={"confirm": self.user})

    async def fetch_resource(self, resource: str) -> Any:
        path = "measurements/weight" if resource == "weights" else resource
        return (await self.send_request("GET", f"/api/{path}")).json()


class OpenAiInterface(AuthenticatedInterface):
    """Resends the whole history with each message, as OpenAI clients do."""

    name = "OpenAI API"
    history: tuple[dict[str, str], ...] = ()

    async def stream_reply(self, message: str) -> AsyncIterator[str]:
        messages, reply = (*self.history, {"role": "user", "content": message}), ""
        body = {"model": DEFAULT_AGENT, "messages": messages, "stream": True}
        async for _, chunk in self._stream_events("/v1/chat/completions", body):
            for choice in chunk["choices"]:
                text = choice["delta"].get("content") or ""
                reply += text
                yield text
        self.history = (*messages, {"role": "assistant", "content": reply})


class McpInterface(Interface):
    name = "MCP"

    def __init__(self, settings: Settings, user: str, session: Any) -> None:
        super().__init__(settings, user)
        self._session = session

    async def search_messages(self, query: str) -> object:
        return await self._call_tool("search", query=query, limit=SEARCH_LIMIT)

    async def fetch_resource(self, resource: str) -> object:
        return await self._call_tool("measurements" if resource == "weights" else resource)

    async def _call_tool(self, tool: str, **arguments: Any) -> object:
        result = await self._session.call_tool(tool, arguments)
        if result.is_error:
            raise MemoristError(f"MCP {tool} failed: {to_single_line(str(result.content), 300)}")
        return result


class HttpMcpInterface(AuthenticatedInterface):
    name = "MCP over HTTP"

    async def search_messages(self, query: str) -> object:
        params = {"name": "search", "arguments": {"query": query, "limit": SEARCH_LIMIT}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        result = (await self.send_request("POST", "/mcp", json=body)).json()["result"]
        if result.get("isError"):
            raise MemoristError(f"MCP search failed: {to_single_line(str(result), 300)}")
        return result


@asynccontextmanager
async def open_mcp_interface(settings: Settings, user: str) -> AsyncIterator[McpInterface]:
    from mcp import Client, StdioServerParameters

    program, *arguments = (*MEMORIST_COMMAND, "mcp", "--user", user)
    server = StdioServerParameters(command=program, args=arguments, env=build_environment(settings))
    async with Client(server) as session:
        yield McpInterface(settings, user, session)


async def _check_status(response: httpx.Response) -> httpx.Response:
    if response.is_error:
        reason = to_single_line((await response.aread()).decode(), 300)
        raise MemoristError(f"{response.url.path} returned {response.status_code}: {reason}")
    return response
