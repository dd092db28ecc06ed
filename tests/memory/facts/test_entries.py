import pytest

from memorist import Memory
from memorist.core.errors import InvalidInput, NotFound
from memorist.core.options import Options
from memorist.memory import facts
from memorist.memory.account import open_account
from tests.support.consolidation import get_current_fact_texts, store_and_consolidate
from tests.support.scripted_ollama import ScriptedResponse

COMPOUND = "I work at Acme, I am vegan and my son is deaf"


async def test_a_compound_entry_is_split_so_that_one_part_can_end(account):
    await facts.add_fact(account, "I live in Leeds and I have two cats")
    await facts.add_fact(account, "I moved to York")
    assert await get_current_fact_texts(account) == ["Has two cats", "I moved to York"]
    assert await facts.get_profile(account) == {"location": "York", "other": ["Has two cats"]}


async def test_the_whole_entry_is_kept_if_the_model_omits_a_part(account, ollama):
    ollama.fact_model.facts[COMPOUND] = "employer | Acme | Works at Acme\ndiet | vegan | Is vegan"
    ollama.fact_model.omission = "yes"
    await facts.add_fact(account, COMPOUND)
    assert await get_current_fact_texts(account) == ["Works at Acme", "Is vegan", COMPOUND]


async def test_an_entry_survives_a_model_that_is_down_and_is_classified_later(account, ollama):
    await facts.add_fact(account, "I work at Initech")
    ollama.fact_model.override = ScriptedResponse(status=500)
    fact = await facts.add_fact(account, COMPOUND)
    assert (fact.text, fact.current) == (COMPOUND, True)
    assert (await facts.get_profile(account))["other"] == [COMPOUND]
    assert (await Memory("alice").summarize()).failures

    ollama.fact_model.override = None
    assert not (await Memory("alice").summarize()).failures
    assert await get_current_fact_texts(account) == ["Works at Acme", "Is vegan", "The son is deaf"]


@pytest.mark.parametrize("is_model_down", [False, True])
async def test_a_secret_stays_out_of_the_prompts_profile(account, ollama, is_model_down):
    await facts.add_fact(account, "I have asthma")
    if is_model_down:
        ollama.fact_model.override = ScriptedResponse(status=500)
    await facts.add_fact(account, "My wifi password is tulip")
    profile = await facts.render_profile(account, Options(), 200)
    assert ("asthma" in profile, "tulip" in profile) == (True, False)
    assert "My wifi password is tulip" in await get_current_fact_texts(account)


async def test_a_correction_of_the_value_needs_no_model_and_none_changes_nothing(account, ollama):
    ollama.fact_model.facts["Diet: vegan"] = "diet | vegan | Is vegan"
    old = await facts.add_fact(account, "Diet: vegan")
    ollama.fact_model.override = ScriptedResponse(status=500)
    assert await facts.correct_fact(account, old.id, "Diet: vegan") == old
    await facts.correct_fact(account, old.id, "Diet: vegetarian")
    assert await get_current_fact_texts(account) == ["Diet: vegetarian"]
    assert await facts.get_profile(account) == {"diet": "vegetarian"}


async def test_a_remembered_text_and_its_extraction_are_one_fact(account, ollama):
    await facts.remember_fact(account, "I prefer dark mode")
    assert ollama.fact_chats == []
    await store_and_consolidate(account, "a", "Remember that I prefer dark mode")
    assert await get_current_fact_texts(account) == ["Prefers dark mode"]


async def test_the_model_calls_of_an_entry_are_bounded_and_reading_makes_none(account, ollama):
    for number in range(12):
        ollama.requests.clear()
        await facts.add_fact(account, f"I like band{number}")
    assert len(ollama.fact_chats) == 4
    assert len((await facts.get_profile(account))["likes"]) == 12
    assert len(await facts.list_facts(account)) == 12
    assert len(ollama.fact_chats) == 4


async def test_bad_entries_and_other_users_facts_are_refused(account, settings):
    own_fact, bob = (
        await facts.add_fact(account, "I live in Oslo"),
        await open_account("bob", settings),
    )
    with pytest.raises(NotFound):
        await facts.correct_fact(bob, own_fact.id, "I live in Rome")
    with pytest.raises(NotFound):
        await facts.undo_fact(bob, own_fact.id)
    for text in (" ", "word " * 200):
        with pytest.raises(InvalidInput):
            await facts.add_fact(account, text)
    assert await get_current_fact_texts(account) == ["I live in Oslo"]


def test_the_command_line_lists_adds_and_corrects(settings, ollama, cli):
    ollama.fact_model.facts["Bergen"] = "location | Bergen | Lives in Bergen"
    cli("facts", "--user", "bo", "add", "I live in Oslo")
    assert "Lives in Bergen" in cli("facts", "correct", 1, "Bergen", "--user", "bo").stdout
    cli("summarize", "--rebuild")

    assert "Oslo" not in cli("facts", "--user", "bo").stdout
    assert "ended" in cli("facts", "--history", "--user", "bo").stdout
    assert cli("profile", "--json", "--user", "bo").stdout == '{"location": "Bergen"}\n'
    assert "no current fact 1" in cli("facts", "correct", 1, "x", "-u", "bo", ok=False).stderr
