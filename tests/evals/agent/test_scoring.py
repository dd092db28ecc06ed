from datetime import date
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.errors import InvalidInput
from memorist.evals.judge import parse_verdict
from memorist.evals.reporting.report import Report, render_html
from memorist.evals.reporting.results import CaseResult, ProbeResult, TurnRecord
from memorist.evals.reporting.scores import estimate_mean, summarize_results
from memorist.evals.simulation.checks import contains_value, is_abstention, score_answer
from memorist.evals.simulation.scenario import QuestionStep, load_builtin_scenarios, load_scenario
from memorist.evals.simulation.script import generate_script, load_shared_data

CONVERSATION = '[[conversations]]\nsteps = [{ say = "Hello {who}" }]\n'


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("It's PORTO.", "Porto", True),
        ("Portobello", "Porto", False),
        ("no peanuts, please", "peanut", True),
        ("75.5kg", "75.5", True),
        ("75.55", "75.5", False),
        ("175.5 or 1.75", "75.5|75", False),
        ("It was 75.", "75", True),
        ("New\nYork", "Boston | new york", True),
        ("我住在东京附近", "东京", True),
        ("anything", "|", False),
    ],
)
def test_a_value_is_found_as_whole_words(text, value, expected):
    assert contains_value(text, value) == expected


@given(st.text(), st.text())
def test_matching_and_verdict_parsing_accept_any_text(text, value):
    assert contains_value(text, value) in (True, False)
    assert parse_verdict(text) in (True, False, None)


def test_abstentions_are_distinguished_from_answers():
    assert all(
        map(is_abstention, ["I don’t know.", "You haven't told me.", "I have no record of it."])
    )
    assert not any(map(is_abstention, ["It is O positive.", "He is called Tom, not Tim."]))


def test_only_an_unambiguous_verdict_is_parsed():
    replies = ["**Correct**", "Incorrect.", "Verdict: wrong", "CORRECT or WRONG", "not correct"]
    assert list(map(parse_verdict, replies)) == [True, False, False, None, None]


@pytest.mark.parametrize(
    ("date_format", "expected"), [("%Y-%m-%d", 1), ("On %B %d.", 1), ("%d %B %Y", 1), ("In %B", 0)]
)
def test_a_date_counts_in_any_spelling(date_format, expected):
    script = generate_script(load_builtin_scenarios()["dates"], 0)
    reply = script.get_date(9).strftime(date_format)
    turn = TurnRecord(user="", conversation="", day=script.get_date(30), message="", reply=reply)
    assert (
        score_answer(QuestionStep(ask="When?", on=9), script, turn, [], "").scores["answer"]
        == expected
    )


def test_values_come_from_the_seed_and_never_coincide():
    samples = [
        generate_script(load_builtin_scenarios()["changes"], seed).values for seed in range(30)
    ]
    assert samples[0] == generate_script(load_builtin_scenarios()["changes"], 0).values
    assert len({values["new_job"] for values in samples}) > 5
    assert all(len(set(values.values())) == 4 for values in samples)


def test_no_pool_value_occurs_in_the_distractors():
    distractors = str([load_shared_data()["history"], load_shared_data()["small_talk"]])
    assert [
        v
        for pool in load_shared_data()["pools"].values()
        for v in pool
        if contains_value(distractors, v)
    ] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CONVERSATION, "{who} is not under"),
        ('values = { who = "wizard" }\n' + CONVERSATION, "no pool named wizard"),
        ('values = { who = ["a"], too = ["a"] }\n' + CONVERSATION, "more choices"),
        ('[[conversations]]\nsteps = [{ tell = "x" }]', "conversations 1 steps 1: a step needs"),
        ('[[conversations]]\nsteps = [{ ask = "x" }]', "needs expect"),
        ("conversations = [{day = 2, steps = [{chat = 1}]}, {steps = [{chat = 1}]}]", "order"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_scenario_error_names_the_cause(text, cause):
    Path("s.toml").write_text(text)
    with pytest.raises(InvalidInput) as error:
        generate_script(load_scenario(Path("s.toml")), 0)
    assert cause in str(error.value)


def test_a_scenario_saved_on_windows_reads_the_same():
    text = 'values = { who = ["Zoë", 7] }\n' + CONVERSATION
    Path("a.toml").write_text(text, encoding="utf-8")
    Path("b.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_scenario(Path("a.toml")) == load_scenario(Path("b.toml"))


def test_confidence_intervals_match_reference_values():
    assert str(estimate_mean([[1]] * 8 + [[0]] * 2)) == "0.80 [0.49, 0.94]"  # Wilson's
    assert str(estimate_mean([[1] * 10])) == "1.00 [0.72, 1.00]"
    assert str(estimate_mean([[1] * 5] * 8 + [[0] * 5] * 2)) == "0.80 [0.49, 0.94]"
    assert str(estimate_mean([[0.2], [0.4], [0.6]])) == "0.40 [0.17, 0.63]"


def test_the_ratio_is_paired_by_case():
    results = [
        CaseResult(
            case=str(n),
            configuration=name,
            findings=[ProbeResult(kind="", expected="", scores={"f1": n / 10 * factor})],
        )
        for name, factor in (("off", 0), ("messages", 0.5), ("hybrid", 1))
        for n in range(1, 10)
    ]
    ratios = [str(summary.ratio) for summary in summarize_results(results, "f1")]
    assert ratios == ["None", "2.00 [2.00, 2.00]", "None"]


def test_the_report_keeps_text_as_text_and_fetches_nothing():
    markup = '</pre></title><script>alert(1)</script><img src="x">'
    texts = dict.fromkeys(["user", "conversation", "message", "reply", "prompt"], markup)
    turn = TurnRecord(day=date(2026, 1, 1), **texts)
    failed = ProbeResult(kind=markup, expected=markup, exchange=turn, scores={"passed": 0}, after=1)
    results = [
        CaseResult(case=markup, configuration=markup, findings=[failed], transcript=[turn]),
        CaseResult(case="other", configuration=markup, error=markup),
    ]
    tags, attributes, texts_seen = set(), set(), []

    class TagCollector(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)
            attributes.update(name for name, _ in attrs)

        def handle_data(self, data):
            texts_seen.append(data)

    TagCollector().feed(
        render_html(Report.from_results(markup, {markup: markup}, "passed", results))
    )
    assert {"figure", "details", "pre"} <= tags
    assert not tags & {"script", "img", "link"} and not attributes & {"src", "href"}
    assert markup in texts_seen
    assert "url(" not in "".join(texts_seen)
