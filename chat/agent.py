"""An agent: a model, a system prompt and tools."""

from collections.abc import Iterable
from dataclasses import replace

from memorist.core.errors import InvalidInput
from memorist.core.limits import validate_context_tokens, validate_name
from memorist.core.text import sanitize_text
from memorist.core.types import DEFAULT_AGENT, StoredAgent
from memorist.graph.delegation import create_delegate_tool
from memorist.graph.team import load_agent
from memorist.memory import agents
from memorist.models.loading import ModelObject, is_model_object, register_model_object
from memorist.nodes.context import AgentConfig
from memorist.store.database import Database
from memorist.tools.registry import ToolLike, resolve_tools


class Agent:
    """An agent has no conversation state, so it serves any number of chats and users.

    `model` is an Ollama name, `openai/NAME`, `anthropic/NAME` or any LangChain chat model. An
    agent recalls only conversations held under its `name`; unnamed ones share `assistant`'s.
    `handoffs` are agents, or their names, that can take the conversation over. An agent in `tools`
    is a delegate. `description` tells other agents' models when to use this one.
    """

    def __init__(
        self,
        model: str | ModelObject | None = None,
        *,
        system_prompt: str = agents.DEFAULT_PROMPT,
        max_context_tokens: int | None = None,
        tools: Iterable["ToolLike | Agent"] = (),
        summary_model: str | ModelObject | None = None,
        name: str = DEFAULT_AGENT,
        handoffs: Iterable["Agent | str"] = (),
        description: str = "",
    ) -> None:
        self.name = validate_name(name, "agent name")
        # `AgentConfig` refers to model objects by name, so these references keep them alive.
        self._models = (model, summary_model)
        self.handoff_agents = _resolve_handoffs(self.name, handoffs or ())
        self.config: AgentConfig | None = AgentConfig(
            name=self.name,
            system_prompt=sanitize_text(system_prompt or ""),
            model=_resolve_model_name(model),
            summary_model=_resolve_model_name(summary_model),
            context_tokens=validate_context_tokens(max_context_tokens),
            tools=resolve_tools(
                create_delegate_tool(item) if isinstance(item, Agent) else item
                for item in tools or ()
            ),
            handoffs=tuple(self.handoff_agents),
            description=sanitize_text(description),
        )

    @classmethod
    def named(cls, name: str) -> "Agent":
        """Return the stored or loaded agent `name`. Every turn reloads it, so edits apply."""
        agent = cls(name=name)
        agent.config = None
        return agent

    async def load_config(self, db: Database) -> AgentConfig:
        return self.config or await load_agent(db, self.name)

    def to_stored_agent(self) -> StoredAgent:
        """Return the record that lists this agent beside the stored ones."""
        config = self.config
        assert config is not None  # `Agent.named` refers to a record, and has none of its own.
        tool_names = [tool.name for tool in config.tools]
        handoff_names = [agent.name for agent in self.handoff_agents]
        return StoredAgent(
            self.name,
            config.system_prompt,
            config.model,
            config.context_tokens,
            tool_names,
            handoff_names,
            loaded=True,
        )

    def pin_model_names(self) -> None:
        """Name the model objects after the agent, so that another process's upkeep finds them."""
        model, summary_model = self._models
        self.config = self.config and replace(
            self.config,
            model=_resolve_model_name(model, self.name),
            summary_model=_resolve_model_name(summary_model, f"{self.name}/summary"),
        )

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r})"


def _resolve_handoffs(name: str, handoffs: Iterable["Agent | str"]) -> list[Agent]:
    if isinstance(handoffs, str | Agent):
        raise InvalidInput("handoffs must be a list of agents or names. Put it in brackets.")
    targets = [item if isinstance(item, Agent) else Agent.named(item) for item in handoffs]
    names = [name, *(target.name for target in targets)]
    if repeated_name := next((each for each in names if names.count(each) > 1), None):
        raise InvalidInput(
            f"The agent {name} and its hand-offs have the name {repeated_name} twice. "
            "Give each its own name."
        )
    return targets


def _resolve_model_name(model: str | ModelObject | None, key: str | None = None) -> str | None:
    """Return the name that `load_model` accepts, and register `model` if it is an object."""
    if is_model_object(model):
        return register_model_object(model, key)
    if model is None or isinstance(model, str):
        return model if model is None else validate_name(model, "model name")
    raise InvalidInput(
        f"A model must be a name or a LangChain chat model, not {type(model).__name__}."
    )
