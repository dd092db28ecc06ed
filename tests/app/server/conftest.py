import json

import pytest

from tests.support.server import server, start_server  # noqa: F401


@pytest.fixture
def alice(server):  # noqa: F811
    return server.user("alice")


@pytest.fixture
def admin(server):  # noqa: F811
    return server.user("root", admin=True)


@pytest.fixture
def import_messages():
    """Imports messages, given as (conversation, text) pairs, through a user's client."""

    def post_messages(client, *messages):
        lines = [{"conversation": name, "role": "user", "content": text} for name, text in messages]
        response = client.post("/api/import", content="\n".join(map(json.dumps, lines)))
        return response.raise_for_status().json()

    return post_messages
