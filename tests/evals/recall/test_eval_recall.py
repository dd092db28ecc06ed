import json
from pathlib import Path

import pytest

from memorist.core.errors import InvalidInput
from memorist.evals.recall import gate, scale
from memorist.evals.recall.datasets import load_histories
from tests.support.histories import build_native_lines, write_lines

SAMPLE = {
    "sample_id": "made-up",
    "conversation": {
        "speaker_a": "Ana",
        "speaker_b": "Ben",
        "session_10_date_time": "9:05 am on 2 June, 2023",
        "session_10": [{"speaker": "Ben", "dia_id": "D10:1", "text": "I sold my kayak."}],
        "session_2_date_time": "1:56 pm on 8 May, 2023",
        "session_2": [
            {"speaker": "Ana", "dia_id": "D2:1", "text": "Look!", "blip_caption": "a red kite"},
            {"speaker": "Ben", "dia_id": "D2:2", "text": "I bought a kayak."},
        ],
        "session_11_date_time": "9:05 am on 3 June, 2023",
    },
    "qa": [
        {"question": "Ben's kayak?", "answer": 2023, "evidence": ["D2:2; D10:1"], "category": 1},
        {"question": "Ana's kite?", "answer": "red", "evidence": ["D2:1"], "category": 4},
        {"question": "Ana's boat?", "answer": "none", "evidence": [], "category": 3},
        {"question": "Ana's kayak?", "adversarial_answer": "x", "evidence": [], "category": 5},
    ],
}


@pytest.fixture
def locomo(tmp_path):
    (tmp_path / "locomo10.json").write_text(json.dumps([SAMPLE]))
    return tmp_path / "locomo10.json"


def test_locomos_own_file_is_read(locomo):
    [history] = load_histories(locomo)
    assert [message["id"] for message in history.messages] == ["D2:1", "D2:2", "D10:1"]
    assert history.messages[0]["content"] == "Look! [photo: a red kite]"
    assert history.messages[0]["at"] == "2023-05-08T13:56:00+00:00"
    assert [q.evidence for q in history.questions] == [["D2:2", "D10:1"], ["D2:1"], []]


def test_the_command_scores_each_kind_and_leaves_the_users_memory_alone(settings, locomo, cli, sql):
    report = json.loads(cli("eval", "recall", locomo, "--json").stdout)
    rows = {(row["kind"], row["method"]): row for row in report["rows"]}
    assert set(rows) == {(k, m) for k in ("1", "4", "all") for m in ("hybrid", "cosine", "bm25")}
    overall = rows["all", "hybrid"]
    assert (overall["questions"], overall["at_5"], overall["in_budget"]) == (2, 1, 1)
    assert report["skipped"] == 1
    assert sql("SELECT count(*) FROM users") == [(0,)]


def test_a_directory_is_loaded_and_errors_name_the_cause(tmp_path):
    write_lines(tmp_path / "a.messages.jsonl", build_native_lines("Hi", "Hello", ids=True))
    with pytest.raises(InvalidInput, match=r"no a\.questions\.jsonl"):
        load_histories(tmp_path)
    questions = write_lines(tmp_path / "a.questions.jsonl", [{"question": "?", "evidence": [0]}])
    assert load_histories(tmp_path)[0].questions[0].evidence == ["0"]
    questions.write_text('{"question": "?", "evidence": []}\n{')
    with pytest.raises(InvalidInput, match="line 2"):
        load_histories(tmp_path)
    with pytest.raises(InvalidInput, match="LoCoMo's format"):
        load_histories(questions)
    with pytest.raises(InvalidInput, match="does not exist"):
        load_histories(Path(tmp_path, "absent"))


async def test_relevance_is_scored_on_positive_and_negative_queries(settings):
    kinds = {kind.kind: kind for kind in await gate.evaluate_relevance(settings)}
    personal, small_talk = kinds["about the user"], kinds["small talk"]
    assert (personal.should_recall, small_talk.should_recall) == (True, False)
    assert "When is my sister's wedding?" not in personal.wrong + personal.missed
    # The scripted embedder knows no synonyms.
    assert "Who is my boss?" in personal.wrong + personal.missed
    assert "Thanks!" not in small_talk.wrong


async def test_search_in_a_long_history_agrees_with_ranking_everything(settings, tmp_path):
    things = [f"{letter}{number}thing" for letter in "abcdefgh" for number in range(25)]
    write_lines(
        tmp_path / "a.messages.jsonl", build_native_lines(*(f"I own the {t}." for t in things))
    )
    questions = [{"question": f"Do I own the {thing}?", "evidence": []} for thing in things[::40]]
    write_lines(tmp_path / "a.questions.jsonl", questions)
    timing = await scale.evaluate_scale(
        load_histories(tmp_path), settings, messages=1500, queries=5
    )
    assert (timing.messages, timing.queries) == (1500, 5)
    assert timing.agreement >= 0.9
