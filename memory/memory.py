"""The public `Memory` class: one user's memory, without a chat."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Self

from memorist.core.errors import InvalidInput
from memorist.core.facts import Fact
from memorist.core.limits import RECALL_TOKENS, validate_name, validate_text
from memorist.core.options import Options
from memorist.core.settings import Settings, Storage, get_login_name, load_settings
from memorist.core.types import DEFAULT_AGENT, ConversationListItem, Role, SearchHit
from memorist.memory import facts, forgetting
from memorist.memory.account import Account, Clock, get_system_time, open_account
from memorist.memory.export import export_user
from memorist.memory.forgetting import ForgetItem, ForgetPlan, ForgetTarget, Selection
from memorist.memory.importers import ImportReport, import_file, import_messages
from memorist.memory.preferences import update_preferences
from memorist.memory.recall.pipeline import RecallRequest, recall_quotes
from memorist.memory.recall.rendering import render_quotes
from memorist.memory.recall.search import search_messages
from memorist.memory.upkeep.jobs import UpkeepReport, run_due_upkeep
from memorist.store import conversations
from memorist.store.preferences import Preferences, WeightUnit

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage
    from langchain_core.tools import BaseTool

    MessageLike = Mapping[str, Any] | BaseMessage

DEFAULT_CONVERSATION = "notes"


class Memory:
    """One user's memory. Reading it calls no chat model. `async with` is optional."""

    def __init__(
        self,
        user_id: str | None = None,
        *,
        storage: Storage | None = None,
        settings: Settings | None = None,
        clock: Clock = get_system_time,
    ) -> None:
        self.user_id = validate_name(get_login_name() if user_id is None else user_id, "user id")
        self._storage = storage
        self._settings = settings
        self._clock = clock

    async def get_account(self) -> Account:
        if self._settings is None:
            # Not in the constructor: reading a file there would block the caller's event loop.
            self._settings = await asyncio.to_thread(load_settings, self._storage)
        return await open_account(self.user_id, self._settings, self._clock)

    async def __aenter__(self) -> Self:
        await self.get_account()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """Connections are shared, and close with the event loop."""

    async def add(
        self,
        messages: "str | MessageLike | Iterable[MessageLike]",
        *,
        conversation: str = DEFAULT_CONVERSATION,
        role: Role = "user",
        at: datetime | None = None,
        agent: str = DEFAULT_AGENT,
    ) -> ImportReport:
        """Store a text, LangChain messages or native import records. They are searchable at once.

        The keyword arguments fill in what a message leaves out. One with an `id` is stored once.
        """
        if isinstance(messages, str):
            messages = {"content": validate_text(messages)}
        is_single = isinstance(messages, Mapping) or _is_langchain_message(messages)
        inputs: Any = [messages] if is_single else messages
        account = await self.get_account()
        if conversation == DEFAULT_CONVERSATION:
            conversation = await _get_default_conversation(account, agent)
        records = []
        for message in inputs:
            if _is_langchain_message(message):
                message = _convert_langchain_message(message)
            if not isinstance(message, Mapping):
                raise InvalidInput(
                    "Each item of messages must be a dict or a LangChain message, "
                    f"not {type(message).__name__}."
                )
            record = {"conversation": conversation, "role": role, "at": at, **message}
            # Without `at` or `id`, deduplication uses the index, which repeats across calls.
            records.append(
                record if record["at"] or record.get("id") else record | {"at": account.now()}
            )
        return await import_messages(account, records, agent=agent)

    async def import_file(
        self, path: str | os.PathLike[str], *, agent: str = DEFAULT_AGENT
    ) -> ImportReport:
        return await import_file(await self.get_account(), path, agent=agent)

    async def search(
        self,
        query: str,
        limit: int = 10,
        *,
        agent: str | None = None,
        conversation: str | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[SearchHit]:
        """Return up to `limit` messages for `query`, best first; by default from all agents."""
        return await search_messages(
            await self.get_account(),
            query,
            limit=limit,
            agent=agent,
            conversation=conversation,
            since=since,
            until=until,
        )

    async def context(
        self, query: str, *, tokens: int = RECALL_TOKENS, agent: str | None = None
    ) -> str:
        """Return dated quotes relevant to `query` as a prompt block of at most `tokens`, or ""."""
        account = await self.get_account()
        request = RecallRequest(validate_text(query, "query"), tokens, agent=agent)
        return render_quotes(await recall_quotes(account, request))

    def get_tools(self, *, agent: str = DEFAULT_AGENT) -> "list[BaseTool]":
        """Return `search_memory`, `remember` and `forget` for any LangGraph graph."""
        from memorist.tools.external import create_memory_tools  # Imports LangGraph.

        return create_memory_tools(
            self.get_account, validate_name(agent, "agent"), DEFAULT_CONVERSATION
        )

    async def conversations(self, *, agent: str | None = None) -> list[ConversationListItem]:
        """Return the user's conversations, most recent first."""
        async with (await self.get_account()).db.connection() as conn:
            return await conversations.list_conversations(conn, self.user_id, agent=agent)

    async def facts(self, *, history: bool = False) -> list[Fact]:
        return await facts.list_facts(await self.get_account(), history=history)

    async def add_fact(self, text: str) -> Fact:
        return await facts.add_fact(await self.get_account(), text)

    async def correct_fact(self, fact_id: int, text: str) -> Fact:
        return await facts.correct_fact(await self.get_account(), fact_id, text)

    async def profile(self, schema: Any = None) -> dict[str, Any]:
        """Return the profile under the Pydantic model `schema`, or else the last chat's options."""
        options = schema and Options.from_arguments(user_profile_schema=schema)
        return await facts.get_profile(await self.get_account(), options)

    async def set_preferences(
        self, *, timezone: str | None = None, weight_unit: WeightUnit | None = None
    ) -> Preferences:
        """Set the user's IANA time zone or weight unit for every interface, and return both."""
        changes = Preferences(timezone, weight_unit)
        return (await update_preferences(await self.get_account(), changes)).preferences

    async def summarize(self) -> UpkeepReport:
        """Do this user's due upkeep now: summaries, facts and the profile."""
        return await run_due_upkeep((await self.get_account()).settings, self.user_id)

    async def forget(
        self,
        text: str | None = None,
        *,
        fact: int | None = None,
        message: int | None = None,
        conversation: str | None = None,
        confirm: Callable[[ForgetPlan], bool] | None = None,
        dry_run: bool = False,
        keep: Iterable[ForgetItem | str] = (),
        include: Iterable[ForgetItem | str] = (),
    ) -> ForgetPlan:
        """Remove a phrase, fact, message or conversation from every layer; return the plan.

        `confirm` receives the plan and returns whether to proceed. `dry_run` only returns the plan.
        `keep` names `items` of a plan that stay, and `include` its `doubtful` items that go too.
        """
        account, target = await self.get_account(), ForgetTarget(text, fact, message, conversation)
        selection, plan = Selection.from_items(keep, include), None
        if confirm or dry_run:
            plan = await forgetting.preview_forget(account, target, selection)
            if dry_run:
                return plan
            if confirm and plan and not confirm(plan):
                return ForgetPlan()
        return await forgetting.forget_target(account, target, selection, plan)

    async def export(self, path: str | os.PathLike[str]) -> None:
        await export_user(await self.get_account(), path)

    async def erase(self) -> None:
        """Delete the user and all of their data."""
        await forgetting.erase_user(await self.get_account())


async def _get_default_conversation(account: Account, agent: str) -> str:
    """Return `DEFAULT_CONVERSATION`, with `agent` appended if another agent has that name."""
    async with account.db.connection() as conn:
        found = await conversations.fetch_by_session_id(conn, account.user_id, DEFAULT_CONVERSATION)
    is_taken = found is not None and found.agent != agent
    return f"{DEFAULT_CONVERSATION}-{agent}" if is_taken else DEFAULT_CONVERSATION


def _is_langchain_message(value: object) -> bool:
    """Check by attributes, since importing LangChain would slow the commands' start."""
    return hasattr(value, "content_blocks") and hasattr(value, "type")


def _convert_langchain_message(message: Any) -> dict[str, Any]:
    """Return a native record. An `AIMessage`'s name is an agent's, and so is no speaker."""
    role = getattr(message, "role", None) or message.type.removesuffix("MessageChunk")
    name = message.name if message.type == "human" else None
    return {"id": message.id, "role": role, "name": name, "content": str(message.text)}
