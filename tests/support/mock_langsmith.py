"""A mock LangSmith server that records its requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

TIMESTAMP = "2026-01-01T00:00:00"


class Handler(BaseHTTPRequestHandler):
    """The endpoints that an upload uses."""

    def log_message(self, *args):
        pass

    def handle_api_request(self):
        mock, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        mock.requests.append((self.command, path, body))
        data = {}
        if (self.command, path) == ("POST", "/datasets"):
            data = json.loads(body) | {"id": str(uuid4()), "created_at": TIMESTAMP}
            mock.data_sets.append(data)
        elif path == "/datasets":
            data = mock.data_sets
        elif path == "/examples/bulk":
            data = [e | {"id": str(uuid4()), "created_at": TIMESTAMP} for e in json.loads(body)]
            mock.examples += data
        elif path == "/examples":
            data = mock.examples
        elif path.startswith("/sessions"):
            data = {"id": str(uuid4()), "name": "any", "reference_dataset_id": None}
            data |= {"tenant_id": str(uuid4())} | (json.loads(body) if path == "/sessions" else {})
        payload = json.dumps(data).encode()
        self.send_response(mock.status)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = handle_api_request


@pytest.fixture
def langsmith(monkeypatch):
    mock = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    mock.requests, mock.data_sets, mock.examples, mock.status = [], [], [], 200
    threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("LANGSMITH_ENDPOINT", f"http://127.0.0.1:{mock.server_address[1]}")
    monkeypatch.setenv("LANGSMITH_API_KEY", "a-key")
    yield mock
    mock.shutdown()
    mock.server_close()


@pytest.fixture
def reached(tmp_path, monkeypatch):
    """Returns every address, but Postgres's, that new Python processes looked up or called."""
    log = tmp_path / "addresses"
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def log_address(event, args):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'):\n"
        "        address = args[1] if event == 'socket.connect' else args[:2]\n"
        f"        print(address, file=open({str(log)!r}, 'a'))\n"
        "sys.addaudithook(log_address)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    return lambda: {line for line in log.read_text().splitlines() if ".s.PGSQL" not in line}
