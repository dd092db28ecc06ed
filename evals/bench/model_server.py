"""Serves the mock Ollama on an inherited socket, or the timing proxy if given an Ollama URL."""

import socket
import sys

import uvicorn

from memorist.evals.bench import mock_ollama, timing_proxy

if __name__ == "__main__":
    _, descriptor, *upstream_url = sys.argv
    app = timing_proxy.create_app(*upstream_url) if upstream_url else mock_ollama.create_app()
    config = uvicorn.Config(app, log_level="error", timeout_keep_alive=600)
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])
