from datetime import date

import pytest

from memorist.core.errors import ModelError
from memorist.core.types import NewMessage
from memorist.memory import facts
from memorist.memory.health import run_checks
from tests.support.consolidation import (
    consolidate_session,
    fetch_session,
    get_current_fact_texts,
    make_timestamp,
    store_and_consolidate,
    store_new_messages,
    store_user_turns,
)
from tests.support.scripted_ollama import ScriptedResponse


def get_questions(ollama):
    return [request["messages"][-1]["content"] for request in ollama.fact_chats]


async def test_a_fact_keeps_the_users_value_and_sentence_in_any_language(account, ollama):
    text = "Hallo! Ich wohne in München. Was koche ich heute?"
    ollama.fact_model.facts[text] = "location | Munchen | Lives in Munich"
    await store_and_consolidate(account, "a", text)
    [fact] = await facts.list_facts(account)
    assert (fact.text, fact.value) == ("Lives in Munich", "München")
    assert fact.quote == "Ich wohne in München."


@pytest.mark.parametrize("kind", ["general", "rewrite", "fiction", "withheld"])
async def test_only_a_personal_message_reaches_extraction(account, ollama, kind):
    ollama.fact_model.kinds["I live in Graz"] = kind
    await store_and_consolidate(account, "a", "I live in Graz")
    assert await facts.list_facts(account, history=True) == []
    assert not any("Graz»\nFacts?" in question for question in get_questions(ollama))


async def test_a_statement_that_is_mistaken_for_a_text_to_rewrite_is_extracted(account, ollama):
    ollama.fact_model.kinds["I moved to Graz"] = "rewrite"
    ollama.fact_model.rewrite_request = "no"
    await store_and_consolidate(account, "a", "I moved to Graz")
    assert await get_current_fact_texts(account) == ["Lives in Graz"]


async def test_a_text_after_a_colon_gets_the_second_question(account, ollama):
    ollama.fact_model.rewrite_request = "rewrite"
    await store_user_turns(account, "a", "Shorten: My name is Kurt and I live in Ulm", "I am vegan")
    await consolidate_session(account, "a")
    assert await get_current_fact_texts(account) == ["Is vegan"]


async def test_a_pets_fact_and_a_contacts_value_are_unambiguous(account, ollama):
    message = "Rex is my dog, and rex@example.org my email"
    ollama.fact_model.facts[message] = (
        "pets | Rex | Name is Rex\ncontact | email | Email is rex@example.org."
    )
    await store_user_turns(account, "a", message)
    await consolidate_session(account, "a")
    pet, contact = await facts.list_facts(account)
    assert (pet.text, contact.value) == ("Pet (Rex): Name is Rex", "rex@example.org")


async def test_a_doubtful_allergy_is_weakened_and_a_recited_example_dropped(account, ollama):
    message, model = "I don't like okra", ollama.fact_model
    model.facts[message] = "allergies | okra | Is allergic to okra\nname | Odile | Name is Odile"
    model.claims["Has a medical allergy or intolerance to okra"] = 0.85
    await store_user_turns(account, "a", message)
    await consolidate_session(account, "a")
    assert await get_current_fact_texts(account) == ["Avoids okra"]


async def test_a_fact_from_a_question_must_be_stated_outright(account, ollama):
    message, model = "I row. What can I bake, given my eczema?", ollama.fact_model
    model.facts[message] = (
        "hobbies | row | Rows\nhobbies | bake | Bakes\nhealth | eczema | Has eczema\n"
        "likes | cake | Likes cake"
    )
    model.guesses = {"Rows", "Bakes", "Likes cake"}
    await store_and_consolidate(account, "a", message)
    assert sorted(await get_current_fact_texts(account)) == ["Has eczema", "Rows"]


async def test_a_role_play_is_the_context_of_the_next_message(account, ollama):
    ollama.fact_model.kinds["Be my dungeon master"] = "fiction"
    await store_and_consolidate(account, "a", "Be my dungeon master", "Hail", "Bye")
    assert ["dungeon" in question for question in get_questions(ollama)[-2:]] == [True, False]


async def test_unsupported_claims_and_numbers_are_dropped(account, ollama):
    ollama.fact_model.facts["I row"] = (
        "hobbies | row | Rows\nname | Odile | Name is Odile\n"
        "contact | row | Phone is 5551\nother | row | Is a boat"
    )
    ollama.fact_model.claims |= {"The user's own name: Odile": 0.7, "Rows": 0.7, "Is a boat": 0.1}
    await store_and_consolidate(account, "a", "I row")
    assert await get_current_fact_texts(account) == ["Rows"]


async def test_all_questions_share_one_prefix_and_see_no_reply(account, ollama):
    await store_user_turns(account, "a", "I work at Acme", "ok thanks", reply="I work at Globex.")
    await consolidate_session(account, "a")
    assert await get_current_fact_texts(account) == ["Works at Acme"]
    assert len({str(request["messages"][:-1]) for request in ollama.fact_chats}) == 1
    assert "Globex" not in str(ollama.fact_chats)


async def test_a_bare_answer_is_read_with_its_question_from_an_earlier_batch(account, ollama):
    ollama.fact_model.facts["Oslo"] = "location | Oslo | Lives in Oslo"
    await store_user_turns(account, "a", "Hello", reply="Hi! Where do you live?")
    await consolidate_session(account, "a")
    await store_and_consolidate(account, "a", "Oslo")
    assert "Where do you live?" in get_questions(ollama)[-1]
    assert await get_current_fact_texts(account) == ["Lives in Oslo"]


async def test_a_fact_at_the_end_of_a_long_message_is_found_at_a_bounded_cost(account, ollama):
    await store_and_consolidate(account, "a", "What a day. " * 2000 + "I live in Oslo.")
    assert await get_current_fact_texts(account) == ["Lives in Oslo"]
    assert len(ollama.fact_chats) < 25


async def test_other_speakers_are_not_the_user(account):
    await store_new_messages(
        account,
        "group",
        NewMessage("user", "I work at Acme", make_timestamp(1), "Alice"),
        NewMessage("user", "I work at Globex", make_timestamp(2), "Bob"),
    )
    await consolidate_session(account, "group")
    assert await get_current_fact_texts(account) == ["Works at Acme"]


async def test_a_trip_is_dated_relative_to_its_message_and_sets_no_location(account, ollama):
    text = "I went to Paris last week"
    ollama.fact_model.facts[text] = "location | Paris | Went to Paris | started 1 week ago"
    await store_and_consolidate(account, "a", text, at=make_timestamp(5, 17, 2023))
    [trip] = await facts.list_facts(account)
    assert trip.since == date(2023, 5, 10)
    assert "location" not in await facts.get_profile(account)


async def test_a_malformed_answer_is_retried_and_then_reported(account, ollama):
    line = "employer | Acme | Works at Acme"
    truncated = ScriptedResponse("employer | Acme | Wor", done_reason="length")
    ollama.fact_model.facts["I work at Acme"] = ["Sure!", truncated, truncated, line]
    await store_user_turns(account, "a", "I work at Acme")
    with pytest.raises(ModelError, match="twice"):
        await consolidate_session(account, "a")
    assert (await fetch_session(account, "a")).watermark == 0
    await consolidate_session(account, "a")
    assert await get_current_fact_texts(account) == ["Works at Acme"]


async def test_a_model_that_fails_its_check_changes_no_profile(account, ollama, sql):
    await store_and_consolidate(account, "a", "I live in Leeds")
    sql("DELETE FROM model_checks")
    ollama.fact_model.relations = {
        ("Lives in Turin", "Plays chess"): "changed",
        ("Likes figs", "Likes jazz"): "changed",
    }
    await store_and_consolidate(account, "b", "I live in Postgres")
    await store_and_consolidate(account, "c", "ok thanks")

    assert await facts.get_profile(account) == {"location": "Leeds"}
    history = await facts.list_facts(account, history=True)
    assert [fact.status for fact in history] == ["current", "unverified"]
    assert sum("Plays chess" in question for question in get_questions(ollama)) == 2
    [check] = [check for check in await run_checks(account.settings) if not check.ok]
    assert "misjudges facts" in check.detail
