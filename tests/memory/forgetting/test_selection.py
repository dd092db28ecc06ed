"""What goes and what stays, through `Memory.add` and `Memory.forget`, without upkeep."""

import json
import random
from pathlib import Path

import pytest

from memorist import Memory
from memorist.core.errors import InvalidInput
from memorist.memory.forgetting.plan import Reason

SHARED_CASES = Path(__file__).parents[4] / "shared" / "cases" / "forgetting.jsonl"


@pytest.fixture
def memory(settings):
    return Memory("alice")


@pytest.fixture
def get_texts(sql):
    query = "SELECT content FROM messages WHERE NOT forgotten ORDER BY id"
    return lambda: [text for (text,) in sql(query)]


async def add_texts(memory, *texts, **options):
    await memory.add([{"content": text} for text in texts], **options)


@pytest.mark.parametrize(
    ("phrase", "removed", "kept"),
    [
        ("F#", ["I learned F# last year."], ["I got an F in maths.", "The song is in F minor."]),
        ("vitamin D", ["I lack vitamin D."], ["I take vitamin B.", "D is for dog, said Vi."]),
        ("Олег", ["Олег мой брат.", "Мы с Олегом ездили на дачу."], ["Ольга моя тётя."]),
        ("gym code", ["My gym code is 2004.", "2004 didn't work"], ["It costs 20045 yen."]),
        ("gym code", ["My gym code is 582.", "582 didn't work"], ["It weighs 1.582 kg."]),
        ("gym code", ["My gym code is 18 42 07", "184207 didn't work"], ["I am 42."]),
        ("address", ["My address is 7 Quarry Lane.", "Send it to 7 quarry lane"], ["I am 7."]),
        ("eye test", ["My eye test is 2027-02-11."], ["The rent is due on 2027-02-11."]),
        (
            "diary",
            ["My diary covers covid-19, python3 and a 1080p video."],
            ["The covid-19 rules ended.", "Install python3 first.", "The screen is 1080p."],
        ),
        ("07700900461", ["Bea is on 07700 900 461."], ["Bea likes plums."]),
    ],
)
async def test_only_certain_matches_go_with_the_model_down(
    memory, ollama, get_texts, phrase, removed, kept
):
    await add_texts(memory, *removed, *kept)
    ollama.stop()
    plan = await memory.forget(phrase)
    ollama.start()
    assert get_texts() == kept
    assert "unchecked" in plan.notes[0]


@pytest.mark.skipif(not SHARED_CASES.exists(), reason="needs the shared cases")
async def test_the_shared_cases_hold(settings, sql):
    for index, line in enumerate(SHARED_CASES.read_text(encoding="utf-8").splitlines()):
        case, memory = json.loads(line), Memory(f"user{index}")
        for text in case["said"]:
            await memory.add(text)
        await memory.forget(case["forget"])
        stored = str(sql("SELECT content FROM messages WHERE user_id = %s", [memory.user_id]))
        assert [text for text in case["gone"] + case["kept"] if text in stored] == case["kept"]


async def test_unrelated_messages_survive_whatever_they_share(settings, sql):
    rng = random.Random(0)
    subjects = ["garden", "invoice", "bicycle", "lecture", "ferry", "printer", "recipe", "choir"]
    tokens = ["2027-03-09", "python3", "port 8080", "covid-19", "4K", "12:45", "v2.1", "route 66"]
    forms = ["The {} needs {}.", "About the {}: ask after {}.", "I noted the {} under {} today."]
    for index in range(8):
        memory, secret = Memory(f"user{index}"), f"{rng.randrange(10**5, 10**6)}"
        target, *others = rng.sample(subjects, 6)
        related = [rng.choice(forms).format(target, token) for token in rng.sample(tokens, 3)]
        related += [f"My {target} key is {secret}.", f"I tried {secret} again."]
        unrelated = [rng.choice(forms).format(rng.choice(others), token) for token in tokens * 2]
        texts = rng.sample(related + unrelated, len(related + unrelated))
        await add_texts(memory, *texts)
        await memory.forget(target)
        query = "SELECT content FROM messages WHERE user_id = %s AND NOT forgotten ORDER BY id"
        remaining = [text for (text,) in sql(query, [memory.user_id])]
        assert remaining == [text for text in texts if text in unrelated]


async def test_the_preview_gives_reasons_and_each_item_can_be_kept_or_included(memory, get_texts):
    texts = [
        "My gym code is 5821.",
        "5821 failed",
        "Gym codes: ask on 2027-02-11",
        "Due 2027-02-11",
    ]
    await add_texts(memory, *texts)
    plan = await memory.forget("gym code", dry_run=True)
    assert [(item.match, item.reason) for item in plan.items + plan.doubtful] == [
        ("gym code", Reason.PHRASE),
        ("5821", Reason.VALUE),
        ("Gym codes", Reason.PHRASE),
        ("2027-02-11", Reason.POSSIBLE_VALUE),
    ]
    with pytest.raises(InvalidInput, match="not a key"):
        await memory.forget("gym code", keep="message:1")
    await memory.forget("gym code", keep=[plan.items[2]], include=[plan.doubtful[0].key])
    assert get_texts() == [texts[2]]


@pytest.mark.parametrize(
    ("probability", "reason"), [(0.97, Reason.JUDGED_VALUE), (0.7, Reason.POSSIBLE_VALUE)]
)
async def test_a_verdict_labels_a_doubtful_value_but_never_a_date_and_deletes_nothing(
    memory, ollama, get_texts, probability, reason
):
    texts = ["My password is marmalade, since 2027-02-11", "marmalade failed", "Due 2027-02-11"]
    await add_texts(memory, *texts)
    ollama.respond = lambda request: probability
    plan = await memory.forget("password")
    assert [item.text for item in plan.doubtful] == get_texts() == texts[1:]
    assert [item.reason for item in plan.doubtful] == [reason, Reason.POSSIBLE_VALUE]


async def test_a_match_by_meaning_is_offered_and_stays_unless_included(memory, ollama, get_texts):
    texts = ["My knee gives me problems.", "The printer has problems."]
    await add_texts(memory, *texts)
    ollama.respond = lambda request: 0.99 if "knee" in str(request["messages"]) else 0.01
    plan = await memory.forget("my health problems")
    assert [(item.text, item.reason) for item in plan.doubtful] == [(texts[0], Reason.MEANING)]
    assert (bool(plan), plan.notes, get_texts()) == (False, [], texts)
    await memory.forget("my health problems", include=plan.doubtful)
    assert get_texts() == texts[1:]


async def test_a_facts_value_goes_from_other_messages(memory, get_texts):
    await add_texts(memory, "5821 failed", "I like tea")
    fact = await memory.add_fact("My gym code is 5821")
    await memory.forget(fact=fact.id)
    assert get_texts() == ["I like tea"]


async def test_the_command_lets_the_user_mark_items(memory, cli, get_texts):
    texts = ["My gym code is 5821, from 2027-02-11.", "5821 failed", "Due 2027-02-11"]
    await add_texts(memory, *texts)
    assert "message:3" in cli("forget", "gym code", "--user", "alice", "--dry-run").stdout
    output = cli("forget", "gym code", "--user", "alice", stdin="2 3\ny\n").stdout
    assert "2 [x]" in output and "3 [ ]" in output and "[repeats its value: 5821]" in output
    assert get_texts() == ["5821 failed"]


async def test_a_kept_fact_outlives_its_message(memory, dump):
    await memory.add("I live in Tartu. My gym code is zq5821.")
    await memory.summarize()
    plan = await memory.forget("gym code", dry_run=True)
    kept = [item for item in plan.items if item.label == "fact" and "Tartu" in item.text]
    await memory.forget("gym code", keep=kept)
    assert ["Tartu" in fact.text for fact in await memory.facts()] == [True]
    assert "zq5821" not in dump()
