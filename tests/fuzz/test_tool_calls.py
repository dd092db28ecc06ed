import json
from types import SimpleNamespace
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from memorist import Agent, Chat
from memorist.core.events import Text
from memorist.core.text import sanitize_text
from memorist.memory.records import WEIGHT
from memorist.models.sampling import Sampling
from memorist.tools.emulation import generate_with_tools
from memorist.tools.registry import get_named_tools
from tests.fuzz.strategies import (
    INVALID_VALUES,
    allow_clean_error,
    configure_examples,
    splice_fragments,
)
from tests.support.scripted_ollama import ScriptedResponse

AGENT = Agent(tools=[WEIGHT])
CALL = '{"tool": "record_weight", "arguments": {"value": 75.5, "unit": "kg"}}'
ANSWERS = [
    CALL,
    f"```json\n{CALL}\n```",
    '{"tool": "none", "reply": "Caf\\u00e9 \\ud83d\\ude00, \\"quoted\\""}',
]
WORDS = r'NaN 1e999 null \ud83d \u0000 \ " [ ] { } , : ` "reply":"x", "tool":"none",'
FRAGMENTS = [*WORDS.split(), "", "\n", "9" * 30, "9" * 5000, "[" * 300 + "]" * 300, "[" * 5000]


def build_nested_list(levels):
    return [build_nested_list(levels - 1)] if levels else []


async def assert_valid_completion(text, step=7):
    async def generate_response(prompt, on_delta, schema=None, **options):
        if schema is None:
            on_delta(Text("A plain reply."))
            return AIMessage("A plain reply.")
        for start in range(0, len(text), step):
            on_delta(Text(text[start : start + step]))
        return AIMessage(text)

    model = SimpleNamespace(name="small", sampling=Sampling(), generate_response=generate_response)
    tools, deltas = list(get_named_tools().values()), []
    with allow_clean_error():
        answer = await generate_with_tools(model, [HumanMessage("Hi")], tools, deltas.append)
        streamed = ""
        for delta in deltas:
            streamed = streamed + delta.text if isinstance(delta, Text) else ""
        assert streamed == answer.text == sanitize_text(answer.text)
        stored = json.dumps(answer.tool_calls, allow_nan=False, ensure_ascii=False)
        assert stored == sanitize_text(stored)
        assert JsonPlusSerializer().dumps_typed(answer)


@configure_examples(200)
@given(splice_fragments(ANSWERS, FRAGMENTS))
async def test_any_answer_gives_calls_that_can_be_stored_or_a_clear_error(text):
    await assert_valid_completion(text, step=max(7, len(text) // 20))


@pytest.mark.usefixtures("settings")
@configure_examples(20)
@given(
    name=st.sampled_from([*get_named_tools(), "remember", "search_memory", "forget", "", "\0"]),
    arguments=st.dictionaries(
        st.sampled_from(["value", "from_date", "last_n", "fact", "query", "text", "runtime", "\0"]),
        st.sampled_from([*INVALID_VALUES, build_nested_list(300)]),
        min_size=1,
    ),
)
async def test_any_native_call_ends_in_a_reply_or_a_clear_error(ollama, name, arguments):
    answers = [ScriptedResponse(calls=[(name, arguments)])]
    ollama.respond = lambda request: answers.pop() if answers else "Done."
    chat = Chat(None, uuid4().hex, AGENT, feed_tool_call_results=True, upkeep="inline")
    with allow_clean_error():
        await chat.invoke("Hello")
    assert await chat.invoke("Again") == "Done."
