"""`/v1/models` and `/v1/chat/completions`."""

from collections.abc import AsyncGenerator
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from memorist.core.errors import NotFound
from memorist.core.events import Event, Reasoning, Reply, Text
from memorist.core.types import DEFAULT_AGENT
from memorist.memory import agents
from memorist.memory.account import Account
from memorist.server.auth import Caller, GatewayRoute, create_router, open_end_user_account
from memorist.server.openai.requests import TASK_SUFFIX, ChatCompletionRequest
from memorist.server.openai.responses import ChatCompletion, OpenAIErrorResponse, stream_chunks
from memorist.server.openai.stateless_completion import stream_stateless_completion
from memorist.server.openai.turns import stream_turn
from memorist.server.problems import Problem
from memorist.server.streams import EventStream, collect_reply, run_while_connected

_CHAT_ID_HEADER = "X-OpenWebUI-Chat-Id"


class OpenAIRoute(GatewayRoute):
    def build_error_response(self, problem: Problem) -> Response:
        status = 400 if problem.status == 422 or problem.is_overflow else problem.status
        return JSONResponse(
            OpenAIErrorResponse.from_problem(problem).model_dump(), status, problem.headers
        )


router = create_router("openai", OpenAIRoute, "/v1")
router.responses["default"]["model"] = OpenAIErrorResponse


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "memorist"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


@router.get("/models")
async def list_models(caller: Caller) -> ModelList:
    """List the agents, and a model without memory for a client's titles and tags."""
    names = [agent.name for agent in await agents.list_agents(caller.account.db)]
    model_ids = dict.fromkeys([*names, DEFAULT_AGENT + TASK_SUFFIX])
    return ModelList(data=[Model(id=name) for name in model_ids])


@router.get("/models/{model:path}")
async def read_model(model: str, caller: Caller) -> Model:
    await _resolve_agent_name(caller.account, model)
    return Model(id=model)


@router.post("/chat/completions", response_model=ChatCompletion)
async def complete_chat(
    body: ChatCompletionRequest, caller: Caller, request: Request
) -> ChatCompletion | Response:
    """Send the whole history. The conversation is recognized, and each turn is stored once."""
    agent = await _resolve_agent_name(caller.account, body.model)
    account = await open_end_user_account(caller, request, body.safety_identifier, body.user)
    turn = body.to_client_turn(account.user_id, agent, request.headers.get(_CHAT_ID_HEADER))
    events = (stream_stateless_completion if turn.is_stateless else stream_turn)(account, turn)
    if not body.stream:
        reply = await run_while_connected(request.receive, collect_reply(events))
        return ChatCompletion.from_reply(body.model, reply, turn.tools)
    # A failure before the model's first output still gets an HTTP error status.
    first_event = await run_while_connected(request.receive, _read_first_output(events))
    include_usage = bool(body.stream_options and body.stream_options.include_usage)
    return EventStream(
        stream_chunks(body.model, first_event, events, turn.tools, include_usage=include_usage)
    )


@router.api_route("/{path:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def reject_unknown_route() -> None:
    raise NotFound("Only GET /v1/models and POST /v1/chat/completions are served. Use those.")


async def _resolve_agent_name(account: Account, model: str) -> str:
    names = {agent.name for agent in await agents.list_agents(account.db)}
    for name in (model, model.removesuffix(TASK_SUFFIX)):
        if name in names:
            return name
    raise NotFound(f"There is no model {model[:100]}. Name an agent: /v1/models lists them.")


async def _read_first_output(events: AsyncGenerator[Event]) -> Event:
    while not isinstance(event := await anext(events), Text | Reasoning | Reply):
        pass
    return event
