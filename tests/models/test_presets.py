"""First runs, against one mock of both Ollama and Hugging Face."""

import asyncio
import os
import pty
import signal
import subprocess
import sys

import pytest

from memorist.core.daemons import poll_until
from memorist.core.errors import InvalidInput, ModelError
from memorist.core.settings import load_settings, read_config
from memorist.models.presets import PRESETS, install_models, resolve_model_name
from memorist.models.recipes import SMOLLM2
from tests.support.mock_model_server import LAYER_FRAME, MockModelServer

DEFAULT, SMALL = PRESETS["default"], PRESETS["small"]
OFFLINE = [{"error": "pull model manifest: dial tcp: no such host"}]


@pytest.fixture
def mock(monkeypatch, tmp_path, postgres):
    monkeypatch.setenv("MEMORIST_DATABASE_URL", postgres.create(postgres.template))
    with MockModelServer() as server:
        server.configure_environment(monkeypatch, tmp_path)
        yield server


def get_requested_models(mock):
    return [request["model"] for request in mock.install_requests]


def get_saved_preset():
    return read_config(load_settings().config_file).get("preset")


def run_on_terminal(command, keystrokes):
    """Run `memorist COMMAND` on a pseudo-terminal, and return what it printed."""
    master, slave = pty.openpty()
    os.write(master, keystrokes)
    arguments = [sys.executable, "-m", "memorist", command]
    subprocess.run(arguments, stdin=slave, stdout=slave, stderr=slave, timeout=60)
    output = os.read(master, 65536)
    os.close(master)
    os.close(slave)
    return output.decode()


async def test_a_named_model_is_returned_without_asking_ollama(mock):
    assert await resolve_model_name(load_settings(model="mine"), "chat") == "mine"
    assert (mock.install_requests, get_saved_preset()) == ([], None)


async def test_a_first_run_pulls_only_what_it_needs_and_keeps_comments(mock, home, capsys):
    home.mkdir()
    (home / "config.toml").write_text("\ufeff# mine\nthink = true  # slower", encoding="utf-8")
    settings = load_settings()
    names = await asyncio.gather(*(resolve_model_name(settings, "embed") for _ in range(3)))
    assert names == [DEFAULT["embed"]] * 3
    assert get_requested_models(mock) == [DEFAULT["embed"]]
    assert DEFAULT["embed"] in capsys.readouterr().err
    assert (
        settings.config_file.read_text() == '# mine\nthink = true  # slower\npreset = "default"\n'
    )


async def test_a_second_home_reuses_the_models_that_are_there(mock, capsys):
    mock.models += SMALL.values()
    assert await install_models(load_settings()) == SMALL
    assert (mock.install_requests, get_saved_preset()) == ([], "small")
    assert "--models default" in capsys.readouterr().err


async def test_half_of_a_preset_is_not_saved_while_the_rest_is_unreachable(mock):
    mock.models.append(DEFAULT["chat"])
    mock.pull_failure = OFFLINE
    assert await resolve_model_name(load_settings(), "chat") == DEFAULT["chat"]
    assert await install_models(load_settings()) == SMALL
    assert get_saved_preset() == "small"


def test_an_unreachable_library_selects_the_small_preset_with_a_notice(mock, cli, monkeypatch):
    mock.pull_failure = OFFLINE
    monkeypatch.setenv("HF_TOKEN", "private")
    result = cli("setup")
    assert "library can't be reached" in result.stderr
    assert "memorist setup --models default" in result.stderr
    assert (mock.models, get_saved_preset()) == (list(SMALL.values()), "small")
    assert "<|im_end|>" in mock.install_requests[2]["parameters"]["stop"]
    assert list(mock.install_requests[3]["files"]) == ["F16.gguf"]
    assert all("/resolve/" in path and "authorization" not in h for _, path, h in mock.hub_requests)
    assert not list(load_settings().cache.rglob("*.safetensors"))

    mock.pull_failure = None
    assert DEFAULT["chat"] in cli("setup", "--models", "default").stdout
    assert get_saved_preset() == "default"


@pytest.mark.parametrize(
    ("choice", "failure", "message"),
    [
        ({"model": "mine"}, OFFLINE, "can't be reached for mine"),
        ({"preset": "default"}, OFFLINE, "--models small"),
        ({"model": "typo"}, [{"error": "pull model manifest: file does not exist"}], "the name"),
        ({}, [{"error": "412: requires a newer version of Ollama"}], "newer version"),
        ({}, [LAYER_FRAME, {"error": "no space left on device"}], "no space left"),
        ({}, [LAYER_FRAME], "was interrupted"),
    ],
)
async def test_other_pull_failures_do_not_change_the_preset(mock, choice, failure, message):
    mock.pull_failure = failure
    with pytest.raises(ModelError, match=message):
        await install_models(load_settings(**choice))
    assert (mock.models, get_saved_preset()) == ([], None)


def test_setup_fetches_named_models_from_the_correct_source(mock, cli, monkeypatch):
    monkeypatch.setenv("MEMORIST_MODEL", "openai/gpt-4o")
    monkeypatch.setenv("MEMORIST_SUMMARY_MODEL", "ollama/mine")
    monkeypatch.setenv("MEMORIST_EMBED_MODEL", SMALL["embed"])
    cli("setup")
    assert [(each["model"], "files" in each) for each in mock.install_requests] == [
        (SMALL["embed"], True),
        ("mine", False),
    ]


def test_a_refused_download_is_one_clear_line(mock, cli):
    mock.hub_status = 403
    result = cli("setup", "--models", "small", ok=False)
    assert "could not be fetched" in result.stderr.splitlines()[-1]
    assert get_saved_preset() is None


def test_several_processes_fetch_each_model_once(mock):
    runs = [subprocess.Popen([sys.executable, "-m", "memorist", "setup"]) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert get_requested_models(mock) == list(DEFAULT.values())


@pytest.mark.parametrize(("answer", "models"), [(b"\n", list(DEFAULT.values())), (b"n\n", [])])
def test_a_terminal_is_asked_once(mock, answer, models):
    assert run_on_terminal("setup", answer).count("[Y/n]") == 1
    assert get_requested_models(mock) == models


def test_a_chat_asks_before_it_downloads_the_new_model_of_a_saved_preset(mock, home):
    home.mkdir()
    (home / "config.toml").write_text('preset = "small"')
    mock.models += [SMOLLM2, SMALL["embed"]]
    output = run_on_terminal("chat", b"n\n")
    assert f"{SMALL['chat']} (6.2 GB). Download now?" in output
    assert f"MEMORIST_MODEL={SMOLLM2}" in output
    assert (mock.hub_requests, mock.install_requests) == ([], [])


def test_the_larger_download_of_the_fallback_preset_is_confirmed_again(mock):
    mock.pull_failure = OFFLINE
    assert "(6.3 GB). Download now?" in run_on_terminal("setup", b"y\nn\n")
    assert (mock.hub_requests, get_saved_preset()) == ([], None)


@pytest.mark.parametrize(("hosted_setting", "role"), [("model", "embed"), ("embed_model", "chat")])
async def test_a_hosted_model_replaces_its_part_of_the_preset(mock, hosted_setting, role):
    await install_models(load_settings(**{hosted_setting: "openai/mine"}))
    assert get_requested_models(mock) == [DEFAULT[role]]


async def test_a_local_summary_model_is_installed_beside_hosted_models(mock):
    await install_models(
        load_settings(model="openai/a", embed_model="openai/b", summary_model="mine")
    )
    assert get_requested_models(mock) == ["mine"]


def test_ctrl_c_does_not_wait_for_a_download(mock):
    mock.hub_unblocked.clear()
    command = [sys.executable, "-m", "memorist", "setup", "--models", "small"]
    # A test run in the background ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command) as run:
        assert poll_until(lambda: mock.hub_requests, 60)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130


async def test_an_unknown_preset_is_refused(mock):
    with pytest.raises(InvalidInput, match="default or small"):
        await resolve_model_name(load_settings(preset="huge"), "chat")


async def test_an_ollama_host_that_is_down_is_an_error(ollama):
    ollama.stop()
    with pytest.raises(ModelError, match="not answering"):
        await install_models(load_settings())
