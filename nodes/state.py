"""The graph's checkpointed state."""

from typing import Annotated, Any, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.graph.message import add_messages


class InputState(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    """The window, then the current turn. A run's input is one user message."""


class SummaryState(TypedDict, total=False):
    """A router with this schema spares LangGraph a second merge of the messages."""

    summary_due: bool
    """Whether the conversation needed a summary when the last turn was stored."""


class State(InputState, SummaryState, total=False):
    head: int | None
    """The id of the transcript message that the window ends with."""
    forgets: int | None
    """The user's forget version when the window was read."""
    agent: str
    """The name of the agent that has the conversation."""
    recalled: list[dict[str, Any]]
    """The ids and scores of the items recalled for this turn, never their text."""
    asks_about_user: bool
    """Whether this turn's message asks what only the user's own words can answer."""


StateUpdate = dict[str, Any]
