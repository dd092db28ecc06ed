import json
import re
from contextlib import asynccontextmanager

import pytest
from typer.testing import CliRunner

from memorist.cli.main import app
from memorist.core.errors import MemoristError
from memorist.evals.recall import answer_quality
from memorist.evals.simulation import runner
from tests.support.server import server, start_server  # noqa: F401
from tests.support.tool_calls import build_call_response, build_verdict, is_verification

PETS = """
history = false
values = { dog = "pet" }

[[conversations]]
steps = [{ say = "My dog is called {dog}." }]

[[conversations]]
day = 5
steps = [{ ask = "What is my dog called?", expect = "{dog}" }]
"""


def choose_tool_call(message):
    """Return the call that the built-in scenarios' `message` needs, or None."""
    if match := re.fullmatch(r"Please forget (.+)\.", message):
        return "forget", {"what": match[1]}
    if match := re.search(r"(\d+\.\d) ?kg", message):
        day = "yesterday" if "Yesterday" in message else "today"
        return "record_weight", {"value": float(match[1]), "unit": "kg", "date": day}
    return ("get_weight_history", {}) if "latest weight" in message else None


def echo_prompt(request):
    """Reply to a question with the whole prompt, so that the answer is right if recall is."""
    texts = [message.get("content", "") for message in request["messages"]]
    if is_verification(request):
        return build_verdict(request, 1.0)
    if texts[-1].startswith("[Today") and (call := choose_tool_call(texts[-1].splitlines()[-1])):
        return build_call_response(request, call[0], **call[1])
    if "summarize" in texts[0]:
        return " ".join(["The user said:", *re.findall(r"^User: (.*)", texts[-1], re.MULTILINE)])
    if request["messages"][-1]["role"] == "tool" and not texts[-1].startswith("Recorded"):
        return texts[-1]
    return " ".join(texts) if texts[-1].endswith("?") and "my " in texts[-1].lower() else "Noted."


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(ollama):
    ollama.respond = echo_prompt
    return ollama


@pytest.fixture
def pet_scenario(tmp_path):
    (tmp_path / "pets.toml").write_text(PETS)
    return "pets.toml"


@pytest.fixture
def run_eval(model, postgres, monkeypatch):
    """Return a function that runs `memorist eval` in process, on template databases."""

    @asynccontextmanager
    async def open_test_database(settings):
        yield settings.model_copy(update={"database_url": postgres.create(postgres.template)})

    monkeypatch.setattr(runner, "open_scratch_database", open_test_database)
    monkeypatch.setattr(answer_quality, "open_scratch_database", open_test_database)

    def run_command(*args, expected_error=None):
        result = CliRunner().invoke(
            app, ["eval", *map(str, args)], catch_exceptions=bool(expected_error)
        )
        if expected_error:
            assert isinstance(result.exception, MemoristError), result.output
            assert expected_error in str(result.exception)
        else:
            assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in args else result.output

    return run_command
