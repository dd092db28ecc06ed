"""Recall decisions that depend on meaning, with MiniLM."""

import base64
import random

import pytest
from langchain_core.language_models import FakeListChatModel

from memorist import Agent, Chat, Memory
from memorist.core.settings import load_settings
from memorist.memory.recall.pipeline import RecallRequest, recall_memories
from memorist.memory.recall.search import search_messages
from memorist.nodes.prompt import NO_MEMORY_NOTE, WINDOW_NOTE

pytestmark = [pytest.mark.real_models, pytest.mark.usefixtures("distractor_messages")]

RECIPE = (
    "Tahini sauce for falafel. Whisk 120 g of tahini with the juice of a lemon until it thickens, "
    "then add cold water, a spoonful at a time, until it is smooth and pale. Stir in a crushed "
    "clove of garlic, half a teaspoon of cumin and a pinch of salt. Leave it to rest for ten "
    "minutes, taste it again, and finish with chopped parsley and a little olive oil. It keeps for "
    "five days in a jar in the fridge, and it also goes well with roast vegetables."
)


@pytest.fixture
def settings(database, real_ollama, monkeypatch):
    real_ollama.use(monkeypatch)
    return load_settings()


async def test_a_date_alone_recalls_that_day_in_any_language(memory, add_conversation):
    await add_conversation("The car failed its test.", day="2026-05-03")
    for query in [
        "What happened on 3 May 2026?",
        "Que s'est-il passé le 3 mai ?",
        "Was ist am 3. Mai passiert?",
        "5月3日に何がありましたか？",
    ]:
        block = await memory.context(query)
        assert "failed its test" in block and "boiler" not in block, query


async def test_a_preference_applies_unasked_and_beside_pasted_text(memory, add_conversation):
    await add_conversation("I am allergic to sesame.")
    for query in [
        "Any ideas for dinner?",
        f"{RECIPE}\n\nAdapt this for my allergy.",
        f"Can I make this for myself?\n{RECIPE * 5}",
    ]:
        assert "sesame" in await memory.context(query), query
    assert await memory.context("Who discovered Neptune?") == ""


async def test_a_secret_is_quoted_only_when_it_is_asked_for(memory, add_conversation):
    await add_conversation("My wifi password is tulip-88.", "Got it: tulip-88.", conversation="a")
    await add_conversation("My bank password is Plum-Otter-88.", conversation="b")
    await add_conversation("My streaming password is correcthorse.", conversation="c")
    secrets = ["tulip-88", "Plum-Otter-88", "correcthorse"]
    for query, expected in {
        "Where do I live?": [],
        "Which bank should I pick?": [],
        "What is my bank?": [],
        "Why is my wifi slow?": [],
        "Recommend a streaming service.": [],
        "How do I choose a good password?": [],
        "What is my email password?": [],
        "My new wifi password is fern-31.": [],
        "What is my wifi password?": ["tulip-88"],
        "Remind me of the password for online banking.": ["Plum-Otter-88"],
    }.items():
        block = await memory.context(query)
        assert [secret for secret in secrets if secret in block] == expected, query


async def test_a_secret_is_cut_from_a_message_that_is_needed(memory):
    await memory.add("We moved to a flat in Leeds, near the canal. The gate code is 6190.")
    block = await memory.context("Where did we move to?")
    assert "Leeds" in block and "6190" not in block


async def test_a_first_turn_does_not_quote_an_unrelated_previous_conversation(
    memory, add_conversation, sql
):
    await add_conversation("My wifi password is tulip-88.", conversation="secret")
    await add_conversation("The quince tree needs pruning.", conversation="secret")
    sql("UPDATE conversations SET imported = false")
    [(other_id,)] = sql("SELECT id FROM conversations WHERE session_id = 'chore 0'")

    async def recall_texts(query):
        request = RecallRequest(query, 800, conversation_id=other_id, window_start=1)
        result = await recall_memories(await memory.get_account(), request)
        return [quote.text for quote in result.quotes]

    assert await recall_texts("Where do I live?") == []
    texts = await recall_texts("Where did we leave off?")
    assert "The quince tree needs pruning." in texts and "tulip-88" not in str(texts)


@pytest.mark.parametrize(
    "header",
    ["[Telegram Mara id:77120 Mon 2026-06-01 10:00 UTC] ", "Signal message from Mara Quist: "],
)
async def test_text_that_most_messages_share_is_no_evidence(settings, header):
    memory = Memory("mara")
    for text in ["The gate code is 6190.", "The kitchen faces north.", "I play the oboe."]:
        await memory.add(header + text, conversation=text)
    assert await memory.context(header + "hello") == ""
    block = await memory.context(header + "Which instrument do I play?")
    assert "oboe" in block and "6190" not in block


async def test_encoded_data_is_not_quoted(memory):
    data = base64.b64encode(random.Random(0).randbytes(34_000)).decode()
    await memory.add(f"data:image/png;base64,{data} The kitchen faces north.")
    block = await memory.context("Which way does the kitchen face?")
    assert '"… The kitchen faces north."' in block and len(block) < 200


async def test_only_a_question_about_the_user_gets_the_warning_not_to_guess(memory):
    account = await memory.get_account()
    for query, expected in {
        "What is my brother called?": True,
        "Wie heißt mein Bruder?": True,
        "What is the longest river in Africa?": False,
        "Suggest a name for a goldfish.": False,
        "Thanks, bye!": False,
    }.items():
        result = await recall_memories(account, RecallRequest(query, 800))
        assert result.asks_about_user == expected, query


async def test_a_turn_tells_the_model_when_nothing_was_found(settings):
    prompts = []

    class RecordingModel(FakeListChatModel):
        def _astream(self, messages, *args, **kwargs):
            prompts.append(messages[-1].text)
            return super()._astream(messages, *args, **kwargs)

    agent = Agent(RecordingModel(responses=["OK."]))
    for query in ["What is my brother called?", "What is the longest river in Africa?"]:
        await Chat(query, "alice", agent, incognito=True).invoke(query)
    assert [NO_MEMORY_NOTE in prompt for prompt in prompts] == [True, False]

    chat = Chat("family", "alice", agent, incognito=True)
    for message in ["My brother is called Ivo.", "What is my brother called?"]:
        await chat.invoke(message)
    assert WINDOW_NOTE in prompts[-1]
    assert NO_MEMORY_NOTE not in prompts[-1]


async def test_the_number_of_quotes_follows_the_question(memory, add_conversation):
    await add_conversation("My locker is number 12.", conversation="locker")
    countries = ["Peru", "Norway", "Japan", "Kenya", "Greece"]
    for country in countries:
        await add_conversation(f"I visited {country} on holiday.", conversation=country)
    assert (await memory.context("Which is my locker?")).count("\n- ") == 1
    block = await memory.context("Which countries have I visited?")
    assert all(country in block for country in countries)


async def test_a_request_for_a_summary_gets_several(memory, add_conversation, sql):
    topics = {"tiles": "chose kitchen tiles", "oven": "compared ovens for the kitchen"}
    for name, summary in topics.items():
        await add_conversation("Let me think.", conversation=name)
        sql(
            "UPDATE conversations SET summary = %s WHERE session_id = %s",
            [f"The user {summary}.", name],
        )
    block = await memory.context("Summarize what we discussed about the kitchen.")
    assert all(summary in block for summary in topics.values())


async def test_meaning_finds_what_shares_no_word(memory, add_conversation):
    await add_conversation("Hi! I'm Noor.", conversation="name")
    await add_conversation("My brother Callum moved to Leeds.", conversation="brother")
    await add_conversation("Gestern ist unser Hund Bello weggelaufen.", conversation="dog")
    assert "Noor" in await memory.context("What is my name?")
    assert "Leeds" in await memory.context("Which city does Callum live in?")
    assert "Bello" in await memory.context("Wo ist mein Hund?")


async def test_the_user_outranks_the_assistants_echo_unless_the_reply_is_requested(
    memory, add_conversation
):
    await add_conversation(
        "My laptop overheats.", "If your laptop overheats, clean the laptop fan."
    )
    assert (await memory.search("What is wrong with my laptop?"))[0].text == "My laptop overheats."
    assert "fan" in (await memory.search("What did you suggest for my laptop?"))[0].text


async def test_a_nonsense_query_has_no_related_hits(memory):
    account = await memory.get_account()
    assert await search_messages(account, "zxqv wkkjh", drop_unrelated=True) == []
    assert await search_messages(account, "heating repair", drop_unrelated=True)


async def test_a_follow_up_inherits_its_subject_from_the_previous_turn(memory, add_conversation):
    await add_conversation("My sister Ingrid is a pilot.")
    previous_exchange = ("What is my sister's job?", "She is a pilot.")
    for query, expected in {"and her name?": True, "What is the boiling point?": False}.items():
        request = RecallRequest(query, 800, previous_exchange=previous_exchange)
        result = await recall_memories(await memory.get_account(), request)
        assert ("Ingrid" in str(result.quotes)) == expected


async def test_small_talk_and_general_knowledge_recall_nothing(memory, add_conversation):
    await add_conversation("Thanks! I loved my week in France.", "You're welcome.")
    assert await memory.context("Thanks!") == ""
    assert await memory.context("What is the capital city of France?") == ""
    assert await memory.context("What is my blood type?") == ""
    assert "France" in await memory.context("Did I like France?")


async def test_a_statement_recalls_only_a_few_strong_matches(memory, add_conversation):
    await add_conversation("The quince tree is flowering.", conversation="may", day="2026-05-12")
    for n in range(6):
        await add_conversation(
            f"My knee hurts, day {n}.", "Rest your knee.", conversation=f"knee {n}"
        )
    assert await memory.context("We adopted a dog last month.") == ""
    assert (await memory.context("My knee still hurts.")).count("knee") == 3


async def test_a_requested_reply_is_found_through_its_request(memory, add_conversation):
    await add_conversation("My violin exam is making me nervous.", "Breathe slowly, then begin.")
    assert "Breathe slowly" in await memory.context("What did you say about the violin exam?")
