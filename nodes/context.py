"""The graph's runtime context: a turn's dependencies, which are never checkpointed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Protocol, Self

from memorist.core.options import Options
from memorist.core.tokens import MESSAGE_OVERHEAD, count_tokens
from memorist.core.types import Conversation, Message, Quote, StoredAgent
from memorist.memory.account import Account
from memorist.models.chat import ChatModel
from memorist.models.sampling import Sampling
from memorist.nodes.prompt import REQUEST_OVERHEAD_TOKENS, format_system_prompt
from memorist.nodes.token_budget import TokenBudget
from memorist.nodes.window import Turn
from memorist.tools.client import ClientTools, ClientToolset
from memorist.tools.registry import Tool, resolve_tools, select_tools


@dataclass(frozen=True, slots=True)
class AgentConfig:
    """An agent's settings, with its tools resolved."""

    name: str
    system_prompt: str
    model: str | None = None
    summary_model: str | None = None
    context_tokens: int | None = None
    tools: tuple[Tool, ...] = ()
    handoffs: tuple["AgentReference", ...] = ()
    description: str = ""
    instructions: str = ""
    """A chat's addition to the system prompt, which follows it through hand-offs."""

    @classmethod
    def from_stored(cls, agent: StoredAgent) -> Self:
        return cls(
            agent.name,
            agent.system_prompt,
            agent.model,
            context_tokens=agent.max_context_tokens,
            tools=resolve_tools(agent.tools),
            handoffs=tuple(map(_AgentName, agent.handoffs)),
        )


class AgentReference(Protocol):
    """An `Agent`. Without a `config`, its name is looked up when it is needed."""

    @property
    def name(self) -> str: ...

    @property
    def config(self) -> AgentConfig | None: ...


@dataclass(frozen=True, slots=True)
class _AgentName:
    name: str
    config: None = None


# The default repr would put the database URL in logs and traces.
@dataclass(frozen=True, repr=False)
class TurnContext:
    """The `runtime.context` of nodes and tools, as read under the conversation's lock."""

    account: Account
    agent: AgentConfig
    options: Options
    model: ChatModel
    conversation: Conversation
    forget_version: int | None
    profile: str
    started_at: datetime
    is_replay: bool = False
    """Whether the run starts from an earlier or edited checkpoint, and so creates a branch."""
    paused_reply: Message | None = None
    """In a run that resumes a stored turn, the reply that it will overwrite."""
    proposed_forget_keys: frozenset[str] | None = None
    """In a run that answers a forget question, the doubtful matches that the question included."""
    team: Mapping[str, AgentConfig] = field(default_factory=dict)
    """The agents that hand-offs reach from the run's first agent, and that agent, by name."""
    team_models: dict[str, ChatModel] = field(default_factory=dict)
    """The models that hand-offs have loaded, by agent name."""
    recalled_quotes: list[Quote] = field(default_factory=list)
    """Carries the quotes from recall to the next model call, since the state holds no text."""
    sampling: Sampling | None = None
    client_tools: ClientTools = field(default_factory=ClientTools)

    @property
    def user_id(self) -> str:
        return self.account.user_id

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return select_tools(self.agent.tools, self.options)

    @cached_property
    def client_toolset(self) -> ClientToolset:
        return self.client_tools.build_toolset(self.tools, self.model.context_tokens)

    @property
    def token_budget(self) -> TokenBudget:
        """Not cached, because an overflow can reduce `model.context_tokens` during the turn."""
        has_recall = self.options.recall != "off"
        return TokenBudget(self.model.context_tokens, self._fixed_tokens, has_recall)

    @cached_property
    def _fixed_tokens(self) -> int:
        system_tokens = count_tokens(self.format_system_prompt(self.conversation.summary))
        tool_tokens = sum(tool.token_count for tool in self.tools.values())
        tool_tokens += sum(tool.token_count for tool in self.client_toolset.tools)
        return system_tokens + MESSAGE_OVERHEAD + REQUEST_OVERHEAD_TOKENS + tool_tokens

    def format_system_prompt(self, summary: str) -> str:
        """Return the system message, with `summary` if the options enable summaries."""
        summary = summary if self.options.summary_memory else ""
        prompt = "\n\n".join(filter(None, [self.agent.system_prompt, self.agent.instructions]))
        return format_system_prompt(prompt, self.profile, summary)

    def select_visible_turns(self, window: Sequence[Turn], current: Turn) -> list[Turn]:
        """Return the turns of `window` that the budget and the options allow in the prompt."""
        turns = self.token_budget.trim_window(window, current)
        max_turns = self.options.num_last_messages if self.options.full_session_memory else 0
        return turns if max_turns is None else turns[max(0, len(turns) - max_turns) :]
