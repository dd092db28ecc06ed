"""The official `openai` client on a test server, and builders for its requests."""

import httpx2
import openai


def create_client(server, key):
    http_client = httpx2.Client(verify=False, trust_env=False)
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=key, max_retries=0, http_client=http_client
    )


def build_user_message(content):
    return {"role": "user", "content": content}


def build_tool(name, description="Does one thing.", **properties):
    parameters = {"type": "object", "properties": properties}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}
