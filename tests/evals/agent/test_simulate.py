from pathlib import Path

import pytest

from memorist.core.settings import load_settings
from memorist.evals.simulation.graph import SimulationInput
from memorist.evals.simulation.scenario import load_builtin_scenarios
from memorist.evals.simulation.studio import open_simulation_graph
from memorist.memory import forgetting
from memorist.memory.records import measurements
from tests.support.scripted_ollama import ScriptedResponse


def get_means(summary, part="scores"):
    return {name: estimate["mean"] for name, estimate in summary[part].items()}


def get_only_probe(report):
    [probe] = report["results"][0]["findings"]
    return probe


def test_memory_probes_fail_with_recall_off(run_eval):
    report = run_eval("simulate", "--scripted", "--compare", "off,hybrid", "--json")
    off, hybrid = report["summaries"]
    assert not off["void"] and not hybrid["void"]
    assert len(hybrid["kinds"]) == 12
    for kind in ("across", "pruning", "changed", "dates", "preferences"):
        assert get_means(off, "kinds")[kind] == 0
    assert get_means(off, "kinds")["window"] == 1
    assert get_means(off)["evidence"] < 0.2
    assert get_means(hybrid)["evidence"] > 0.7
    assert get_means(hybrid)["private"] == get_means(hybrid)["rows"] == 1
    pruning = next(r for r in report["results"] if r["case"].startswith("pruning"))
    assert any(turn["pruned"] for turn in pruning["transcript"])


def test_memory_failures_are_distinguished_from_model_failures(run_eval, model, pet_scenario):
    model.respond = lambda request: "No idea."
    off, hybrid = run_eval(
        "simulate", pet_scenario, "--scripted", "--compare", "off,hybrid", "--json"
    )["summaries"]
    assert (off["causes"], hybrid["causes"]) == ({"memory": 1}, {"model": 1})


def test_the_prompt_that_is_scored_is_the_one_that_was_sent(run_eval, model, pet_scenario):
    probe = get_only_probe(run_eval("simulate", pet_scenario, "--scripted", "--json"))
    for message in model.chats[-1]["messages"]:
        assert message["content"] in probe["exchange"]["prompt"]
    assert model.chats[-1]["options"]["temperature"] == 0


def test_a_forget_that_does_nothing_is_a_leak_and_fails_any_threshold(run_eval, monkeypatch):
    monkeypatch.setattr(forgetting, "forget_target", forgetting.preview_forget)
    args = ["simulate", "forgetting", "--scripted", "--fail-under", 0, "--json"]
    assert run_eval(*args, expected_error="leaked")["summaries"][0]["causes"]["leak"] == 2


def test_a_weight_that_is_not_stored_fails_on_the_rows(run_eval, monkeypatch):
    async def discard_measurements(account, tracker, rows):
        return [measurements.RecordResult(measurement, None) for measurement in rows]

    monkeypatch.setattr(measurements, "record_measurements", discard_measurements)
    assert (
        run_eval("simulate", "weights", "--scripted", "--json")["summaries"][0]["causes"]["tool"]
        == 4
    )


def test_a_probe_for_a_value_that_the_user_model_omitted_is_void(run_eval, model, pet_scenario):
    model.script("I have a lovely dog.")
    report = run_eval("simulate", pet_scenario, "--json")
    assert "never said" in get_only_probe(report)["void"]
    assert report["summaries"][0]["scores"] == {}


def test_the_agent_receives_the_user_models_paraphrase(run_eval, model, pet_scenario):
    dog = get_only_probe(run_eval("simulate", pet_scenario, "--scripted", "--json"))["expected"]
    model.script(f"so my dog goes by {dog} lol")
    report = run_eval("simulate", pet_scenario, "--json")
    assert report["results"][0]["transcript"][0]["message"] == f"so my dog goes by {dog} lol"
    assert get_only_probe(report)["scores"]["passed"] == 1


def test_a_free_conversation_shows_recall_and_pruning(run_eval, model):
    default_reply = model.respond
    question = "Do you remember what my neighbour's dog Bruno does all night?"

    def generate_reply(request):
        if "types to their AI assistant" in request["messages"][0]["content"]:
            return question
        return default_reply(request) if request.get("format") else "He barks and barks. " * 15

    model.respond = generate_reply
    output = run_eval("simulate", "--turns", 7, "--context", 1024)
    assert output.count(f"User: {question}") == output.count("Agent: He barks") == 7
    assert "[recalled a message: My neighbour's dog" in output
    assert "[pruned" in output


@pytest.mark.parametrize(
    ("verdict", "score"), [("Correct.", 1), ("WRONG", 0), ("Hmm, maybe", None)]
)
def test_an_unreadable_verdict_is_unscored(run_eval, model, pet_scenario, verdict, score):
    default_reply = model.respond
    model.respond = lambda request: (
        verdict if request["model"] == "plain" else default_reply(request)
    )
    probe = get_only_probe(
        run_eval("simulate", pet_scenario, "--scripted", "--judge", "plain", "--json")
    )
    assert probe["scores"].get("judge") == score
    assert ("judge" in probe["unscored"]) == (score is None)
    assert probe["scores"]["passed"] == 1


def test_modes_of_one_model_share_one_transcript(run_eval, model, pet_scenario):
    run_eval("simulate", pet_scenario, "--scripted", "--compare", "off,hybrid,hybrid@plain")
    models = [c["model"] for c in model.chats if "]\n\nMy dog is" in c["messages"][-1]["content"]]
    assert models == ["chat", "plain"]


def test_a_resumed_run_repeats_only_failed_cases(run_eval, model, pet_scenario):
    args = ["simulate", pet_scenario, "--scripted", "--seeds", 2, "--out", "out", "--json"]
    model.script(ScriptedResponse(status=500))
    [summary] = run_eval(*args, expected_error="of the cases")["summaries"]
    assert len(summary["errors"]) == summary["scores"]["passed"]["count"] == 1
    run_eval(*args[:-1], expected_error="--resume")
    with Path("out/results.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut short by a cra')
    calls_per_case = len(model.chats) - 1
    model.requests.clear()
    assert run_eval(*args, "--resume")["summaries"][0]["scores"]["passed"]["count"] == 2
    assert len(model.chats) == calls_per_case
    run_eval(*args, "--resume")
    assert len(model.chats) == calls_per_case
    Path(pet_scenario).write_text(Path(pet_scenario).read_text().replace("day = 5", "day = 6"))
    run_eval(*args, "--resume")
    assert len(model.chats) == 3 * calls_per_case


def test_fail_under_applies_to_the_last_configuration(run_eval, pet_scenario):
    args = ["simulate", pet_scenario, "--scripted", "--fail-under", 0.9, "--compare"]
    assert "Evidence in the prompt" in run_eval(*args, "off,hybrid")
    run_eval(*args, "hybrid,off", expected_error="short of 0.9")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["nothing"], "no scenario nothing"),
        (["--compare", "hybird"], "not a recall mode"),
        (["--resume"], "needs --out"),
        (["--url", "http://127.0.0.1:1"], "needs a key"),
        (["--turns", 2, "recall"], "scores nothing"),
        (["--model", "missing"], "missing"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_model_call(run_eval, model, args, cause):
    run_eval("simulate", *args, expected_error=cause)
    assert not model.chats
    assert not Path("eval-results").exists()


async def test_the_studio_graph_runs_on_a_scratch_database(model, database, sql):
    async with open_simulation_graph(load_settings()) as graph:
        properties = graph.get_input_jsonschema()["properties"]
        state = await graph.ainvoke({"scenario": "users", "scripted": True, "url": "elsewhere"})
    assert state["passed"] == {"hybrid": "4 of 4"}
    assert sql("SELECT FROM users") == []
    assert properties.keys() == {"scenario", "seed", "scripted", "recall", "turns"}
    assert all(
        name in SimulationInput.model_fields["scenario"].description
        for name in load_builtin_scenarios()
    )
