import json

import pytest

from memorist import Agent, Chat
from tests.support.mock_openai import send_response

pytest.importorskip("langchain_anthropic")

THINKING = (
    {"type": "thinking", "thinking": "", "signature": ""},
    {"type": "thinking_delta", "thinking": "Check the stock."},
    {"type": "signature_delta", "signature": "signed"},
)
TOOL_USE = (
    {"type": "tool_use", "id": "toolu_1", "name": "get_stock", "input": {}},
    {"type": "input_json_delta", "partial_json": "{}"},
)
TEXT = ({"type": "text", "text": ""}, {"type": "text_delta", "text": "Twelve."})


def format_stream(blocks, stop_reason):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, (block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage})
    events.append({"type": "message_stop"})
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


async def test_thinking_blocks_are_sent_back_with_the_tool_result(settings, ollama, monkeypatch):
    streams = [format_stream([THINKING, TOOL_USE], "tool_use"), format_stream([TEXT], "end_turn")]

    def handle_messages(path, body, connection):
        if is_messages := path.startswith("/v1/messages"):
            send_response(connection, 200, "text/event-stream", streams.pop(0))
        return is_messages

    def get_stock() -> int:
        """Return the stock level."""
        return 12

    ollama.intercept = handle_messages
    monkeypatch.setenv("ANTHROPIC_BASE_URL", ollama.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    chat = Chat(agent=Agent("anthropic/m", tools=[get_stock]))
    assert await chat.invoke("How many?") == "Twelve."
    request = [body for path, body in ollama.requests if path.startswith("/v1/messages")][-1]
    thinking, tool_use = request["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Check the stock.", "signature": "signed"}
    assert tool_use["id"] == "toolu_1"
