from typing import Literal

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from memorist.core.options import Options
from memorist.core.tokens import count_tokens
from memorist.memory import facts
from memorist.memory.facts.profile_schema import coerce_to_schema, simplify_schema
from tests.support.consolidation import (
    make_timestamp,
    store_and_consolidate,
)


class Home(BaseModel):
    city: str
    rooms: int | None = None


class Person(BaseModel):
    name: str
    preferences: dict
    level: Literal["beginner", "expert"]
    home: Home | None = None
    friend: "Person | None" = None


SCHEMA = {"user_profile_schema": Person}


async def test_likes_alone_leave_the_other_fields(account):
    await store_and_consolidate(account, "a", "My name is Alice")
    await store_and_consolidate(account, "b", "I love jazz")
    assert await facts.get_profile(account) == {"name": "Alice", "likes": ["jazz"]}


async def test_a_schema_with_required_fields_is_populated_by_deep_merges(account, ollama):
    ollama.fact_model.fields = {
        "Prefers dark mode": {"preferences": {"theme": "dark"}},
        "Prefers tea": {"name": None, "preferences": {"drink": "tea"}},
        "Lives in Oslo": {"name": "Bob", "home": {"city": "Oslo"}, "odd": "Oslo"},
    }
    await store_and_consolidate(account, "a", "My name is Alice", "I prefer dark mode", **SCHEMA)
    await store_and_consolidate(account, "b", "I prefer tea", "I live in Oslo", **SCHEMA)

    assert await facts.get_profile(account, Options(**SCHEMA)) == {
        "name": "Alice",
        "preferences": {"theme": "dark", "drink": "tea"},
        "home": {"city": "Oslo"},
    }
    home = (await facts.list_facts(account))[-1]
    await facts.correct_fact(account, home.id, "I live in Bergen")
    assert (await facts.get_profile(account, Options(**SCHEMA)))["home"] == {"city": "Bergen"}


async def test_replace_swaps_the_profile_and_keeps_the_facts(account):
    await store_and_consolidate(account, "a", "My name is Alice", user_memory_mode="replace")
    await store_and_consolidate(account, "b", "I love jazz", user_memory_mode="replace")
    await store_and_consolidate(account, "c", "ok thanks", user_memory_mode="replace")

    assert await facts.get_profile(account) == {"likes": ["jazz"]}
    assert len(await facts.list_facts(account)) == 2


async def test_dynamic_traits_override_the_schema_reuse_names_and_are_limited(account, ollama):
    options = {"dynamic_user_profile": True, **SCHEMA}
    ollama.fact_model.fields["Likes jazz"] = {"trait": "Music taste"}
    await store_and_consolidate(account, "a", "I love jazz", **options)
    interests = ["figs", "maps", "owls", "kites", "boats", "clocks"]
    ollama.fact_model.fields = {f"Likes {name}": {"trait": name} for name in interests}
    ollama.fact_model.fields["Likes techno"] = {"trait": "tastes_in_music"}
    await store_and_consolidate(
        account, "b", *(f"I love {interest}" for interest in ["techno", *interests]), **options
    )

    traits = await facts.get_profile(account, Options(**options))
    assert "music_taste" in str(ollama.fact_chats)
    assert (traits["music_taste"], len(traits)) == ("techno", 5)


async def test_the_profile_links_to_source_messages_and_reflects_a_deletion(account):
    [message] = await store_and_consolidate(account, "a", "I live in Oslo", at=make_timestamp(1))
    [home] = await facts.list_facts(account)
    assert await facts.get_profile_sources(account) == {"location": [home.id]}
    assert home.message_id == message.id

    async with account.db.transaction() as conn:
        await facts.delete_facts(conn, "alice", [home.id])
    assert await facts.render_profile(account, Options(), 100) == ""


async def test_the_prompt_gets_a_bounded_profile_with_the_newest_values(account):
    for number in range(30):
        await facts.add_fact(account, f"I like puzzle number {number}")
    await facts.add_fact(account, "My name is Alice")

    text = await facts.render_profile(account, Options(), 60)
    assert count_tokens(text) <= 60
    assert "Alice" in text
    assert "number 29" in text
    assert await facts.render_profile(account, Options(user_analysis_memory=False), 60) == ""


KEYS = st.sampled_from(["name", "preferences", "level", "home", "city", "rooms", "friend", "x"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.dictionaries(KEYS, JSON))
def test_any_coerced_value_conforms_to_the_schema(proposed):
    coerced = coerce_to_schema(proposed, simplify_schema(Person.model_json_schema())) or {}
    assert set(coerced) <= set(Person.model_fields)
    assert isinstance(coerced.get("name", ""), str)
    assert isinstance(coerced.get("home", {}).get("rooms", 0), int)
    assert None not in coerced.values()
