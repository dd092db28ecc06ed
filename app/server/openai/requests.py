"""Validates a chat completion request, and converts it to a `ClientTurn`."""

from typing import Annotated, Any, Literal
from uuid import NAMESPACE_URL, uuid5

from pydantic import BaseModel, ConfigDict, Field

from memorist.core.limits import MAX_NAME_CHARS
from memorist.core.text import sanitize_json, sanitize_text
from memorist.models.sampling import Sampling
from memorist.server.openai.history_sync import ClientMessage, ConversationKey
from memorist.server.openai.housekeeping import is_housekeeping_prompt
from memorist.server.openai.messages import RequestDialogue, RequestMessage
from memorist.server.openai.tool_calls import (
    MAX_TOOLS,
    ToolChoice,
    ToolDefinition,
    parse_request_id,
    select_functions,
)
from memorist.server.openai.turns import MAX_MESSAGES, ClientTurn
from memorist.server.problems import InvalidParameter
from memorist.tools.client import ClientTools

TASK_SUFFIX = ":task"

# Ignoring these would return something other than what was requested, unless they have one of
# the listed values. Other unknown parameters are labels and hints, and are ignored.
_UNSUPPORTED_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "modalities": ([], ["text"]),
    "audio": ({},),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "web_search_options": (),
}

EndUserName = Annotated[str, Field(max_length=MAX_NAME_CHARS, coerce_numbers_to_str=True)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
TokenLimit = Annotated[int, Field(ge=1, lt=2**31)]


class UnsupportedParameter(InvalidParameter):
    def __init__(self, param: str, remedy: str = "Leave it out.") -> None:
        super().__init__(param, f"The parameter {param} is not supported. {remedy}")


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] | None = None


class ChatCompletionRequest(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    model: str = Field(description=f"An agent. With `{TASK_SUFFIX}`, its model without memory.")
    messages: list[RequestMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    store: bool | None = Field(None, description=f"Ignored. `{TASK_SUFFIX}` skips memory.")
    tools: Annotated[list[ToolDefinition], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    user: EndUserName | None = Field(None, description="With a gateway key, selects the memory.")
    safety_identifier: EndUserName | None = Field(None, description="The same as `user`.")
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stop: str | Annotated[list[str], Field(max_length=64)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    response_format: ResponseFormat | None = Field(None, description="JSON: only without memory.")

    def to_client_turn(self, user_id: str, agent: str, chat_id: str | None) -> ClientTurn:
        """`chat_id` is the client's own id for the chat, if it sends one."""
        self._reject_unsupported_parameters()
        dialogue = RequestDialogue.from_messages(self.messages)
        is_stateless = agent != self.model or _is_housekeeping(dialogue)
        request, rounds = dialogue.parse_request(unwrap=not is_stateless), dialogue.parse_rounds()
        tools = ClientTools(
            select_functions(self.tools or [], self.tool_choice),
            rounds,
            is_required=self.tool_choice not in (None, "none", "auto"),
            allows_parallel_calls=self.parallel_tool_calls is not False,
            request_id=parse_request_id(
                [call for message in dialogue.tool_messages for call in message.tool_calls or []]
            ),
        )
        # The user is part of the id, so that a client can't name another user's conversation.
        key_name = repr((user_id, agent, chat_id or tools.request_id.hex))
        return ClientTurn(
            agent,
            dialogue.parse_history(),
            ClientMessage("user", request.text, request.attachments),
            request.template,
            self._build_sampling(is_stateless),
            ConversationKey(uuid5(NAMESPACE_URL, key_name), is_exclusive=bool(chat_id)),
            tools=tools,
            is_stateless=is_stateless,
        )

    def _reject_unsupported_parameters(self) -> None:
        for name, neutral_values in _UNSUPPORTED_PARAMETERS.items():
            if (self.model_extra or {}).get(name) not in (None, *neutral_values):
                remedy = "Use tools." if name.startswith("function") else "Leave it out."
                raise UnsupportedParameter(name, remedy)

    def _build_sampling(self, is_stateless: bool) -> Sampling:
        schema, response_format = None, self.response_format
        if response_format and response_format.type != "text":
            if not is_stateless:
                remedy = f"For JSON, use the model {self.model}{TASK_SUFFIX}, which has no memory."
                raise UnsupportedParameter("response_format", remedy)
            schema = sanitize_json(
                (response_format.json_schema or {}).get("schema") or {"type": "object"}
            )
            if not isinstance(schema, dict):
                raise InvalidParameter(
                    "response_format", "The reply's schema must be a JSON object."
                )
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return Sampling(
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            max_tokens=self.max_completion_tokens or self.max_tokens,
            stop=[sanitize_text(text) for text in stop if text] or None,
            seed=self.seed,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            schema=schema,
        )


def _is_housekeeping(dialogue: RequestDialogue) -> bool:
    system_text = dialogue.system[0].text if dialogue.system else ""
    user_text = dialogue.request.unwrapped.text
    return is_housekeeping_prompt(system_text, user_text, has_history=bool(dialogue.history))
