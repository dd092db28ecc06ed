"""One user's conversation with one agent."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, Literal, Self
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command
from pydantic import BaseModel

from memorist.chat.agent import Agent
from memorist.chat.incognito import IncognitoStore
from memorist.chat.runs import RunInput, build_config, stream_run, validate_resume
from memorist.core.attachments import AttachmentLike, load_attachments
from memorist.core.errors import InvalidInput, ModelError, StorageError
from memorist.core.events import Event, Reply, Text, ToolUse
from memorist.core.limits import validate_name, validate_text
from memorist.core.loops import run_sync
from memorist.core.options import Options, RecallMode
from memorist.core.settings import Settings, Storage
from memorist.core.types import DEFAULT_AGENT, Conversation, Message, Quote, Usage
from memorist.graph.agent import AgentGraph, get_agent_graph
from memorist.graph.context import open_turn
from memorist.graph.resume import get_forget_interrupt
from memorist.memory import transcript
from memorist.memory.account import Account, Clock, get_system_time
from memorist.memory.fingerprints import FORGOTTEN_PREFIX
from memorist.memory.memory import Memory
from memorist.memory.recall.background_embedding import wait_for_embedding
from memorist.memory.recall.rendering import load_quotes
from memorist.models.presets import resolve_model_name
from memorist.models.sampling import Sampling
from memorist.nodes.attachments import build_user_message
from memorist.nodes.context import AgentConfig
from memorist.store import conversations, messages, users
from memorist.store.checkpoints import has_interrupt, open_checkpointer
from memorist.store.database import Connection
from memorist.store.locks import LockType, lock_conversation
from memorist.tools.client import ClientTools
from memorist.tools.confirmation import is_expired

ChatInput = str | Command[Any]
"""A message, or `Command(resume=VALUE)` to continue a turn that an interrupt paused."""


class Chat:
    """`session_id` names the conversation, and is private to the user. Without one, it is new.

    `instructions` are appended to the agent's system prompt. docs/python.md has the other options.
    `client_tools` is the state of one OpenAI-compatible request, so it serves one turn.
    """

    def __init__(
        self,
        session_id: str | None = None,
        user_id: str | None = None,
        agent: Agent | None = None,
        *,
        storage: Storage | None = None,
        full_session_memory: bool = True,
        summary_memory: bool = True,
        user_analysis_memory: bool = True,
        user_profile_schema: type[BaseModel] | dict[str, Any] | None = None,
        dynamic_user_profile: bool = False,
        user_memory_mode: Literal["update", "replace"] = "update",
        num_last_messages: int | None = None,
        feed_tool_call_results: bool = False,
        recall: RecallMode = "hybrid",
        incognito: bool = False,
        upkeep: Literal["background", "inline"] = "background",
        instructions: str = "",
        sampling: Sampling | None = None,
        client_tools: ClientTools | None = None,
        settings: Settings | None = None,
        clock: Clock = get_system_time,
    ) -> None:
        arguments = locals()
        self.options = Options.from_arguments(**{k: arguments[k] for k in Options.model_fields})
        if not isinstance(agent, Agent | None):
            raise InvalidInput(
                f"agent must be an Agent, not {type(agent).__name__}. "
                'For a stored one, use Agent.named("name").'
            )
        self.memory = Memory(user_id, storage=storage, settings=settings, clock=clock)
        self.user_id = self.memory.user_id
        self._new_id = uuid4()
        self.session_id = validate_name(
            str(self._new_id) if session_id is None else session_id, "session id"
        )
        self.conversation_id: UUID | None = None
        """The graph's `thread_id`, set by the first turn."""
        self.last_reply: Reply | None = None
        self._agent = agent
        self._instructions = instructions.strip() and validate_text(instructions, "system prompt")
        self._sampling = sampling
        self._client_tools = client_tools
        self._incognito = IncognitoStore() if incognito else None
        self._turns_by_task = WeakValueDictionary[object, AsyncGenerator[Event]]()

    async def __aenter__(self) -> Self:
        await self.memory.get_account()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """Give the last turn's embedding a moment. Connections close with the event loop."""
        with suppress(StorageError):
            await wait_for_embedding(await self.memory.get_account())

    async def invoke(self, message: ChatInput, attachments: Iterable[AttachmentLike] = ()) -> str:
        """Send `message`, and return the reply. If this raises, the turn was not stored.

        `attachments` are paths of text files or images, or `Attachment` objects.
        """
        events = self.events(message, attachments)
        [reply] = [event async for event in events if isinstance(event, Reply)]
        return reply.text

    def invoke_sync(self, message: ChatInput, attachments: Iterable[AttachmentLike] = ()) -> str:
        return run_sync(self.invoke(message, attachments))

    async def stream(
        self, message: ChatInput, attachments: Iterable[AttachmentLike] = ()
    ) -> AsyncGenerator[str]:
        """Send `message`, and yield the reply in chunks. Closing the stream cancels the turn."""
        separator, has_text = "", False
        async with aclosing(self.events(message, attachments)) as events:
            async for event in events:
                if isinstance(event, Text):
                    yield separator + event.text
                    separator, has_text = "", True
                elif isinstance(event, ToolUse) and has_text:
                    separator = "\n\n"

    async def events(
        self, message: ChatInput, attachments: Iterable[AttachmentLike] = ()
    ) -> AsyncGenerator[Event]:
        """Send `message`, and yield the turn's events. The last one is its `Reply`."""
        await self._cancel_abandoned_turn()
        async with aclosing(self._run_turn(message, attachments)) as events:
            self._turns_by_task[asyncio.current_task()] = events
            async for event in events:
                yield event

    async def question(self) -> str | None:
        """Return the pending question that a yes or a no would answer, unless it has expired."""
        account = await self.memory.get_account()
        graph = await self._get_graph(account)
        conversation = await self._ensure_conversation(account)
        async with account.db.connection() as conn:
            if not await has_interrupt(conn, conversation.id):
                return None
        value = get_forget_interrupt(await graph.aget_state(build_config(conversation)))
        return None if value is None or is_expired(value, account.now()) else value["question"]

    async def dismiss(self) -> None:
        """Withdraw the pending question by deleting the checkpoint. The next turn rebuilds it."""
        if await self.question():
            checkpointer = await self._get_checkpointer(await self.memory.get_account())
            await checkpointer.adelete_thread(str(self.conversation_id))

    async def history(self, limit: int | None = None) -> list[Message]:
        """Return the conversation's messages in order, or only the last `limit`."""
        account, history = await self.memory.get_account(), []
        async with account.db.connection() as conn:
            if found := await self._fetch_conversation(conn):
                history = await messages.fetch_latest_messages(conn, self.user_id, found.id, limit)
        if self._incognito:
            history += self._incognito.messages
        return history if limit is None else history[max(0, len(history) - limit) :]

    async def usage(self) -> Usage:
        """Return the total token usage of the conversation's replies, as the model counted it."""
        return sum((message.usage for message in await self.history()), Usage())

    async def why(self) -> list[Quote]:
        """Return the quotes that were recalled for the last reply."""
        references = [item for message in await self.history(1) for item in message.recalled]
        return await load_quotes(await self.memory.get_account(), references)

    async def rewind(self, message_id: int | None) -> None:
        """Make the next turn follow `message_id`. The later messages become a side branch."""
        if self.options.incognito:
            raise InvalidInput("An incognito chat changes nothing stored, so it can't rewind.")
        await self._cancel_abandoned_turn()
        account = await self.memory.get_account()
        conversation = await self._ensure_conversation(account)
        async with (
            lock_conversation(account.db, LockType.TURN, conversation.id),
            account.db.transaction() as conn,
        ):
            await transcript.switch_branch(conn, conversation, message_id)

    async def _cancel_abandoned_turn(self) -> None:
        """Close a stream that this task left unfinished, since it holds the conversation's lock."""
        if events := self._turns_by_task.pop(asyncio.current_task(), None):
            await events.aclose()

    async def _run_turn(
        self, message: ChatInput, attachments: Iterable[AttachmentLike]
    ) -> AsyncGenerator[Event]:
        """Yield the turn's events, and the `Reply` only after the lock is released."""
        loaded = await asyncio.to_thread(load_attachments, attachments) if attachments else []
        client_tools = self._client_tools or ClientTools()
        request: RunInput = (
            validate_resume(message, has_attachments=bool(loaded))
            if isinstance(message, Command)
            else build_user_message(message, loaded, id=str(client_tools.request_id))
        )
        account = await self.memory.get_account()
        agent, conversation = await self._load_agent_and_conversation(account)
        with suppress(ModelError):  # A first download would exceed recall's timeout.
            await resolve_model_name(account.settings, "embed")
        graph, reply = await self._get_graph(account), None
        stream_turn = self._incognito.stream_run if self._incognito else stream_run
        async with (
            open_turn(account, agent, self.options, conversation, sampling=self._sampling) as turn,
            aclosing(
                stream_turn(graph, replace(turn, client_tools=client_tools), request)
            ) as events,
        ):
            try:
                async for event in events:
                    if isinstance(event, Reply):
                        reply = event
                    else:
                        yield event
            except StorageError:
                # Once the turn is stored, an error would make the caller send it twice.
                if reply is None or reply.interrupts or (reply.id is None and not self._incognito):
                    raise
        assert reply is not None  # Every path through the graph emits one.
        self.last_reply = reply
        yield reply

    async def _load_agent_and_conversation(
        self, account: Account
    ) -> tuple[AgentConfig, Conversation]:
        """Load a given agent first, so that an unknown name creates no conversation."""
        agent = await self._agent.load_config(account.db) if self._agent else None
        conversation = await self._ensure_conversation(account)
        agent = agent or await Agent.named(conversation.agent).load_config(account.db)
        return replace(agent, instructions=self._instructions), conversation

    async def _get_graph(self, account: Account) -> AgentGraph:
        return get_agent_graph().copy({"checkpointer": await self._get_checkpointer(account)})

    async def _get_checkpointer(self, account: Account) -> BaseCheckpointSaver[str]:
        return self._incognito or await open_checkpointer(account.db)

    async def _fetch_conversation(self, conn: Connection) -> Conversation | None:
        """Follow a conversation whose name was forgotten. One forgotten whole starts anew."""
        found = await conversations.fetch_by_session_id(conn, self.user_id, self.session_id)
        if found or self.conversation_id is None:
            return found
        renamed = await conversations.fetch_conversation(conn, self.user_id, self.conversation_id)
        if renamed and renamed.session_id.startswith(FORGOTTEN_PREFIX):
            self.session_id = renamed.session_id
            return renamed
        if renamed:
            self._new_id = uuid4()
        return None

    async def _ensure_conversation(self, account: Account) -> Conversation:
        """Fetch or create the conversation. It is not cached, because a forget can delete it."""
        names = (self.user_id, self.session_id, self._agent.name if self._agent else DEFAULT_AGENT)
        async with account.db.connection() as conn:
            found = await self._fetch_conversation(conn)
            if found is None and self.options.incognito:
                found = Conversation(self._new_id, *names, None, 0, "", 0, False, account.now())
            elif found is None:
                async with conn.transaction():
                    await users.lock_user(conn, self.user_id)
                    found = await conversations.ensure_conversation(
                        conn, *names, conversation_id=self._new_id
                    )
        self.conversation_id = found.id
        return found
