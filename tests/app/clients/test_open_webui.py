"""A session in the shapes that Open WebUI 0.12 sends, with and without its user headers."""

import json

import pytest

from tests.support.openai_client import build_tool, build_user_message, create_client
from tests.support.tool_calls import script_tool_call

USAGE = "Looks something up. " + "It returns a list of the matching records as JSON. " * 6
TOOLS = [
    build_tool(name, USAGE, query={"type": "string", "description": USAGE})
    for name in ("get_current_timestamp", "search_memories", *(f"tool_{n}" for n in range(33)))
]
FILE_TAGS = '<attached_files>\n<file type="file" id="1" name="cv.txt"/>\n</attached_files>\n\n'
FILE_CONTEXT = (
    "### Task:\nAnswer from the context, and cite each <source> by its id.\n\n<context>\n"
    '<source id="1" name="cv.txt" resource-type="file">I live in Pune.</source>\n</context>\n\n'
)


class WebChat:
    """Streams each turn with all tools, and follows it with a request for suggestions."""

    def __init__(self, client, headers):
        self.client, self.headers, self.messages = client, headers, []

    def send_message(self, text, *, replace_last_turn=False, context=""):
        history = self.messages[:-2] if replace_last_turn else self.messages
        responses = []
        if context:  # It asks for search queries before it retrieves from a file.
            self._request_task([*history, build_user_message(text)])
        while True:
            messages = [*history, build_user_message(context + text), *responses]
            with self.client.chat.completions.stream(
                model="assistant", messages=messages, tools=TOOLS, extra_headers=self.headers
            ) as events:
                reply = events.get_final_completion().choices[0].message
            responses.append(reply.model_dump(include={"role", "content", "tool_calls"}))
            if not reply.tool_calls:
                break
            result = json.dumps({"current_timestamp": 1800000000})
            responses.append(
                {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result}
            )
        self.messages = [*history, build_user_message(text), *responses]
        self._request_task(self.messages)
        return reply.content

    def _request_task(self, messages):
        lines = [f"{m['role'].upper()}: {m['content']}" for m in messages if m["content"]]
        quoted = "\n".join(line for line in lines[-5:] if not line.startswith("TOOL"))
        prompt = f"### Task:\nAnswer in JSON.\n<chat_history>\n{quoted}\n</chat_history>"
        self.client.chat.completions.create(
            model="assistant", messages=[build_user_message(prompt)], extra_headers=self.headers
        )


@pytest.mark.parametrize("forwards_headers", [False, True])
def test_a_session_stores_each_turn_once_and_forgets(server, ollama, sql, dump, forwards_headers):
    admin = server.user("root", admin=True)
    body = {"user": "root", "kind": "gateway" if forwards_headers else "ordinary"}
    client = create_client(server, admin.post("/api/admin/keys", json=body).json()["key"])

    def open_chat(chat_id):
        headers = {"X-OpenWebUI-User-Id": "5f0c", "X-OpenWebUI-Chat-Id": chat_id}
        return WebChat(client, headers if forwards_headers else {})

    ollama.respond = lambda request: 1.0 if request.get("logprobs") else f"R{len(ollama.chats)}"
    script_tool_call(ollama, "What time is it?", "get_current_timestamp")
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    first, second, third = map(open_chat, "abc")
    first.send_message("My locker code is zx4711")
    first.send_message("I keep bees")
    first.send_message("I keep bees", replace_last_turn=True)
    first.send_message("I keep hens", replace_last_turn=True)
    second.send_message("What time is it?")
    assert "1800000000" in ollama.prompt(-2)
    third.send_message(FILE_TAGS + "Is she suitable?", context=FILE_CONTEXT)
    third.send_message("Which city?", context=FILE_CONTEXT)
    assert "zx4711" in first.send_message("Forget my locker code")
    assert first.send_message("yes").startswith("Forgotten")
    request_count = len(ollama.requests)
    first.send_message("Thanks")

    assert "zx4711" not in dump() + str(ollama.requests[request_count:])
    assert sql(
        """SELECT array_agg(content ORDER BY id) FROM messages
           WHERE live AND NOT forgotten AND role <> 'assistant'
           GROUP BY conversation_id ORDER BY min(id)"""
    ) == [
        (["I keep hens", "Thanks"],),
        (["What time is it?"],),
        (["Is she suitable?", "I live in Pune.", "Which city?"],),
    ]
