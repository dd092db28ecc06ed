"""The memory tools: `search_memory` and `remember`.

The tool functions' docstrings are the descriptions that the model reads.
"""

from memorist.core.errors import InvalidInput
from memorist.core.limits import RECALL_TOKENS, validate_text
from memorist.core.types import Message
from memorist.memory.facts import remember_fact
from memorist.memory.facts.quotes import find_matching_words
from memorist.memory.recall.pipeline import RecallRequest, recall_quotes
from memorist.memory.recall.rendering import render_quotes
from memorist.store import messages, users
from memorist.tools.policy import ToolPolicy, WriteNotices
from memorist.tools.runtime import (
    ToolContext,
    TurnRuntime,
    create_tool,
    get_current_turn_id,
    get_dialogue,
)

_EVIDENCE_MESSAGE_COUNT = 6


async def _search_memory(query: str, runtime: TurnRuntime) -> str:
    """Only if the user asks you to search past chats."""
    request = RecallRequest(
        validate_text(query, "query"),
        RECALL_TOKENS // 2,
        agent=runtime.context.conversation.agent,
        is_explicit_search=True,
    )
    quotes = await recall_quotes(runtime.context.account, request)
    return render_quotes(quotes) or "Nothing was found."


async def _remember_fact(fact: str, runtime: TurnRuntime) -> str:
    """Only if the user asks you to remember something. Use their words."""
    account, turn_id = runtime.context.account, get_current_turn_id(runtime)
    async with account.db.connection() as conn:
        forget_version = await users.fetch_forget_version(conn, account.user_id)
    earlier_messages = await _fetch_user_messages(runtime.context, _EVIDENCE_MESSAGE_COUNT)
    sources = [(get_dialogue(runtime).message, None), *((m.content, m) for m in earlier_messages)]
    for text, source in sources:
        if words := find_matching_words(fact, text):
            await remember_fact(
                account, words, message=source, turn=turn_id, forget_version=forget_version
            )
            return f"Saved: {words}"
    raise InvalidInput("Nothing was saved: the user did not say that. Use their own words.")


async def _fetch_user_messages(context: ToolContext, message_count: int) -> list[Message]:
    """Return the user's messages among the conversation's last `message_count`, newest first."""
    async with context.account.db.connection() as conn:
        latest = await messages.fetch_latest_messages(
            conn, context.account.user_id, context.conversation.id, message_count
        )
    return [message for message in reversed(latest) if message.role == "user"]


search_memory = create_tool(_search_memory, ToolPolicy(), "search_memory")
remember = create_tool(
    _remember_fact,
    ToolPolicy(writes_memory=True, notices=WriteNotices("Saved: ", "Nothing was saved.")),
    "remember",
)
