import asyncio
from dataclasses import replace

import pytest

from memorist import Memory
from memorist.core.errors import ModelError
from memorist.core.types import RecallReference
from memorist.memory import facts
from memorist.memory.recall.rendering import load_quotes
from memorist.memory.upkeep.jobs import reset_facts
from tests.support.consolidation import (
    consolidate_session,
    get_current_fact_texts,
    get_fact_history,
    make_timestamp,
    store_and_consolidate,
    store_user_turns,
)
from tests.support.scripted_ollama import ScriptedResponse


async def store_job_change(account):
    [old] = await store_and_consolidate(account, "a", "I work at Acme.", at=make_timestamp(1))
    [new] = await store_and_consolidate(account, "b", "I now work at Globex.", at=make_timestamp(6))
    return old, new


async def rewind_message(account, message):
    async with account.db.transaction() as conn:
        await facts.delete_statements_by_message(conn, "alice", [message.id])


def set_month(account, month):
    return replace(account, clock=lambda: make_timestamp(month))


async def test_a_new_job_ends_the_old_one_whose_sources_are_marked_outdated(account):
    old, new = await store_job_change(account)
    assert await get_fact_history(account) == [
        ("Works at Acme", 1, 6),
        ("Works at Globex", 6, None),
    ]
    for message, is_marked in (old, True), (new, False):
        references = [
            RecallReference("message", str(message.id), 1),
            RecallReference("message", str(message.id + 1), 1, 0, 6),
            RecallReference("summary", str(message.conversation_id), 1, 0, 6),
        ]
        quotes = await load_quotes(account, references)
        assert ["outdated since 1 June 2024" in quote.text for quote in quotes] == [is_marked] * 3


async def test_an_older_message_that_is_processed_later_ends_no_newer_fact(account):
    await store_and_consolidate(account, "b", "I work at Globex", at=make_timestamp(5))
    await store_and_consolidate(account, "a", "I work at Acme", at=make_timestamp(1))
    await store_and_consolidate(account, "c", "I work at Acme", at=make_timestamp(9))
    assert await get_fact_history(account) == [
        ("Works at Acme", 1, 5),
        ("Works at Globex", 5, 9),
        ("Works at Acme", 9, None),
    ]


async def test_hating_ends_loving_and_leaves_other_likes(account):
    await store_and_consolidate(account, "a", "I love olives", "I love jazz", "I hate olives now")
    assert await get_current_fact_texts(account) == ["Likes jazz", "Dislikes olives"]


@pytest.mark.parametrize("probabilities", [{"changed": 0.45, "both": 0.55}, {"Hmm": 1}])
async def test_a_doubtful_verdict_keeps_both_values(account, ollama, probabilities):
    verdict = ScriptedResponse("Hmm", probabilities=probabilities)
    ollama.fact_model.relations["Works at Acme", "Works at Globex"] = verdict
    await store_job_change(account)
    assert await facts.get_profile(account) == {"employer": "Acme; Globex"}


@pytest.mark.parametrize(("adverb", "expected"), [("", "Globex"), ("also ", "Acme; Globex")])
async def test_a_likely_change_is_confirmed_by_a_second_question(account, ollama, adverb, expected):
    verdict = ScriptedResponse("changed", probabilities={"changed": 0.6, "both": 0.4})
    ollama.fact_model.relations["Works at Acme", "Works at Globex"] = verdict
    await facts.add_fact(account, "I work at Acme, and I am vegan")
    await facts.add_fact(account, f"I {adverb}work at Globex, and I like figs")
    assert (await facts.get_profile(account))["employer"] == expected


async def test_values_that_differ_in_a_sign_are_never_merged(account, ollama):
    ollama.fact_model.relations["The type is B+", "The type is B-"] = "same"
    await store_and_consolidate(account, "a", "My type is B+", "My type is B-")
    assert "The type is B-" in await get_current_fact_texts(account)


async def test_a_denial_ends_its_fact_and_is_not_current(account):
    await store_and_consolidate(account, "a", "I work at Globex", "I no longer work at Acme")
    assert await get_current_fact_texts(account) == ["Works at Globex"]
    await store_and_consolidate(account, "a", "I no longer work at Globex")
    assert await facts.get_profile(account) == {}


async def test_a_future_fact_ends_the_old_one_on_its_start(account, ollama):
    ollama.fact_model.facts["Next: Globex"] = "employer | Globex | Works at Globex | starts June"
    await store_and_consolidate(
        account, "a", "I work at Acme", "Next: Globex", at=make_timestamp(1)
    )
    history = await facts.list_facts(set_month(account, 5), history=True)
    assert [fact.status for fact in history] == ["current", "future"]
    assert await facts.get_profile(set_month(account, 5)) == {"employer": "Acme"}
    assert await facts.get_profile(set_month(account, 6)) == {"employer": "Globex"}


async def test_a_temporary_fact_expires_and_ends_nothing(account, ollama):
    ollama.fact_model.facts["In Rome"] = "location | Rome | Lives in Rome | ends in 6 weeks"
    await store_and_consolidate(account, "a", "I live in Oslo", "In Rome", at=make_timestamp(1))
    assert len(await facts.list_facts(set_month(account, 2))) == 2
    assert await get_current_fact_texts(set_month(account, 3)) == ["Lives in Oslo"]


async def test_one_fact_from_two_conversations_at_once_keeps_both_sources(account):
    [one] = await store_user_turns(account, "a", "I work at Acme")
    [two] = await store_user_turns(account, "b", "Well, I work at ACME.")
    await asyncio.gather(consolidate_session(account, "a"), consolidate_session(account, "b"))
    [job] = await facts.list_facts(account)
    assert job.message_ids == [one.id, two.id]

    await rewind_message(account, one if job.message_id == one.id else two)
    [job] = await facts.list_facts(account)
    assert len(job.message_ids) == 1


async def test_older_evidence_never_overturns_a_correction(account):
    await store_and_consolidate(account, "a", "I have two kayaks", at=make_timestamp(1))
    [wrong] = await facts.list_facts(account)
    await facts.correct_fact(account, wrong.id, "I own three canoes")
    await store_and_consolidate(account, "b", "I have two kayaks", at=make_timestamp(2))
    assert await get_current_fact_texts(account) == ["I own three canoes"]


async def test_a_rewind_restores_what_its_message_ended(account, sql):
    _, second = await store_job_change(account)
    [third] = await store_and_consolidate(account, "c", "I work at Initech", at=make_timestamp(9))
    await rewind_message(account, second)
    assert await get_fact_history(account) == [
        ("Works at Acme", 1, 9),
        ("Works at Initech", 9, None),
    ]
    await rewind_message(account, third)
    assert await get_fact_history(account) == [("Works at Acme", 1, None)]
    assert "globex" not in str(sql("SELECT * FROM statements")).lower()


async def test_forgetting_a_correction_does_not_restore_the_corrected_value(account):
    await store_and_consolidate(account, "a", "I am allergic to penicillin")
    [wrong] = await facts.list_facts(account)
    await facts.correct_fact(account, wrong.id, "Is allergic to peanuts")
    await Memory("alice").forget("peanuts")
    await reset_facts(account.settings)
    await Memory("alice").summarize()
    assert await facts.list_facts(account) == []


async def test_an_undo_restores_the_old_fact_and_survives_a_rebuild(account):
    _, new = await store_job_change(account)
    [change] = await facts.list_conversation_changes(account, new.conversation_id)
    assert (change.fact.message_id, [f.text for f in change.ended]) == (new.id, ["Works at Acme"])
    await facts.undo_fact(account, change.fact.id)
    await reset_facts(account.settings)
    await Memory("alice").summarize()
    assert await get_fact_history(account) == [("Works at Acme", 1, None)]


async def test_a_rebuild_replaces_extracted_facts_and_keeps_entries_and_corrections(
    account, ollama
):
    await facts.add_fact(set_month(account, 1), "I live in Leeds")
    ollama.fact_model.facts["We use Postgres"] = "location | Postgres | Lives in Postgres"
    await store_and_consolidate(account, "a", "We use Postgres", "I work at Acme", "I love jazz")
    _, job, _ = await facts.list_facts(account)
    await facts.correct_fact(account, job.id, "Works at Initech")
    ollama.fact_model.facts.clear()

    ollama.fact_model.override = "Noted."
    with pytest.raises(ModelError, match="nothing was rebuilt"):
        await reset_facts(account.settings)
    ollama.fact_model.override = None
    await reset_facts(account.settings)
    await Memory("alice").summarize()
    expected = ["I live in Leeds", "Likes jazz", "Works at Initech"]
    assert await get_current_fact_texts(account) == expected


async def test_an_export_keeps_the_verdicts(account, ollama, tmp_path):
    await store_job_change(account)
    await Memory("alice").export(tmp_path / "export.jsonl")
    ollama.requests.clear()
    bob = Memory("bob")
    await bob.import_file(tmp_path / "export.jsonl")
    [job] = await bob.facts()
    await facts.undo_fact(await bob.get_account(), job.id)
    assert [fact.text for fact in await bob.facts()] == ["Works at Acme"]
    assert ollama.fact_chats == []


async def test_a_fact_survives_an_embedder_that_is_down(account, ollama):
    ollama.embed_status = 500
    await store_job_change(account)
    assert await get_current_fact_texts(account) == ["Works at Globex"]
