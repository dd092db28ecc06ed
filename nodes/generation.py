"""Generates a response to a prompt, with retries after a context overflow or a prompt echo."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage

from memorist.core.errors import TooLarge
from memorist.core.events import Retraction, Text
from memorist.core.tokens import count_tokens
from memorist.core.types import Quote
from memorist.memory.recall.rendering import BLOCK_HEADER, render_quotes
from memorist.models.chat import ChatModel, DeltaCallback
from memorist.nodes.context import TurnContext
from memorist.nodes.echo_filter import PromptEcho, filter_prefixes
from memorist.nodes.prompt import Prompt
from memorist.nodes.window import Turn
from memorist.nodes.write_report import WriteReport
from memorist.tools.client import ClientTool, ClientToolset
from memorist.tools.emulation import generate_required_call, generate_with_tools
from memorist.tools.registry import Tool

NO_WRITE_REPLY = "Nothing was changed. Please say that again in other words."
_TOOL_CALL_TAG, _TOOL_CALL_END_TAG = "<tool_call>", "</tool_call>"


@dataclass(frozen=True, slots=True)
class Generation:
    response: AIMessage
    dropped_turns: Sequence[Turn]
    """The oldest turns of the window, if the server's context was too small for them."""


async def generate_response(
    prompt: Prompt, context: TurnContext, on_delta: DeltaCallback
) -> Generation:
    """Call the model, and shrink `prompt` after each overflow until it fits."""
    window = prompt.window
    while True:
        context_tokens = context.model.context_tokens
        visible_turns = context.select_visible_turns(prompt.window, prompt.current)
        try:
            response = await _generate_with_report(
                replace(prompt, window=visible_turns), context, on_delta
            )
        except TooLarge as error:
            if context.model.context_tokens < context_tokens:
                # The overflow revealed the server's context size, and the budget now uses it.
                prompt = _fit_to_budget(prompt, context)
            elif prompt.window:
                # The server counts more tokens than the estimate. The window can be recalled.
                prompt = replace(prompt, window=[])
            else:
                raise context.token_budget.build_overflow_error(prompt.current) from error
        else:
            return Generation(response, window[: len(window) - len(prompt.window)])


def _fit_to_budget(prompt: Prompt, context: TurnContext) -> Prompt:
    budget = context.token_budget
    return replace(
        prompt,
        window=budget.trim_window(prompt.window, prompt.current),
        quotes=_trim_quotes(prompt.quotes, budget.get_recall_tokens(prompt.current)),
    )


def _trim_quotes(quotes: Sequence[Quote], max_tokens: int) -> Sequence[Quote]:
    """Return the longest prefix of `quotes` whose rendered block fits in `max_tokens`."""
    while quotes and count_tokens(render_quotes(quotes)) > max_tokens:
        quotes = quotes[:-1]
    return quotes


async def _generate_with_report(
    prompt: Prompt, context: TurnContext, on_delta: DeltaCallback
) -> AIMessage:
    """Return the next response. A reply starts with the outcome of the turn's writes."""
    report = WriteReport.from_tool_uses(prompt.current.tool_uses, context.tools)
    if context.model.sampling.schema:  # The reply must be JSON. `ToolUse` events have the outcome.
        return await _generate_once(prompt, context, on_delta)
    if not report.has_question:
        with suppress(PromptEcho):
            response = await _generate_without_echo(
                prompt, context, report.prepend_to_stream(on_delta), has_report=bool(report.text)
            )
            return report.prepend_to_response(response)
    text = report.text or NO_WRITE_REPLY
    on_delta(Text(text))
    return AIMessage(text)


async def _generate_without_echo(
    prompt: Prompt, context: TurnContext, on_delta: DeltaCallback, *, has_report: bool
) -> AIMessage:
    """Call the model. If it copies from `prompt`, call it again without the text that it copied.

    Raise `PromptEcho` if the model confirms a write itself, and a retry can't prevent that.
    """
    recall_prefixes = BLOCK_HEADER.splitlines() if prompt.quotes else []
    success_prefixes = _find_success_prefixes(prompt, context)
    try:
        with filter_prefixes([*recall_prefixes, *success_prefixes], on_delta) as feed_delta:
            return await _generate_once(prompt, context, feed_delta)
    except PromptEcho as echo:
        is_confirmation = echo.prefix in success_prefixes
        if is_confirmation and has_report:
            raise
    prompt = replace(prompt, quotes=[], window=[] if is_confirmation else prompt.window)
    with filter_prefixes(success_prefixes, on_delta) as feed_delta:
        return await _generate_once(prompt, context, feed_delta)


def _find_success_prefixes(prompt: Prompt, context: TurnContext) -> list[str]:
    """Return the success prefix of each tool that this turn called, or that `prompt` quotes."""
    texts = [render_quotes(prompt.quotes), *(turn.exchange[1] for turn in prompt.window)]
    called_names = {use.name for use in prompt.current.tool_uses}
    return [
        notices.success_prefix
        for name, tool in context.tools.items()
        if (notices := tool.policy.notices)
        and (name in called_names or any(notices.success_prefix in text for text in texts))
    ]


async def _generate_once(
    prompt: Prompt, context: TurnContext, on_delta: DeltaCallback
) -> AIMessage:
    model, messages, toolset = context.model, prompt.to_messages(), context.client_toolset
    tools = [t for t in context.tools.values() if model.can_select_tools or not t.is_built_in]
    user_text = "" if prompt.current.responses else prompt.current.request.text
    return await call_with_tools(model, messages, tools, toolset, on_delta, user_text)


async def call_with_tools(
    model: ChatModel,
    messages: Sequence[BaseMessage],
    own_tools: Sequence[Tool],
    client_toolset: ClientToolset,
    on_delta: DeltaCallback,
    user_text: str = "",
) -> AIMessage:
    """Use native tool calling, or constrained output if that is absent or yields raw markup."""
    if client_toolset.is_required:
        return await generate_required_call(model, messages, client_toolset.tools)
    tools: list[Tool | ClientTool] = [*own_tools, *client_toolset.tools]
    if model.native_tools:
        markup = [_TOOL_CALL_TAG, *(f'{{"name": "{tool.name}"' for tool in tools)] if tools else []
        try:
            with filter_prefixes(markup, on_delta) as feed_delta:
                response = await model.generate_response(
                    messages, tools=[tool.schema for tool in tools], on_delta=feed_delta
                )
        except PromptEcho as echo:
            if echo.prefix not in markup:
                raise
        else:
            if not (tools and response.text.endswith(_TOOL_CALL_END_TAG)):
                return response
            on_delta(Retraction())
    return await generate_with_tools(model, messages, tools, on_delta, user_text)
