import json
from datetime import UTC, date, datetime

import pytest

from memorist import Memory
from memorist.core.errors import InvalidInput

pytestmark = pytest.mark.usefixtures("distractor_messages")


@pytest.fixture
def get_top_hit_text(memory):
    async def search_top_text(query, **filters):
        return (await memory.search(query, **filters))[0].text

    return search_top_text


async def test_a_hit_has_its_speaker_conversation_and_timestamp(memory, ollama):
    line = {"id": "m1", "name": "Ana", "content": "We fly to Lisbon.", "at": "2026-05-08T13:56Z"}
    await memory.add(line, conversation="trip")
    hits = await memory.search("Lisbon", limit=3)
    hit = hits[0]
    assert (hit.text, hit.role, hit.name) == ("We fly to Lisbon.", "user", "Ana")
    assert (hit.conversation, hit.source_id) == ("trip", "m1")
    assert hit.at == datetime(2026, 5, 8, 13, 56, tzinfo=UTC)
    assert hits[0].score > hits[1].score >= hits[2].score
    assert ollama.chats == []


async def test_with_the_embedder_down_keywords_answer_in_any_script(
    memory, ollama, get_top_hit_text
):
    expected_by_query = {
        "寿司": "昨日は友達と銀座で寿司を食べました。",
        "ラーメン": "駅前の新しいラーメン屋に行きたい。",
        "北京": "我下个月要去北京出差三天。",
        "猫": "我家的猫喜欢晒太阳。",
        "서울": "다음 주에 서울에서 만나요",
        "CAFE zurich": "Wir waren im Café in Zürich.",
        "москва": "МОСКВА была холодной.",
        "What did I buy?": "I bought two lamps.",
        "hiking": "She hikes on Sundays.",
        "my favorite resturant": "Nopa is the restaurant for birthdays.",
        "Where is my passport?": "put the pasport in the blue drawer",
    }
    ollama.embed_status = 500
    await memory.add({"content": text, "conversation": text} for text in expected_by_query.values())
    assert {
        query: await get_top_hit_text(query) for query in expected_by_query
    } == expected_by_query


async def test_a_fact_at_the_end_of_a_long_message_is_found_once_and_quoted(memory):
    long_text = "The committee went over the agenda once more. " * 220 + "The vault code is 4471."
    assert len(long_text) > 10_000
    await memory.add(long_text)
    texts = [hit.text for hit in await memory.search("What is the vault code?")]
    assert texts[0] == long_text
    assert texts.count(long_text) == 1
    assert "The vault code is 4471." in await memory.context("What is my vault code?")


async def test_a_messages_exact_text_finds_it_first(
    memory, add_conversation, ollama, get_top_hit_text
):
    texts = [
        "Where do I keep the spare key?",
        "I don't know where you keep the spare key.",
        "I keep the spare key under the pot, always remember the spare key.",
        "The spare key is under the pot. " * 40,
        "what about it",
        "👍",
        "What did I do last week?",
    ]
    await add_conversation(*texts)
    assert [await get_top_hit_text(text) for text in texts] == texts
    ollama.embed_status = 500
    assert await get_top_hit_text(texts[0]) == texts[0]


async def test_a_small_user_beside_a_large_one_gets_a_full_list(ollama):
    ollama.models["embed"]["dimensions"] = 32
    large, small = Memory("large"), Memory("small")
    await large.add({"content": "tomato seedlings", "id": n} for n in range(5000))
    await small.add({"content": f"note{n}", "conversation": f"c{n}"} for n in range(20))
    hits = await small.search("tomato seedlings", limit=20)
    assert {hit.text for hit in hits} == {f"note{n}" for n in range(20)}
    assert len(await large.search("tomato", limit=50)) == 50


@pytest.mark.parametrize("dimensions", [384, 96])
async def test_a_new_embedder_replaces_every_vector(
    memory, ollama, sql, get_top_hit_text, dimensions, monkeypatch
):
    monkeypatch.setattr("memorist.models.embeddings.VERSION_TTL", 0)
    # The scripted embedder knows a word by its first six letters, and keywords don't.
    await memory.add("I play the harpsichord.")
    assert await get_top_hit_text("harpsixyz") == "I play the harpsichord."
    [(old,)] = sql("SELECT DISTINCT embedder FROM passages")
    ollama.models["embed"] |= {"digest": "other weights", "dimensions": dimensions}
    assert await get_top_hit_text("harpsixyz") == "I play the harpsichord."
    [(new, width)] = sql("SELECT DISTINCT embedder, vector_dims(vector) FROM passages")
    assert (new != old, width) == (True, dimensions)


async def test_a_turn_in_the_middle_of_reindexing_compares_no_old_vector(memory, ollama, sql):
    await memory.add("I play the harpsichord.")
    await memory.add({"content": f"filler{n}", "id": n} for n in range(80))
    ollama.models["embed"] |= {"digest": "other weights", "dimensions": 96}
    assert "harpsichord" in await memory.context("Do I play the harpsichord?")
    assert len(sql("SELECT DISTINCT embedder FROM passages")) == 2


async def test_vectors_are_backfilled_after_an_embedder_outage(memory, ollama, get_top_hit_text):
    ollama.embed_status = 500
    assert (await memory.add("I play the harpsichord.")).embed_error
    ollama.embed_status = 200
    assert await get_top_hit_text("harpsixyz") == "I play the harpsichord."


async def test_filters_bound_the_hits_and_their_neighbours(memory, add_conversation):
    await add_conversation("My tea is green.", conversation="march", day="2026-03-31")
    await add_conversation("My tea is black.", conversation="april", day="2026-04-01")
    await add_conversation("My tea is white.", conversation="april", day="2026-04-02")
    await add_conversation(
        "My tea is mint.", conversation="gym", day="2026-05-01", agent="fitcoach"
    )
    await Memory("bob").add("My tea is red.", conversation="april")

    async def search_teas(**filters):
        hits = await memory.search("tea", 50, **filters)
        return {hit.text[10:-1] for hit in hits if "tea" in hit.text}

    assert await search_teas() == {"green", "black", "white", "mint"}
    assert await search_teas(agent="fitcoach") == {"mint"}
    assert await search_teas(agent="assistant") == {"green", "black", "white"}
    assert await search_teas(conversation="april") == {"black", "white"}
    assert await search_teas(since=date(2026, 3, 31), until=date(2026, 4, 1)) == {"green", "black"}
    assert await search_teas(since=datetime(2026, 4, 2, 10, 1, tzinfo=UTC)) == {"mint"}
    assert await memory.search("tea", conversation="none") == []
    assert await memory.search("tea", agent="none") == []
    assert await Memory("nobody").search("tea") == []


async def test_a_date_in_the_query_selects_the_period(add_conversation, get_top_hit_text):
    for day, dish in {"2026-02-10": "soup", "2026-05-12": "curry", "2026-06-10": "pasta"}.items():
        await add_conversation(f"I cooked {dish}.", conversation=day, day=day)
    assert await get_top_hit_text("What did I cook last week?") == "I cooked pasta."
    assert await get_top_hit_text("What did I say I cooked in May?") == "I cooked curry."
    assert await get_top_hit_text("What did I cook in February?") == "I cooked soup."


async def test_a_name_in_the_query_selects_the_speaker(add_conversation, get_top_hit_text):
    await add_conversation("Melanie> I play the cello, Ben.", "Ben> I play the drums, Melanie.")
    assert "cello" in await get_top_hit_text("What does Melanie play?")
    assert "drums" in await get_top_hit_text("What does Ben play?")


async def test_an_answer_that_spans_consecutive_messages_is_found(memory, add_conversation):
    chatter = [f"{name}> {word}" for word in ("lol", "ok", "yeah") for name in ("Ana", "Ben")]
    burst = ["Ben> where did you go on holiday", "Ana> omg", "Ana> sardinia with my cousins"]
    await add_conversation(*chatter, *burst, *chatter)
    hits = await memory.search("Where did Ana go on holiday?", limit=2)
    assert "sardinia with my cousins" in [hit.text for hit in hits]


async def test_an_entered_fact_is_a_hit(memory, cli):
    fact = await memory.add_fact("I am allergic to peanuts")
    hit = (await memory.search("allergic peanuts"))[0]
    assert (hit.fact_id, hit.id, hit.conversation) == (fact.id, None, None)
    assert "peanuts" in hit.text
    assert "peanuts" in cli("search", "allergic", "peanuts", "--user", "alice").stdout
    for filters in [{"conversation": "chore 0"}, {"until": date(2026, 2, 1)}]:
        assert not any(hit.fact_id for hit in await memory.search("allergic peanuts", **filters))


async def test_a_fact_is_a_key_to_its_message(memory, sql, get_top_hit_text):
    await memory.add("Never again without my inhaler.")
    await memory.add_fact("I have asthma")
    sql("UPDATE statements SET message_id = (SELECT max(id) FROM messages)")
    assert await get_top_hit_text("asthma") == "Never again without my inhaler."


async def test_search_syntax_is_only_text(memory, get_top_hit_text):
    await memory.add("The wifi is slow.")
    for query in [
        "wifi & !(slow | ':*",
        "wifi\\",
        "wifi\x00\ud83d",
        "wifi %s %(x)s",
        "wifi " * 9999,
    ]:
        assert await get_top_hit_text(query) == "The wifi is slow."


async def test_bad_arguments_are_refused(memory):
    backwards = {"since": date(2026, 2, 1), "until": date(2026, 1, 1)}
    for invalid_arguments in [
        {"query": " "},
        {"limit": 0},
        {"limit": 10**6},
        {"since": "May"},
        backwards,
    ]:
        with pytest.raises(InvalidInput):
            await memory.search(**{"query": "tea"} | invalid_arguments)


async def test_the_command_filters_and_says_when_the_embedder_is_down(
    add_conversation, ollama, cli
):
    await add_conversation("My tea is green.", conversation="march", day="2026-03-31")
    await add_conversation("My tea is \x1b[31mblack.", conversation="april", day="2026-04-01")
    found = cli("search", "my", "tea", "--user", "alice", "--until", "March 2026", "-n1", "--json")
    assert [hit["text"] for hit in json.loads(found.stdout)] == ["My tea is green."]
    ollama.embed_status = 500
    result = cli("search", "tea", "--user", "alice", "--conversation", "april")
    assert "2026-04-01" in result.stdout
    assert "\x1b[31m" not in result.stdout
    assert "keyword alone" in result.stderr
