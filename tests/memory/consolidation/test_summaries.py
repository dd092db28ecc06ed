import asyncio
import threading
from itertools import pairwise
from os.path import commonprefix

import pytest

from memorist.core.errors import Conflict, ModelError
from memorist.core.tokens import count_tokens
from memorist.memory.consolidation.summary import MAX_SUMMARY_TOKENS
from memorist.memory.upkeep.jobs import run_conversation_upkeep
from tests.support.consolidation import (
    SUMMARY,
    consolidate_session,
    fetch_session,
    get_current_fact_texts,
    store_and_consolidate,
    store_user_turns,
)
from tests.support.scripted_ollama import ScriptedResponse


def get_prompts(ollama):
    return [ollama.prompt(index) for index in range(len(ollama.chats))]


async def test_a_summary_builds_on_the_last_and_gets_a_vector(account, ollama, sql):
    ollama.script("<think>Hmm.</think>The user asked about tides.", "The user asked about both.")
    await store_and_consolidate(account, "a", "How do tides work?")
    await store_and_consolidate(account, "a", "How do volcanoes work?")

    assert "The user asked about tides." in ollama.prompt()
    assert "How do tides" not in ollama.prompt()
    assert "Hmm" not in ollama.prompt()
    conversation = await fetch_session(account, "a")
    assert (conversation.summary, conversation.watermark) == ("The user asked about both.", 4)
    await run_conversation_upkeep(account, conversation.id)
    assert sql("SELECT count(*) FROM summary_vectors") == [(1,)]


@pytest.mark.parametrize("context_tokens", [512, 2048])
@pytest.mark.parametrize("one_message", [False, True])
async def test_ten_times_the_context_is_read_whole_and_in_bounds(
    account, ollama, context_tokens, one_message
):
    verbose_summary = "The user said a lot. " * 200
    ollama.respond = lambda request: verbose_summary
    texts = [
        f"I keep item{n}x in the old shed behind the barn."
        for n in range(context_tokens * 10 // 14)
    ]
    await store_user_turns(account, "a", *([" ".join(texts)] if one_message else texts))
    conversation = await consolidate_session(
        account, "a", context_tokens, user_analysis_memory=False
    )

    assert conversation.watermark == conversation.length
    assert 0 < count_tokens(conversation.summary) <= context_tokens // 10
    for request, prompt in zip(ollama.chats, get_prompts(ollama), strict=True):
        assert 40 < request["options"]["num_predict"] <= context_tokens - count_tokens(prompt)
    seen = set(" ".join(get_prompts(ollama)).split())
    assert seen >= {f"item{n}x" for n in range(len(texts))}


@pytest.mark.parametrize("failure", [ScriptedResponse(status=500), ScriptedResponse("")])
async def test_a_failed_or_empty_call_leaves_the_old_summary(account, ollama, failure):
    ollama.script("The user asked about tides.", failure)
    await store_and_consolidate(account, "a", "How do tides work?")
    with pytest.raises(ModelError):
        await store_and_consolidate(account, "a", "And volcanoes?")

    conversation = await fetch_session(account, "a")
    assert (conversation.summary, conversation.watermark) == ("The user asked about tides.", 2)


@pytest.mark.parametrize("template", ["", "<think>"])
async def test_a_truncated_summary_is_retried(account, ollama, template):
    ollama.models["chat"]["template"] = template
    ollama.script(ScriptedResponse("The user and the user and", done_reason="length"), SUMMARY)
    await store_and_consolidate(account, "a", "How do tides work?")
    assert (await fetch_session(account, "a")).summary == SUMMARY
    options = ollama.chats[0]["options"]
    assert options["frequency_penalty"] > 0
    assert options["num_predict"] <= 2 * MAX_SUMMARY_TOKENS


@pytest.mark.parametrize("summaries", [False, True])
@pytest.mark.parametrize("analysis", [False, True])
async def test_summaries_and_extraction_can_be_disabled_separately(
    account, ollama, summaries, analysis
):
    await store_user_turns(account, "a", "I work at Acme")
    after = await consolidate_session(
        account, "a", summary_memory=summaries, user_analysis_memory=analysis
    )

    assert (after.watermark, len(ollama.chats)) == (2, summaries)
    assert bool(ollama.fact_chats) == analysis
    assert (bool(after.summary), bool(await get_current_fact_texts(account))) == (
        summaries,
        analysis,
    )


@pytest.mark.parametrize(
    "concurrent_sql",
    [
        "UPDATE users SET forgets = DEFAULT",
        "UPDATE conversations SET watermark = 1",
        "UPDATE messages SET live = false",
        "DELETE FROM users",
    ],
)
async def test_nothing_commits_after_a_concurrent_change(account, ollama, sql, concurrent_sql):
    unblock = threading.Event()
    ollama.script(ScriptedResponse(SUMMARY, gate=unblock))
    await store_user_turns(account, "a", "I work at Acme")
    task = asyncio.create_task(consolidate_session(account, "a"))
    while not ollama.chats:
        await asyncio.sleep(0.01)
    sql(concurrent_sql)
    unblock.set()

    with pytest.raises(Conflict):
        await task
    assert await get_current_fact_texts(account) == []
    assert sql("SELECT FROM conversations WHERE summary <> ''") == []


async def test_no_message_reaches_the_model_after_a_concurrent_forget(account, ollama, sql):
    def forget_during_summary(request):
        sql("UPDATE users SET forgets = DEFAULT")
        return SUMMARY

    ollama.respond = forget_during_summary
    await store_user_turns(account, "a", "I work at Acme")
    with pytest.raises(Conflict):
        await consolidate_session(account, "a")
    assert "Acme" not in str(ollama.fact_chats)


async def test_upkeep_of_twenty_short_turns_is_within_its_budget(account, ollama):
    for session in "ab":
        texts = [
            f"I love jazz, and I heard concert number {n} in town last week." for n in range(10)
        ]
        await store_user_turns(
            account, session, *texts, reply="That sounds lovely! What did they play there?"
        )
        await consolidate_session(account, session)

    # A server with one cache slot reads only what follows the prefix of the previous prompt.
    requests = [body for path, body in ollama.requests if path == "/api/chat"]
    prompts = ["\n".join(m["content"] for m in request["messages"]) for request in requests]
    uncached = [
        new.removeprefix(commonprefix([old, new]))  # noqa: RUF071
        for old, new in pairwise(["", *prompts])
    ]
    assert sum(map(count_tokens, uncached)) / 20 <= 400
