import json
from importlib.util import find_spec

import pytest

from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.runner import PARTS
from memorist.evals.bench.timing import compute_p95
from tests.support.scripted_ollama import ScriptedResponse


def generate_reply(request):
    if request.get("format"):
        return {"facts": []}
    if any(tool["function"]["name"] == "Memory" for tool in request.get("tools") or ()):
        return ScriptedResponse(calls=[("Memory", {"content": "The user is called Ines."})])
    return "The user chatted."


@pytest.mark.timeout(300)
def test_every_part_runs_and_leaves_the_users_memory_alone(cli, ollama, database, sql, home):
    ollama.respond = generate_reply
    result = cli("bench", "--quick", "--json", "--model", "chat", "--embed-model", "embed")

    parts = json.loads(result.stdout)["parts"]
    assert list(parts) == list(PARTS)
    absent = {"search": "mem0", "model-time": "langmem"}
    absent = {part: package for part, package in absent.items() if not find_spec(package)}
    # These figures are differences, which noise can make negative, against two baselines.
    assert len(parts.pop("middleware")["figures"]) == 4
    for name, part in parts.items():
        assert part["figures"]
        for figure in part["figures"]:
            assert figure["value"] > 0 or figure["measure"] == "Errors"
            assert (figure["baseline"] is None) == (name in absent)
    for name, package in absent.items():
        assert any(f"{package} is not installed" in note for note in parts[name]["notes"])
    [errors] = [figure for figure in parts["load"]["figures"] if figure["measure"] == "Errors"]
    assert errors["value"] == 0
    assert sql("SELECT id FROM users") == []
    assert not (home / "postgres").exists()


def test_a_failed_part_reports_its_error_and_the_next_still_runs(cli, ollama):
    ollama.stop()
    result = cli("bench", "first-token", "imports", "--quick", "--markdown", ok=False)
    assert "first-token failed: Ollama is not answering" in result.stderr
    assert result.stdout.startswith("### imports\n\n| Measure |")


def test_an_unknown_part_is_refused_with_the_choices(cli):
    assert "Choose from first-token" in cli("bench", "speed", ok=False).stderr


@pytest.mark.parametrize(
    ("figure", "ratio", "target"),
    [
        (Figure("a", 1, 4, most_ratio=1 / 3), "4.00× less", "3× less: met"),
        (Figure("a", 2, 4, most_ratio=1 / 3), "2.00× less", "3× less: MISSED"),
        (Figure("a", 3, 2, most_ratio=1.25), "1.50× as much", "within 1.25×: MISSED"),
        (Figure("a", 3, None, most_ratio=0.5), "", "2× less: not measured"),
        (Figure("a", 0.25, most=0.3), "", "at most 300 ms: met"),
        (Figure("a", 1, 0, unit="count", most=0), "", "at most 0: MISSED"),
    ],
)
def test_a_figure_is_compared_with_its_target(figure, ratio, target):
    assert PartReport([figure]).to_markdown().endswith(f"| {ratio} | {target} |")


def test_p95_is_an_observed_value():
    assert compute_p95(range(1, 101)) == 95
    assert compute_p95([7]) == 7
