import asyncio
import json
import re

from memorist.evals.batch import Batch, EvalCase, run_batch
from memorist.evals.configurations import Configuration
from memorist.evals.reporting.journal import Journal
from memorist.evals.reporting.results import CaseResult
from tests.support.mock_langsmith import langsmith, reached  # noqa: F401

# ruff: noqa: F811


def test_no_request_is_sent_even_with_tracing_on(
    cli, langsmith, model, pet_scenario, sql, reached, monkeypatch
):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    result = cli("eval", "simulate", pet_scenario, "--judge", "chat", "--seeds", 2, "--json")
    assert len(json.loads(result.stdout)["results"]) == 2
    assert re.fullmatch(r"(hybrid: .*\n)*The report is .*report.html\n", result.stderr)
    assert langsmith.requests == []
    assert reached() == {str(("127.0.0.1", model.port))}
    assert sql("SELECT FROM users") == []


def test_upload_makes_one_data_set_and_an_experiment_for_each_mode(
    cli, langsmith, model, pet_scenario
):
    cli("eval", "simulate", pet_scenario, "--scripted", "--compare", "off,hybrid", "--upload")
    assert len(langsmith.data_sets) == 1
    assert [example["inputs"]["case"] for example in langsmith.examples] == ["pets.toml, seed 0"]
    posted = [(path, body) for method, path, body in langsmith.requests if method == "POST"]
    names = [json.loads(body)["name"] for path, body in posted if path == "/sessions"]
    assert [name.split()[-1].split("-")[0] for name in names] == ["off", "hybrid"]
    assert any("My dog is called" in body for path, body in posted if path.startswith("/runs"))
    passed = re.findall(
        r'"key": ?"passed",[^{}]*?"score": ?([\d.]+)', "".join(b for _, b in posted)
    )
    assert sorted(map(float, passed)) == [0, 1]


def test_a_refused_upload_is_one_line_before_any_model_call(cli, langsmith, model, pet_scenario):
    langsmith.status = 401
    result = cli("eval", "simulate", pet_scenario, "--scripted", "--upload", ok=False)
    assert "LANGSMITH_API_KEY" in result.stderr.splitlines()[-1]
    assert not model.chats


async def test_concurrency_is_bounded_and_cancelling_stops_every_case(tmp_path):
    running, started, at_capacity = set(), [], asyncio.Event()

    def create_case(name):
        async def run_case(configurations):
            running.add(name)
            started.append(name)
            if len(running) == 3:
                at_capacity.set()
            try:
                await asyncio.Event().wait()
            finally:
                running.remove(name)
            return [CaseResult(case=name, configuration="hybrid")]

        return EvalCase(name, {}, None, run_case)

    batch = Batch("test", [Configuration()], Journal(tmp_path, resume=False), concurrency=3)
    task = asyncio.create_task(run_batch(batch, [create_case(name) for name in "abcdefgh"]))
    await at_capacity.wait()
    await asyncio.sleep(0.05)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    await asyncio.sleep(0.05)
    assert len(started) == 3
    assert not running
