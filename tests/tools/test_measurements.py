from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memorist import Agent, Chat
from memorist.memory.records import WEIGHT, Tracker, measurements
from memorist.memory.records.numerals import contains_number
from memorist.nodes.generation import NO_WRITE_REPLY
from memorist.store.measurements import Measurement
from tests.support.tool_calls import build_call_response, build_verdict, is_verification

TODAY = date(2026, 3, 18)
SLEEP = Tracker("sleep", "hours", (1, 20), {"h": 1, "min": 1 / 60}, ("slept",), {"hours": "min"})


class Coach:
    """A chat whose model makes the given call, and verifies it with `verdict`."""

    def __init__(self, ollama, model):
        now = datetime(2026, 3, 18, 2, tzinfo=UTC)
        self.ollama, self.verdict, self.owner = ollama, 1.0, "I"
        self.chat = Chat("s1", "alice", Agent(model, tools=[WEIGHT, SLEEP]), clock=lambda: now)

    async def send(self, message, tool="record_weight", reply="Good.", **arguments):
        calls = [tool] if tool else []

        def respond(request):
            if is_verification(request):
                return build_verdict(request, self.verdict, self.owner)
            return build_call_response(request, calls.pop(), **arguments) if calls else reply

        self.ollama.respond = respond
        streamed = "".join([chunk async for chunk in self.chat.stream(message)])
        assert streamed == self.chat.last_reply.text
        return streamed

    async def get_rows(self, tracker=WEIGHT):
        history = await measurements.history(await self.chat.memory.get_account(), tracker)
        return {(row.day - TODAY).days: round(row.value, 2) for row in history.measurements}

    async def add_declining_weights(self, day_count):
        rows = [
            Measurement("weight", TODAY - timedelta(n), 75 + n / 10, "kg") for n in range(day_count)
        ]
        await measurements.record_measurements(await self.chat.memory.get_account(), WEIGHT, rows)


@pytest.fixture
def coach(database, ollama, request):
    return Coach(ollama, getattr(request, "param", "chat"))


@pytest.mark.parametrize("coach", ["chat", "plain"], indirect=True)
async def test_the_reply_starts_with_the_tools_own_result(coach):
    reply = await coach.send("Ayer pesé 75 kg", value=75, unit="kg", date="yesterday")
    assert reply == "Recorded 75 kg for 2026-03-17.\n\nGood."
    reply = await coach.send("Perdón, 76", value=76, unit="kg", date="yesterday")
    assert reply.startswith("Recorded 76 kg for 2026-03-17, replacing 75 kg.")
    assert await coach.get_rows() == {-1: 76}


@pytest.mark.parametrize(
    ("message", "arguments", "expected_rows"),
    [
        ("75.5kg today", {"value": 75.5, "date": "2023-10-01"}, {0: 75.5}),
        ("167 lb", {"value": 167, "unit": "kg"}, {0: 75.75}),
        ("167 lb", {"value": 75.7, "unit": "kg"}, {0: 75.75}),
        ("11 st 4 on Monday", {"value": 11.4, "unit": "st", "date": "Monday"}, {-2: 71.67}),
        ("I weighed 80 kg on 2 March", {"value": 80, "date": "other"}, {-16: 80}),
        (
            "Esta mañana, 70 kg",
            {"value": 70, "english_translation": "This morning, 70 kg"},
            {0: 70},
        ),
        (
            "Esta mañana, 150 libras",
            {"value": 150, "unit": "lb", "date": "today", "english_translation": "It is 2 March"},
            {0: 68.04},
        ),
        ("75 kilos y medio", {"value": 75.5, "unit": "kg"}, {0: 75.5}),
        (
            "体重は七十五キロ",
            {"value": 75, "unit": "kg", "english_translation": "I weigh 75 kg"},
            {0: 75},
        ),
        (
            "eleven stone four",
            {"value": 11, "unit": "st", "english_translation": "11 stone 4"},
            {0: 71.67},
        ),
        ("75 kg, down from 80 kg last month", {"value": 75, "date": "today"}, {0: 75}),
    ],
)
async def test_code_converts_the_unit_and_computes_the_day(
    coach, message, arguments, expected_rows
):
    await coach.send(message, **arguments)
    assert await coach.get_rows() == expected_rows


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("Hi, my name is Tom", {"value": 85, "unit": "kg", "english_translation": "I weigh 85 kg"}),
        ("I weigh 75.5 kg", {"value": 75, "unit": "kg"}),
        ("I weigh a lot", {"value": "NaN"}),
    ],
)
async def test_a_refused_call_cannot_be_reported_as_a_write(coach, message, arguments):
    assert await coach.send(message, reply="Recorded it!", **arguments) == "Nothing was recorded."
    assert await coach.send(message, **arguments) == "Nothing was recorded.\n\nGood."
    assert await coach.get_rows() == {}


@pytest.mark.parametrize(
    ("message", "arguments", "expected_question"),
    [
        ("I weigh 755 kg", {"value": 755}, "not a plausible weight"),
        ("75 kg tomorrow", {"value": 75, "date": "other"}, "which day"),
        ("I was 80 kg last month", {"value": 80, "date": "today"}, "which day"),
        ("Früher 80 kg", {"value": 80, "date": "other"}, "which day"),
        (
            "I weigh 167",
            {"value": 167, "unit": "kg", "english_translation": "I weigh 167"},
            "kg or lb",
        ),
    ],
)
async def test_doubt_is_a_question_and_writes_nothing(coach, message, arguments, expected_question):
    reply = await coach.send(message, **arguments)
    assert expected_question in reply and reply.endswith("?")
    assert await coach.get_rows() == {}


@pytest.mark.parametrize(
    ("verdict", "expected_reply"),
    [
        ("dog | body weight | real", "Nothing was recorded.\n\nGood."),
        ("user | body weight | goal", "Nothing was recorded.\n\nGood."),
        ("user | body weight | change", "Nothing was recorded.\n\nGood."),
        ("user | weight | real", "31 kg was not recorded yet. Is it your weight for 2026-03-18?"),
        ("user | body weight | long ago", "31 kg was not recorded. On which day was it measured?"),
    ],
)
async def test_a_second_judgement_overrules_the_call(coach, verdict, expected_reply):
    coach.verdict = verdict
    assert await coach.send("Mon chien fait 31 kg", value=31, unit="kg") == expected_reply
    assert await coach.get_rows() == {}


@pytest.mark.parametrize(
    ("message", "expected_rows"),
    [
        ("Ich wiege heute vierundsiebzig Kilo", {0: 74}),
        ("Aujourd'hui je pèse quatre-vingt-onze kilos", {0: 91}),
        ("Ich wiege heute vierundsiebzig Komma drei Kilo", {}),
        ("Ich wiege heute leider wieder ein Kilo mehr", {}),
    ],
)
async def test_a_misread_number_word_is_read_by_code(coach, message, expected_rows):
    arguments = {"value": 47, "unit": "kg", "english_translation": "I weigh 47 kg today"}
    await coach.send(message, date="today", **arguments)
    assert await coach.get_rows() == expected_rows


@pytest.mark.parametrize("coach", ["plain"], indirect=True)
@pytest.mark.parametrize(
    ("message", "expected_rows"),
    [
        ("74 kg today, and yesterday I was 74.6 kg", {0: 74, -1: 74.6}),
        ("Monday 75 kg, Tuesday 74,5 kg, today 74 kg", {0: 74, -1: 74.5, -2: 75}),
        ("74 kg today, and yesterday I was 746 kg", {0: 74}),
        ("74 kg today, down from 80 kg in January", {0: 74}),
    ],
)
async def test_one_constrained_call_records_a_value_for_each_day(coach, message, expected_rows):
    reply = await coach.send(message, value=74, unit="kg", date="today")
    assert await coach.get_rows() == expected_rows
    assert reply.count("Recorded ") == len(expected_rows)
    assert ("Nothing was recorded for 2026-03-17." in reply) == ("746" in message)


@pytest.mark.parametrize("coach", ["plain"], indirect=True)
async def test_a_translated_value_must_be_a_whole_number_of_the_message(coach):
    translation = "73 kg today, 74 kg yesterday"
    await coach.send(
        "Heute 73 kg, gestern 174 kg", value=73, unit="kg", english_translation=translation
    )
    assert await coach.get_rows() == {0: 73}


async def test_a_relatives_weight_is_refused_although_it_is_described_as_the_users(coach):
    coach.owner = "my"
    reply = await coach.send("My uncle is 90 kg", value=90, unit="kg")
    assert reply.startswith("Nothing was recorded.")
    assert await coach.get_rows() == {}


async def test_an_unusual_value_far_from_the_last_is_a_question(coach, ollama):
    await coach.send("75 kg today", value=75, unit="kg")
    reply = await coach.send("Now 32 kg", value=32, unit="kg")
    assert reply.endswith("Is it your weight for 2026-03-18?")
    assert "75 kg" not in ollama.chats[-1]["messages"][-1]["content"]
    assert await coach.get_rows() == {0: 75}


async def test_another_measure_without_the_unit_raises_no_question(coach):
    coach.verdict = "user | distance | real"
    reply = await coach.send("I ran 5 km", value=5, unit="kg")
    assert reply == "Nothing was recorded.\n\nGood."


async def test_the_answer_to_a_question_completes_the_measurement(coach):
    coach.verdict = 0.2
    reply = await coach.send("Hit 79 kg yesterday", value=79, unit="kg", date="yesterday")
    assert reply == "79 kg was not recorded yet. Is it your weight for 2026-03-17?"
    assert await coach.get_rows() == {}
    coach.verdict = 0.9
    await coach.send("Ja", value=79, unit="kg", date="yesterday", english_translation="Yes")
    await coach.send("I weigh 120", value=120, unit="kg", english_translation="I weigh 120")
    assert await coach.get_rows() == {-1: 79}
    await coach.send("Pfund", value=120, unit="lb", english_translation="Pounds")
    assert await coach.get_rows() == {-1: 79, 0: 54.43}


async def test_an_earlier_number_is_not_recorded_again_but_can_be_moved(coach):
    await coach.send("167 lb on Monday", value=167, unit="lb", date="Monday")
    await coach.send("Thanks", value=167, unit="lb", date="today")
    coach.verdict = 0.1
    await coach.send("What shall I eat today?", value=167, unit="lb", date="today")
    assert await coach.get_rows() == {-2: 75.75}
    coach.verdict = 0.9
    reply = await coach.send("Sorry, that was yesterday", value=167, unit="lb", date="yesterday")
    assert "Removed it from 2026-03-16" in reply
    assert await coach.get_rows() == {-1: 75.75}


@pytest.mark.parametrize("coach", ["chat", "plain"], indirect=True)
async def test_a_copied_confirmation_is_never_the_reply(coach, ollama):
    await coach.send("75.5 kg today", value=75.5, unit="kg")
    ollama.script("Recorded 69 kg for today.")
    assert await coach.send("I did a 69 kg deadlift", tool=None) == "Good."
    assert "Recorded" not in ollama.prompt()
    assert await coach.send("And 70", tool=None, reply="Recorded 70 kg.") == NO_WRITE_REPLY


async def test_today_is_the_users_own(monkeypatch, database, ollama):
    monkeypatch.setenv("MEMORIST_TIMEZONE", "America/Denver")
    coach = Coach(ollama, "chat")
    await coach.send("75.5 kg today", value=75.5, date="today")
    assert await coach.get_rows() == {-1: 75.5}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({}, "down 0.7 kg a week. Count: 1001. Mean: 125 kg"),
        ({"from_date": "last week", "to_date": "last week"}, "Count: 7."),
        ({"from_date": "2026-03-09", "to_date": None}, "Count: 10."),
        ({"last_n": "4"}, "Count: 4."),
    ],
)
async def test_history_has_the_figures_of_the_range_and_is_bounded(coach, arguments, expected_text):
    await coach.add_declining_weights(1001)
    await coach.send("How am I doing?", "get_weight_history", **arguments)
    [use] = coach.chat.last_reply.details["tool_calls"]
    assert expected_text in use["result"] and len(use["result"]) < 700


async def test_deleting_needs_a_clear_request_for_one_day(coach):
    await coach.add_declining_weights(3)
    assert "Which day" in await coach.send("Delete them all", "delete_weight", date="other")
    coach.verdict = 0.1
    assert "Shall I delete" in await coach.send("Hello", "delete_weight")
    assert len(await coach.get_rows()) == 3
    coach.verdict = 0.9
    await coach.send("Borra el de ayer", "delete_weight", date="yesterday")
    assert await coach.get_rows() == {-2: 75.2, 0: 75}


async def test_deleting_the_latest_entry_twice_in_a_turn_deletes_one(coach, ollama):
    await coach.add_declining_weights(2)
    call = build_call_response({}, "delete_weight", date="latest")
    ollama.script(call, 1.0, call)
    reply = await coach.send("Delete my last entry", tool=None)
    assert reply == "Deleted your weight of 2026-03-18.\n\nGood."
    assert await coach.get_rows() == {-1: 75.1}


async def test_forgetting_the_message_removes_its_measurement(coach):
    await coach.send("76 kg today", value=76)
    await coach.chat.memory.forget(conversation="s1")
    assert await coach.get_rows() == {}


async def test_another_tracker_works_the_same_way(coach, ollama):
    await coach.send("I slept 7h 30min, and weigh 80 kg", "record_sleep", value=7.5, unit="hours")
    await coach.send("Ayer dormí seis horas", "record_sleep", value=6, date="yesterday")
    assert await coach.get_rows(SLEEP) == {-1: 6, 0: 7.5}
    assert await coach.get_rows() == {}
    functions = {tool["function"]["name"]: tool["function"] for tool in ollama.chats[0]["tools"]}
    parameters = functions["record_sleep"]["parameters"]["properties"]
    assert list(parameters) == ["english_translation", "value", "unit", "date"]
    assert parameters["unit"]["enum"] == ["hours", "min"]
    assert "slept" in functions["record_sleep"]["description"]


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("I'm Seventy five", 75, True),
        ("quatre-vingt-deux kilos", 82, True),
        ("восемьдесят два", 82, True),
        ("dieciseis", 16, True),
        ("eighty-one point two", 81.2, True),
        ("وزني ٧٥٫٥", 75.5, True),
        ("今朝は５８キロ", 58, True),
        ("8,500 steps", 8500, True),
        ("175 cm", 75, False),
        ("75.5", 75, False),
        ("Please stop", 100, False),
    ],
)
def test_a_number_is_found_in_any_script_or_language(text, value, expected):
    assert contains_number(text, value) == expected


@settings(max_examples=25)
@given(st.integers(200, 4500), st.sampled_from(".,"), st.sampled_from("0٠०０"))
def test_digits_of_any_script_state_their_value_and_no_other(tenths, separator, zero):
    digits = str.maketrans("0123456789", "".join(chr(ord(zero) + n) for n in range(10)))
    text = f"{tenths // 10}{separator}{tenths % 10}".translate(digits)
    assert contains_number(text, tenths / 10)
    assert not contains_number(text, (tenths + 1) / 10)
