"""A real Ollama for the tests marked `real_models`, with models that are kept between runs."""

import os
import socket
from contextlib import closing
from dataclasses import dataclass

import pytest

from memorist.core.daemons import Daemon
from memorist.core.programs import lock_download
from memorist.core.settings import Settings, load_settings
from memorist.models.installer import ModelInstaller
from memorist.models.ollama_server import start_ollama, stop_ollama


@dataclass(frozen=True)
class RealOllama:
    url: str
    settings: Settings
    chat: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    embed: str = "sentence-transformers/all-MiniLM-L6-v2"

    def use(self, monkeypatch):
        """Point this test's settings at it."""
        monkeypatch.setenv("OLLAMA_HOST", self.url)
        monkeypatch.setenv("MEMORIST_MODEL", self.chat)
        monkeypatch.setenv("MEMORIST_EMBED_MODEL", self.embed)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def real_ollama(tmp_path_factory, clean_environment):
    """It has a port and a model directory of its own, so the user's Ollama is unaffected."""
    settings = load_settings(home=tmp_path_factory.mktemp("ollama"))
    server, port = Daemon(settings.home), find_free_port()
    instance = RealOllama(f"http://127.0.0.1:{port}", settings)
    environment = {
        **os.environ,
        "HOME": str(settings.home),
        "OLLAMA_MODELS": str(settings.cache / "test-models"),
        "OLLAMA_NOPRUNE": "1",  # Another test run may be in the middle of an import.
    }
    try:
        with server.lock_control():
            start_ollama(settings, server, port, environment)
        with (
            lock_download(settings, "models"),
            closing(ModelInstaller(settings, instance.url)) as installer,
        ):
            installer.install_model(instance.chat)
            installer.install_model(instance.embed)
        yield instance
    finally:
        stop_ollama(server)
