"""A target behind a server URL, which has no simulated clock and does not expose prompts.

A scenario would overwrite a real user's facts and weights. An admin key is therefore used only to
create temporary users, and any other key must belong to a user with no stored data.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import date, timedelta
from typing import Any
from uuid import uuid4

import httpx

from memorist.chat.chat import ChatInput
from memorist.core.errors import Conflict, InvalidInput, MemoristError
from memorist.core.loops import run_shielded
from memorist.core.text import to_single_line
from memorist.evals.configurations import Configuration
from memorist.evals.reporting.results import TurnRecord
from memorist.evals.simulation.scenario import (
    DAY_PLACEHOLDER,
    QuestionStep,
    Scenario,
    WeightCheckStep,
    find_placeholders,
)
from memorist.evals.simulation.script import Script, ScriptStep, generate_script
from memorist.evals.turn_recorder import TurnListener, format_input, ignore_event

_WEIGHTS_PATH = "measurements/weight"
_MAX_RETRY_SECONDS = 60


class ApiClient:
    """An HTTP API client that authenticates with one key."""

    def __init__(self, client: httpx.AsyncClient, key: str) -> None:
        self._client = client
        self._headers = {"Authorization": f"Bearer {key}"}

    def copy_with_key(self, key: str) -> "ApiClient":
        return ApiClient(self._client, key)

    async def request_text(self, method: str, path: str, body: Any = None) -> str:
        """Return the response body. A 429 response with `Retry-After` is retried once."""
        route = f"{method} {self._client.base_url}api/{path}"
        for is_retry in (False, True):
            try:
                response = await self._client.request(
                    method, f"api/{path}", json=body, headers=self._headers
                )
            except httpx.HTTPError as error:
                raise MemoristError(
                    f"{route} failed: {error or type(error).__name__}. Check --url and the server."
                ) from error
            retry_after = response.headers.get("retry-after", "")
            if is_retry or response.status_code != 429 or not retry_after.isdecimal():
                break
            await asyncio.sleep(min(int(retry_after), _MAX_RETRY_SECONDS))
        if not response.is_success:
            raise MemoristError(
                f"{route} returned {response.status_code}: {to_single_line(response.text, 300)}"
            )
        return response.text

    async def __call__(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return json.loads(await self.request_text(method, path, body) or "null")
        except ValueError:
            raise InvalidInput(f"{self._client.base_url} is not Memorist. Check --url.") from None


@asynccontextmanager
async def connect_to_server(
    url: str, key: str, timeout: float
) -> AsyncIterator[tuple[ApiClient, bool]]:
    """Yield a client for `url`, and whether `key` is an admin key."""
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("--key contains invalid characters. Copy it again.")
    try:
        base = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL as error:
        raise InvalidInput(f"--url is not a URL: {error}. Pass the server's address.") from None
    async with httpx.AsyncClient(base_url=base, timeout=timeout, trust_env=False) as client:
        api = ApiClient(client, key.strip())
        is_admin = (await api("GET", "me"))["admin"]
        if not is_admin:
            records = [await api("GET", "conversations"), await api("GET", "facts?history=true")]
            if any(records) or (await api("GET", _WEIGHTS_PATH))["measurements"]:
                raise Conflict(
                    "This key's user has memories, which a scenario would change. Use an admin's "
                    "key, or a new user's from `memorist users add NAME`."
                )
        yield api, is_admin


class ServerTarget:
    """A remote agent. Callbacks that delete the run's data are pushed onto `cleanup`."""

    def __init__(self, api: ApiClient, is_admin: bool, cleanup: AsyncExitStack) -> None:
        self._api, self._is_admin, self._cleanup = api, is_admin, cleanup
        self._users: dict[str, ApiClient] = {}
        self._conversations: dict[str, str] = {}

    async def start_scenario(self, scenario: Scenario, seed: int) -> Script:
        self._scenario, first = scenario, scenario.conversations[0]
        for user in dict.fromkeys(conversation.user for conversation in scenario.conversations):
            if self._is_admin:
                self._users[user] = await self._create_temporary_user()
            elif user == first.user:
                self._users[user] = self._api
        self._today = await self._fetch_server_date(self._users[first.user])
        script = await asyncio.to_thread(generate_script, scenario, seed)
        # Omit the distractor history, whose upkeep would take minutes on the server.
        return replace(script, start=self._today - timedelta(first.day), history=[])

    def get_skip_reason(self, step: ScriptStep) -> str | None:
        action = step.step
        if self._scenario.context:
            return "A server's context size can't be set."
        if step.user not in self._users:
            return "A second user takes an admin's key."
        needs_clock = (
            isinstance(action, WeightCheckStep) and step.day != self._scenario.conversations[0].day
        )
        needs_clock |= isinstance(action, QuestionStep) and action.on is not None
        needs_clock |= any(DAY_PLACEHOLDER.fullmatch(name) for name in find_placeholders(action))
        return "A server has no simulated calendar." if needs_clock else None

    async def send_message(
        self, step: ScriptStep, message: ChatInput, listener: TurnListener
    ) -> TurnRecord:
        turn, conversation_id = await self._run_turn(step, message, listener, incognito=False)
        if step.conversation not in self._conversations and not self._is_admin:
            self._register_cleanup(self._api, "forget", {"conversation_id": conversation_id})
        self._conversations[step.conversation] = conversation_id
        return turn

    async def send_probe(
        self, step: ScriptStep, message: str, configuration: Configuration
    ) -> TurnRecord:
        api = self._users[step.user]
        turn, conversation_id = await self._run_turn(step, message, ignore_event, incognito=True)
        await api("DELETE", f"incognito/{conversation_id}")
        if step.conversation not in self._conversations:
            # A new conversation has no window, so these parts are the whole context.
            profile = json.dumps((await api("GET", "profile"))["profile"], ensure_ascii=False)
            results = [call.result for call in turn.tools]
            turn.prompt = "\n".join([profile, *turn.recalled, *results])
        return turn

    async def run_upkeep(self, user: str) -> None:
        for failure in (await self._users[user]("POST", "summarize"))["failures"]:
            raise MemoristError(failure["error"])

    async def get_weights(self, user: str) -> dict[date, float]:
        rows = (await self._users[user]("GET", _WEIGHTS_PATH))["measurements"]
        return {date.fromisoformat(row["date"]): row["value"] for row in rows}

    async def export_text(self, user: str) -> str:
        return await self._users[user].request_text("GET", "export")

    async def _create_temporary_user(self) -> ApiClient:
        name = f"eval-{uuid4().hex[:12]}"
        user_api = self._api.copy_with_key(
            (await self._api("POST", "admin/users", {"name": name}))["key"]
        )
        self._register_cleanup(user_api, "erase", {"confirm": name})
        return user_api

    def _register_cleanup(self, api: ApiClient, path: str, body: Any) -> None:
        self._cleanup.push_async_callback(lambda: run_shielded(api("POST", path, body)))

    async def _fetch_server_date(self, api: ApiClient) -> date:
        """Return the date in the server's time zone, read from a measurement's default day."""
        day: str = (await api("POST", _WEIGHTS_PATH, {"value": 70}))["date"]
        await api("DELETE", f"{_WEIGHTS_PATH}/{day}")
        return date.fromisoformat(day)

    async def _run_turn(
        self, step: ScriptStep, message: ChatInput, listener: TurnListener, *, incognito: bool
    ) -> tuple[TurnRecord, str]:
        body: dict[str, Any] = {"agent": self._scenario.agent, "incognito": incognito}
        body |= {"message": message} if isinstance(message, str) else {"resume": message.resume}
        body["conversation_id"] = self._conversations.get(step.conversation)
        start_time = time.perf_counter()
        response = await self._users[step.user]("POST", "chat", body)
        is_paused = response.get("interrupts") and not response["asks"]
        turn = TurnRecord(
            user=step.user,
            conversation=step.conversation,
            day=self._today,
            message=format_input(message),
            reply=response["response"],
            recalled=[item["text"] for item in response["recalled"]],
            tools=response["tool_calls"][: -1 if is_paused else None],
            agent=response.get("agent"),
            handoffs=response.get("handoffs", []),
            pending_call=response["tool_calls"][-1] if is_paused else None,
            seconds=time.perf_counter() - start_time,
            **response["usage"],
        )
        for text in turn.recalled:
            listener("note", f"recalled: {text}")
        listener("delta", turn.reply)
        return turn, response["conversation_id"]
