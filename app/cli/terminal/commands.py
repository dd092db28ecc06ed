"""The terminal chat's commands that read memory or change the conversation's head."""

from memorist.chat.chat import Chat
from memorist.cli.common import print_output, print_table
from memorist.core.errors import InvalidInput, NotFound
from memorist.core.text import to_single_line
from memorist.memory import agents, facts
from memorist.memory.account import Account
from memorist.store import branches, conversations
from memorist.store.messages import MessageWithParent


async def print_facts(account: Account) -> None:
    if current_facts := await facts.list_facts(account):
        rows = ((fact.id, fact.since, fact.text) for fact in current_facts)
        return print_table(["ID", "SINCE", "FACT"], rows)
    return print_output("No facts yet. `memorist summarize` finds them in your chats.")


async def print_agents(account: Account, current_name: str) -> None:
    for agent in await agents.list_agents(account.db):
        print_output(f"{'*' if agent.name == current_name else ' '} {to_single_line(agent.name)}")


async def fetch_last_request(account: Account, chat: Chat) -> MessageWithParent:
    """Return the user's message in the last stored turn of `chat`."""
    if chat.options.incognito:
        raise InvalidInput("An incognito chat stores no turns, so it can't change one.")
    requests = [message for message in await chat.history(2) if message.role == "user"]
    if requests:
        async with account.db.connection() as conn:
            found = await conversations.require_by_session_id(conn, chat.user_id, chat.session_id)
            if request := await branches.fetch_request(conn, found, requests[-1].id):
                return request
    raise NotFound("This conversation does not end in a turn of yours. Send a message first.")
