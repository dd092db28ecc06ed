"""An OpenAI-compatible server whose responses have the shapes of llama.cpp's."""

import json

from tests.support.scripted_ollama import ScriptedOllama, compute_mock_embedding


def send_response(connection, status_code, content_type, text):
    payload = text.encode()
    head = f"HTTP/1.1 {status_code} X\r\nContent-Type: {content_type}\r\nConnection: close\r\n"
    connection.sendall(f"{head}Content-Length: {len(payload)}\r\n\r\n".encode() + payload)


def count_prompt_tokens(body):
    return sum(len(message.get("content") or "") for message in body["messages"]) // 4


class MockOpenAI:
    def __init__(self):
        self.context_tokens = 32768
        self.finish_reason = "stop"
        self.weights = "first"
        self.get_error = lambda body: None  # Returns the message of a 400 response, or None.
        self.overflow_count = 0
        self.server = ScriptedOllama()
        self.server.intercept = self._handle_request

    @property
    def base_url(self):
        return f"{self.server.url}/v1"

    def get_requests(self, endpoint):
        return [body for path, body in self.server.requests if path == f"/v1/{endpoint}"]

    def _handle_request(self, path, body, connection):
        handler = self._embed if path == "/v1/embeddings" else self._complete
        status_code, result = handler(body)
        if isinstance(result, str):
            send_response(connection, status_code, "text/event-stream", result)
        else:
            send_response(connection, status_code, "application/json", json.dumps(result))
        return True

    def _embed(self, body):
        if (token_count := max(map(len, body["input"])) // 4) > 512:
            message = (
                f"input ({token_count} tokens) is too large to process. "
                "increase the physical batch size (current batch size: 512)"
            )
            return 500, {"error": {"code": 500, "message": message, "type": "server_error"}}
        data = [
            {
                "embedding": compute_mock_embedding(text, 384, self.weights),
                "index": index,
                "object": "embedding",
            }
            for index, text in enumerate(body["input"])
        ]
        return 200, {"model": body["model"], "object": "list", "data": data}

    def _complete(self, body):
        prompt_tokens = count_prompt_tokens(body)
        if message := self.get_error(body):
            return 400, {"error": {"code": 400, "message": message}}
        if prompt_tokens >= self.context_tokens:
            self.overflow_count += 1
            error = {
                "code": 400,
                "message": f"request ({prompt_tokens} tokens) exceeds the available context size "
                f"({self.context_tokens} tokens), try increasing it",
                "type": "exceed_context_size_error",
                "n_prompt_tokens": prompt_tokens,
                "n_ctx": self.context_tokens,
            }
            return 400, {"error": error}
        text, token = "Noted.", {"token": "yes", "logprob": -0.1}
        logprobs = (
            {"content": [token | {"top_logprobs": [token]}]} if body.get("logprobs") else None
        )
        is_full = self.finish_reason == "length"
        total_tokens = self.context_tokens if is_full else prompt_tokens + 2
        usage = {
            "completion_tokens": total_tokens - prompt_tokens,
            "prompt_tokens": prompt_tokens,
            "total_tokens": total_tokens,
        }
        choices = [
            {"finish_reason": None, "index": 0, "delta": {"role": "assistant", "content": None}},
            {"finish_reason": None, "index": 0, "delta": {"content": text}, "logprobs": logprobs},
            {"finish_reason": self.finish_reason, "index": 0, "delta": {}},
        ]
        chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
        common = {"id": "chatcmpl-1", "model": body["model"], "object": "chat.completion.chunk"}
        events = [*(json.dumps(common | chunk) for chunk in chunks), "[DONE]"]
        return 200, "".join(f"data: {event}\n\n" for event in events)
