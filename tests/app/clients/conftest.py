import itertools

import pytest

from memorist.server.openai import turns
from memorist.server.openai.history_sync import ClientMessage, ConversationKey
from tests.support.openai_client import build_user_message, create_client
from tests.support.server import server, start_server  # noqa: F401


class ClientChat:
    """One chat in a client, which keeps the history and sends all of it."""

    def __init__(self, account, *texts, agent="assistant", key=None):
        self.account, self.agent, self.key = account, agent, key
        self.history = [
            ClientMessage(role, text)
            for role, text in zip(itertools.cycle(["user", "assistant"]), texts)
        ]

    async def send_message(self, text, *, history_limit=None, stream=turns.stream_turn):
        """Send `text` with the last `history_limit` messages, and return the reply's text."""
        message = ClientMessage("user", text)
        request = turns.ClientTurn(
            self.agent,
            self.history[-(history_limit or 0) :],
            message,
            conversation_key=self.key or ConversationKey(),
        )
        *_, reply = [event async for event in stream(self.account, request)]
        self.history += [message, ClientMessage("assistant", reply.text)]
        return reply.text

    def copy_prefix(self, message_count):
        """Return a copy of the chat with only its first `message_count` messages."""
        copy = ClientChat(self.account, agent=self.agent, key=self.key)
        copy.history = self.history[:message_count]
        return copy

    @property
    def texts(self):
        return [message.text for message in self.history]


@pytest.fixture
def open_chat(account, ollama):
    """A factory for `ClientChat`. The model answers R1, R2 and so on."""
    numbers = itertools.count(1)

    def respond(request):
        if request["messages"][-1]["content"].startswith("[Today"):
            return f"R{next(numbers)}"
        return {"facts": []} if request.get("format") else "Upkeep, or a stateless completion."

    ollama.respond = respond
    return lambda *texts, **options: ClientChat(account, *texts, **options)


@pytest.fixture
def get_live_texts(sql):
    """The live texts of each conversation that has any, oldest conversation first."""
    query = """SELECT array_agg(content ORDER BY position) FROM messages
               WHERE live AND NOT forgotten GROUP BY conversation_id ORDER BY min(id)"""
    return lambda: [texts for (texts,) in sql(query)]


@pytest.fixture
def client(server):  # noqa: F811
    with create_client(server, server.key("alice")) as client:
        yield client


@pytest.fixture
def complete(client):
    def create_completion(messages=None, model="assistant", **options):
        messages = [build_user_message("hi")] if messages is None else messages
        return client.chat.completions.create(model=model, messages=messages, **options)

    return create_completion
