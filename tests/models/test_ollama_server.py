import os
import signal
import socket
import sys

import httpx
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from memorist.core.daemons import Daemon, poll_until
from memorist.core.errors import InvalidInput, ModelError
from memorist.core.settings import Settings, load_settings
from memorist.models import ollama_server
from memorist.models.ollama_server import ensure_ollama_url, release_server
from tests.support.real_ollama import find_free_port

MOCK_EXECUTABLE = f"""#!/bin/sh
echo "no cloud: $OLLAMA_NO_CLOUD"
sleep 600 &  # a model runner
echo $$ > "$0.pid"
exec "{sys.executable}" -m http.server "${{OLLAMA_HOST#*:}}" -b 127.0.0.1 -d "$0.nothing"
"""


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        (" box:8080/ ", "http://box:8080"),
        (":8080", "http://127.0.0.1:8080"),
        ("[::1]", "http://[::1]:11434"),
        ('"0.0.0.0"', "http://0.0.0.0:11434"),
        ("https://box/ollama/", "https://box/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert ensure_ollama_url(load_settings(ollama_host=host)) == url


@given(st.text("ab.:/[]@ 19%#?\x01é", min_size=1) | st.sampled_from(["ftp://box", "box:port"]))
@example("[]@")
def test_any_ollama_host_gives_a_usable_url_or_a_clear_error(host):
    try:
        url = ensure_ollama_url(Settings.model_construct(ollama_host=host))
    except InvalidInput as error:
        assert "OLLAMA_HOST" in str(error)
    else:
        assert httpx.URL(url).host


@pytest.fixture
def program(tmp_path, monkeypatch):
    """An `ollama` on PATH, and a free port in place of the standard one."""
    (tmp_path / "ollama").write_text(MOCK_EXECUTABLE)
    (tmp_path / "ollama").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("MEMORIST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(ollama_server, "PORT", find_free_port())
    yield tmp_path / "ollama"
    if (tmp_path / "cache" / "ollama").exists():
        ollama_server.stop_ollama(Daemon(tmp_path / "cache" / "ollama"))


def is_listening():
    return ollama_server._is_listening(ollama_server.PORT)


def test_a_managed_ollama_stops_when_its_last_lease_is_released(program, tmp_path):
    first, second, unrelated = (load_settings(home=tmp_path / name) for name in "abc")
    assert ensure_ollama_url(first) == ensure_ollama_url(second)
    assert "no cloud: 1" in (first.cache / "ollama" / "server.log").read_text()
    assert not release_server(unrelated)
    assert not release_server(first)
    assert is_listening()
    assert release_server(second)
    assert not is_listening()


def test_the_users_own_ollama_is_used_and_never_stopped(program):
    with socket.create_server(("127.0.0.1", ollama_server.PORT)):
        assert ensure_ollama_url(load_settings()).endswith(str(ollama_server.PORT))
        assert not release_server(load_settings())
    assert not program.with_suffix(".pid").exists()


def test_a_killed_ollama_is_started_again(program):
    ensure_ollama_url(load_settings())
    os.kill(int(program.with_suffix(".pid").read_text()), signal.SIGKILL)
    assert poll_until(lambda: not is_listening(), 30)
    ensure_ollama_url(load_settings())
    assert is_listening()


def test_a_start_failure_reports_the_log(program):
    program.write_text("#!/bin/sh\necho out of memory")
    with pytest.raises(ModelError, match="did not start: out of memory"):
        ensure_ollama_url(load_settings())


@pytest.mark.real_models
@pytest.mark.timeout(900)
def test_the_imported_models_chat_and_embed(real_ollama):
    def post_json(path, **body):
        return httpx.post(real_ollama.url + path, json=body, timeout=300, trust_env=False).json()

    question = {"role": "user", "content": "What is the capital of France? Answer briefly."}
    options = {"temperature": 0, "num_predict": 200}
    reply = post_json(
        "/api/chat", model=real_ollama.chat, messages=[question], stream=False, options=options
    )
    assert "Paris" in reply["message"]["content"]
    assert reply["done_reason"] == "stop"
    texts = ["my cat", "a kitten", "tax returns"]
    cat, kitten, taxes = post_json("/api/embed", model=real_ollama.embed, input=texts)["embeddings"]
    assert np.dot(cat, kitten) > np.dot(cat, taxes) + 0.2
