"""The request and response schemas that several routes share."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from annotated_types import Interval
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from memorist.core.events import ToolUse
from memorist.core.limits import validate_name
from memorist.core.types import Quote, RecallReference, Usage, parse_recall_references
from memorist.memory.account import Account
from memorist.memory.recall.rendering import load_quotes
from memorist.server.markdown import to_html, to_plain_text
from memorist.store import conversations, facts

Id = Annotated[int, Interval(ge=0, le=2**53)]
Count = Annotated[int, Interval(ge=0, le=2**31 - 2)]
PageSize = Annotated[int, Interval(ge=1, le=500)]
Name = Annotated[str, AfterValidator(lambda value: validate_name(value, "name"))]
Html = Annotated[str | None, Field(description="A reply's Markdown, rendered if `html` was set.")]


class RequestBody(BaseModel):
    """Rejects unknown fields, such as a user or a model host."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


async def resolve_session_id(account: Account, conversation_id: UUID | None) -> str | None:
    """Return the `session_id` of the user's conversation `conversation_id`."""
    if conversation_id is None:
        return None
    async with account.db.connection() as conn:
        return (
            await conversations.require_conversation(conn, account.user_id, conversation_id)
        ).session_id


class RecalledItem(BaseModel):
    """A recalled message, summary or fact, with its current text and its source."""

    kind: Literal["message", "summary", "fact"]
    text: str
    at: datetime
    speaker: str | None
    score: float
    conversation_id: UUID | None
    message_id: int | None = Field(description="For a fact, the message that it came from.")
    fact_id: int | None

    @classmethod
    def from_quote(cls, quote: Quote) -> Self:
        source = quote.source
        return cls(
            kind=source.kind,
            text=quote.text,
            at=quote.at,
            speaker=quote.speaker,
            score=source.score,
            conversation_id=quote.conversation_id,
            message_id=int(source.id) if source.kind == "message" else None,
            fact_id=int(source.id) if source.kind == "fact" else None,
        )


RecalledItems = dict[RecallReference, RecalledItem]


async def load_recalled_items(
    account: Account, recalled: Iterable[RecallReference]
) -> RecalledItems:
    """Load the text and source of each reference in `recalled`. Forgotten ones are omitted."""
    references = list(dict.fromkeys(recalled))
    items = {
        quote.source: RecalledItem.from_quote(quote)
        for quote in await load_quotes(account, references)
    }
    if fact_ids := [item.fact_id for item in items.values() if item.fact_id is not None]:
        async with account.db.connection() as conn:
            stored_facts = await facts.fetch_facts(
                conn, account.user_id, history=True, ids=fact_ids
            )
        message_ids: dict[int | None, int | None] = {
            fact.id: fact.message_id for fact in stored_facts
        }
        for item in items.values():
            item.message_id = message_ids.get(item.fact_id, item.message_id)
    return items


class ResponseMetadata(BaseModel):
    """A reply's agent, reasoning, tool calls, recalled items and token usage."""

    agent: str | None = Field(None, description="The agent that replied, if it was recorded.")
    handoffs: list[str] = Field([], description="The agents that the turn was handed to.")
    interrupts: list[Any] = Field([], description="The values that wait for a `resume`.")
    reasoning: str = ""
    tool_calls: list[ToolUse] = []
    recalled: list[RecalledItem] = []
    usage: Usage = Usage()


def render_reply(text: str, recalled: list[RecalledItem]) -> tuple[str, list[RecalledItem]]:
    """Return a reply's HTML, and its recalled items with the Markdown of replies removed."""
    return to_html(text), [
        item.model_copy(update={"text": to_plain_text(item.text)})
        if item.speaker == "Assistant"
        else item
        for item in recalled
    ]


def build_metadata_fields(details: dict[str, Any] | None, items: RecalledItems) -> dict[str, Any]:
    """Return the fields of `ResponseMetadata`, from a message's or a reply's details."""
    recalled = [items[item] for item in parse_recall_references(details) if item in items]
    return (details or {}) | {"recalled": recalled}
