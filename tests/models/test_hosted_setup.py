"""Commands in a new home whose models are all hosted."""

import json

import pytest

from memorist.core.settings import load_settings, read_config
from tests.support.mock_openai import MockOpenAI


@pytest.fixture
def hosted_models(database, monkeypatch):
    mock = MockOpenAI()
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("MEMORIST_MODEL", "openai/chat")
    monkeypatch.setenv("MEMORIST_SUMMARY_MODEL", "openai/summary")
    monkeypatch.setenv("MEMORIST_EMBED_MODEL", "openai/embed")
    # Locating, installing and starting Ollama all begin by parsing this, which raises an error.
    monkeypatch.setenv("OLLAMA_HOST", "ftp://invalid")
    yield mock
    mock.server.stop()


def test_no_command_needs_ollama(hosted_models, cli):
    assert "openai/chat" in cli("setup", "--models", "small").stdout
    assert read_config(load_settings().config_file) == {"preset": "small"}
    checks = json.loads(cli("doctor", "--json").stdout)
    expected_names = ["database", "embedder", "chat model", "summary model", "upkeep"]
    assert [check["name"] for check in checks] == [*expected_names, "facts", "forgetting"]
    assert "OLLAMA" not in cli("chat", stdin="Hello\n").stderr.upper()
    assert hosted_models.get_requests("chat/completions")
    assert "Ollama" not in cli("db", "stop").stderr


def test_doctor_checks_ollama_if_one_model_needs_it(hosted_models, cli, monkeypatch):
    monkeypatch.setenv("MEMORIST_SUMMARY_MODEL", "mine")
    output = cli("doctor", ok=False).stdout
    assert "FAIL  Ollama: OLLAMA_HOST is malformed" in output
    assert "ok    embedder" in output
