import json

import pytest

from memorist.core.errors import InvalidInput
from memorist.evals.fact_baselines import evaluate_baseline
from memorist.evals.facts import History, evaluate_facts, load_histories


def test_the_built_in_splits_are_disjoint_and_cover_six_languages():
    dev, test = load_histories("dev"), load_histories("test")
    assert len({h.language for h in dev}) == len({h.language for h in test[:6]}) == 6
    assert sum(len(turns) for h in dev + test for turns in h.conversations) >= 200
    assert not any(history in dev for history in test)


async def test_only_the_facts_that_are_current_at_the_end_are_scored(settings):
    history = History(
        conversations=[[("Where?", "I live in Leeds")], ["I moved to York", "I love jazz"]],
        current=["york", "oboe"],
        wrong=["leeds", "jazz"],
    )
    score = await evaluate_facts(settings, [history])
    assert (score.missed, score.wrong) == (["oboe ()"], ["Likes jazz ()"])
    assert "1 of 2 true facts" in score.format_report()


async def test_a_missing_baseline_library_is_named(settings, monkeypatch):
    monkeypatch.setattr("memorist.evals.fact_baselines.find_spec", lambda name: None)
    with pytest.raises(InvalidInput, match="mem0 is not installed"):
        await evaluate_baseline(settings, "mem0", load_histories("dev"))


@pytest.mark.parametrize("line", ["[", json.dumps({"conversations": [], "current": ["("]})])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "cases.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(InvalidInput, match="line 2"):
        load_histories("test", tmp_path / "cases.jsonl")
