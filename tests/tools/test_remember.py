import pytest

from memorist.core.errors import InvalidInput
from memorist.core.types import NewMessage
from memorist.memory import facts
from memorist.tools.memory import remember
from memorist.tools.runtime import get_current_turn_id
from tests.support.consolidation import (
    consolidate_session,
    get_current_fact_texts,
    store_new_messages,
    store_user_turns,
)
from tests.tools.runtimes import build_runtime


async def test_it_stores_at_once_and_is_deleted_with_its_message(account, ollama):
    runtime = build_runtime(account, "Remember: I prefer dark mode")
    for _ in range(2):  # After a crash, a tool runs again.
        await remember.coroutine("The user prefers dark mode", runtime)
    assert await get_current_fact_texts(account) == ["Remember: I prefer dark mode"]

    [message] = await store_new_messages(
        account,
        "a",
        NewMessage(
            "user", "Remember: I prefer dark mode", account.now(), turn=get_current_turn_id(runtime)
        ),
    )
    await consolidate_session(account, "a")
    [stored_fact] = await facts.list_facts(account, history=True)
    assert stored_fact.message_ids == [message.id]

    async with account.db.transaction() as conn:
        await facts.delete_statements_by_message(conn, "alice", [message.id])
    assert await get_current_fact_texts(account) == []


async def test_remember_that_points_to_the_earlier_message(account):
    [message] = await store_user_turns(account, "a", "My locker code is 4815")
    await remember.coroutine(
        "locker code 4815",
        build_runtime(account, "Note that!", conversation_id=message.conversation_id),
    )
    [stored_fact] = await facts.list_facts(account)
    assert (stored_fact.text, stored_fact.message_id) == ("My locker code is 4815", message.id)


async def test_it_stores_a_requested_fact_about_another_person(account):
    runtime = build_runtime(account, "Remember that my sister lives in Rome")
    await remember.coroutine("Sister lives in Rome", runtime)
    assert await get_current_fact_texts(account) == ["sister lives in Rome"]


@pytest.mark.parametrize("message", ["Hello", "Do I live in Rome?"])
async def test_it_refuses_what_the_user_did_not_say(account, message):
    [earlier] = await store_user_turns(account, "a", "I live in Oslo", reply="You live in Rome.")
    with pytest.raises(InvalidInput):
        await remember.coroutine(
            "Lives in Rome",
            build_runtime(account, message, conversation_id=earlier.conversation_id),
        )
    assert await get_current_fact_texts(account) == []
