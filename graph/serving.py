"""A graph server's settings, client options and thread ownership."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime
from pydantic import ConfigDict, Field

from memorist.core.errors import Conflict, InvalidInput, MemoristError, NotFound
from memorist.core.options import Options
from memorist.core.settings import Settings, load_settings
from memorist.core.types import Conversation
from memorist.memory.account import Account, open_account
from memorist.memory.agents import get_default_agent_name
from memorist.store import conversations, server_runs, users

ADMIN_PERMISSION = "admin"

_settings_overrides: list[Settings] = []


class ClientOptions(Options):
    """The settings that a client of Studio or the graph API can choose."""

    model_config = ConfigDict(extra="ignore")

    agent: str | None = Field(
        None, description="An agent's name. Default: the conversation's, or the default agent."
    )


def set_server_settings(settings: Settings) -> None:
    """Use `settings` instead of `load_settings()`. Call this before the server loads."""
    _settings_overrides.append(settings)


@functools.cache
def get_server_settings() -> Settings:
    """Return the server's settings. The first call reads files, so make it at start-up."""
    settings = _settings_overrides[-1] if _settings_overrides else load_settings()
    return settings.model_copy(update={"timezone": settings.zone})


def is_studio_server() -> bool:
    """Return whether this process is `langgraph dev`."""
    return os.environ.get("LANGSMITH_LANGGRAPH_API_VARIANT") == "local_dev"


@contextmanager
def expose_errors_in_studio() -> Iterator[None]:
    """Convert a `MemoristError` to `RuntimeError`: Studio shows only built-in errors' text."""
    try:
        yield
    except MemoristError as error:
        if is_studio_server():
            raise RuntimeError(str(error)).with_traceback(error.__traceback__) from error
        raise


def parse_client_options(context: Any) -> ClientOptions:
    """Validate a client's `context`, and ignore its unknown keys."""
    is_parsed = isinstance(context, ClientOptions)
    options = context if is_parsed else ClientOptions.from_arguments(**context or {})
    if options.incognito:
        raise InvalidInput(
            "This server stores each run's input, so it can't be incognito. "
            "Use POST /api/chat or `memorist chat --incognito`."
        )
    return options


async def open_server_account(user_id: str) -> Account:
    return await open_account(user_id, get_server_settings())


async def validate_thread_id(account: Account, thread_id: object) -> UUID:
    """Return `thread_id` as a UUID. Raise if it is malformed or belongs to another user."""
    try:
        parsed_id = UUID(str(thread_id))
    except ValueError:
        parsed_id = None
    # Forgetting would miss checkpoints that are stored under a non-canonical id.
    if parsed_id is None or str(parsed_id) != str(thread_id):
        raise InvalidInput("A thread id must be a UUID, in lower case and with its dashes.")
    async with account.db.connection() as conn:
        if await server_runs.is_owned_by_other_user(conn, account.user_id, parsed_id):
            raise NotFound(f"There is no thread {parsed_id}. Start a new one.")
    return parsed_id


async def claim_thread(account: Account, thread_id: UUID, agent: str | None = None) -> Conversation:
    """Return the conversation with id `thread_id`, creating it before any checkpoint exists."""
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        conversation = await conversations.fetch_conversation(conn, account.user_id, thread_id)
        conversation = conversation or await conversations.ensure_conversation(
            conn,
            account.user_id,
            str(thread_id),
            agent or get_default_agent_name(),
            conversation_id=thread_id,
        )
    if conversation.id != thread_id:
        raise Conflict(
            f"{thread_id} is the name of a conversation whose thread id is {conversation.id}. "
            "Use that id."
        )
    return conversation


async def authorize_thread(config: RunnableConfig, runtime: ServerRuntime[Any]) -> None:
    """Check the thread's owner for a read, and claim the thread for a write."""
    if runtime.access_context != "assistants.read":
        account = await open_server_account(runtime.ensure_user().identity)
        thread_id = await validate_thread_id(account, config["configurable"].get("thread_id"))
        if runtime.access_context != "threads.read":
            await claim_thread(account, thread_id)
