import json
from pathlib import Path

import pytest

from memorist.core.tokens import count_tokens
from memorist.evals.recall.answer_quality import compute_token_f1, sample_questions

HOBBIES = ["pottery", "kayaking", "chess", "beekeeping", "tango", "astronomy"]
LOCATIONS = ["cellar", "harbour", "library", "orchard", "ballroom", "rooftop"]


@pytest.fixture
def dataset(model):
    messages, questions = [], [{"question": "Unanswerable?", "answer": None, "evidence": []}]
    for n, (hobby, location) in enumerate(zip(HOBBIES, LOCATIONS, strict=True)):
        for part, text in enumerate(
            [f"I practise {hobby} in the {location}.", "We practise a lot."]
        ):
            fields = {"id": f"{n}:{part}", "role": "user", "name": ["Ola", "Ben"][part]}
            at = f"2024-03-0{n // 3 + 1}T10:00:00Z"
            messages.append(fields | {"conversation": f"day {n // 3}", "content": text, "at": at})
        question = f"Where does Ola practise {hobby}?"
        questions.append(
            {"question": question, "answer": f"the {location}", "evidence": [f"{n}:0"]}
        )
    Path("data").mkdir()
    for name, lines in (("messages", messages), ("questions", questions)):
        Path(f"data/ola.{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def generate_reply(request):
        prompt = request["messages"][-1]["content"]
        if not prompt.endswith("?"):
            return "The user chatted."
        location = LOCATIONS[HOBBIES.index(prompt.split()[-1][:-1])]
        return f"In the {location}." if location in prompt else "No idea."

    model.respond = generate_reply
    return Path("data")


@pytest.mark.parametrize(
    ("answer", "reference", "f1"),
    [
        ("The Dancing!", "dance", 1),
        ("7 May, 2023", "7 May 2023", 1),
        ("she went to Rome", "Rome", 0.4),
        ("yes yes", "yes", 2 / 3),
        ("Paris", "Rome", 0),
        ("", "the", 0),
    ],
)
def test_token_f1(answer, reference, f1):
    assert compute_token_f1(answer, reference) == pytest.approx(f1)


def test_answers_depend_on_memory(run_eval, dataset):
    off, hybrid = run_eval("answers", dataset, "--compare", "off,hybrid", "--json")["summaries"]
    assert (off["scores"]["f1"]["mean"], off["scores"]["evidence"]["mean"]) == (0, 0)
    assert hybrid["scores"]["f1"]["mean"] == pytest.approx(2 / 3)
    assert hybrid["scores"]["evidence"]["mean"] == 1
    assert hybrid["scores"]["f1"]["count"] == 6


def test_the_evidence_baseline_quotes_nothing_else_and_no_upkeep_runs(run_eval, dataset, model):
    report = run_eval("answers", dataset, "--sample", 1, "--compare", "quotes,evidence", "--json")
    assert [summary["scores"]["evidence"]["mean"] for summary in report["summaries"]] == [1, 1]
    assert len(model.chats) == 2 and model.prompt().count("practise") == 2


def test_the_filled_baseline_is_no_longer_than_hybrid(run_eval, dataset):
    report = run_eval(
        "answers", dataset, "--sample", 1, "--compare", "hybrid,messages-filled", "--json"
    )
    prompts = [result["findings"][0]["exchange"]["prompt"] for result in report["results"]]
    hybrid, filled = (prompt[prompt.index("<memories>") :] for prompt in prompts)
    assert count_tokens(filled) <= count_tokens(hybrid)
    assert hybrid.endswith(filled[filled.index("</memories>") :])


def test_a_resumed_run_summarizes_nothing_again(run_eval, dataset, model):
    run_eval("answers", dataset, "--sample", 2, "--out", "out")
    assert len(model.chats) == 2 + 2
    run_eval("answers", dataset, "--sample", 3, "--out", "out", "--resume")
    assert len(model.chats) == 2 + 3


def test_a_sample_is_determined_by_its_seed(dataset):
    def sample_numbers(seed):
        return [question.number for question in sample_questions(dataset, [], 3, seed)]

    assert sample_numbers(1) == sample_numbers(1) != sample_numbers(2)


def test_an_embedder_that_is_down_is_an_error_and_not_a_low_score(run_eval, dataset, model):
    model.embed_status = 500
    assert (
        run_eval("answers", dataset, "--json", expected_error="of the cases")["summaries"][0][
            "scores"
        ]
        == {}
    )


def test_an_unknown_history_is_named(run_eval, dataset):
    run_eval("answers", dataset, "--history", "olga", expected_error="no history olga")
