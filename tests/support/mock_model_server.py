"""One HTTP server that mocks both Ollama's model management API and Hugging Face."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants as hub_constants
from safetensors.numpy import save

from tests.support.tiny_smollm3 import build_files, build_tensors

LAYER_FRAME = {"status": "pulling", "digest": "a", "total": 10, "completed": 5}


class MockModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.install_requests = [], []
        self.version, self.pull_failure = "0.24.0", None
        self.failing_model = None  # Its next /api/create fails.
        self.hub_files, self.hub_requests, self.hub_status = build_files(), [], 200
        self.hub_files["model.safetensors"] = save(build_tensors())
        self.hub_unblocked = threading.Event()
        self.hub_unblocked.set()
        self.supports_range = True
        self.disconnect_offset = None  # The next download that is longer ends at this offset.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.hub_unblocked.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        """Ignore the broken connections of interrupted clients."""

    def configure_environment(self, monkeypatch, directory):
        monkeypatch.setenv("OLLAMA_HOST", self.url)
        monkeypatch.setenv("HF_ENDPOINT", self.url)
        # This process has already read HF_ENDPOINT.
        url_template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setenv("HF_HOME", str(directory / "hub"))
        monkeypatch.setenv("MEMORIST_CACHE", str(directory / "cache"))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def send_frames(self, *frames, status=200):
        body = "\n".join(map(json.dumps, frames)).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_hub_file(self):
        server = self.server
        server.hub_requests.append((self.command, self.path, self.headers))
        server.hub_unblocked.wait()
        content = server.hub_files[self.path.rpartition("/")[2]]
        offset = 0
        if server.supports_range and "range" in self.headers:
            offset = int(self.headers["range"].removeprefix("bytes=").removesuffix("-"))
        self.send_response(206 if offset else server.hub_status)
        self.send_header("content-length", str(len(content) - offset))
        self.send_header("etag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("x-repo-commit", "0" * 40)
        self.end_headers()
        if self.command == "GET":
            if server.disconnect_offset and len(content) > server.disconnect_offset:
                content, server.disconnect_offset = content[: server.disconnect_offset], None
            self.wfile.write(content[offset:])

    def read_body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def do_GET(self):
        if not self.path.startswith("/api/"):
            return self.send_hub_file()
        if self.path == "/api/version":
            return self.send_frames({"version": self.server.version})
        names = [name if ":" in name else f"{name}:latest" for name in self.server.models]
        return self.send_frames({"models": [{"name": name, "model": name} for name in names]})

    def do_HEAD(self):
        self.send_hub_file()

    def do_DELETE(self):
        self.server.models.remove(json.loads(self.read_body())["model"])
        self.send_frames()

    def do_POST(self):
        body = self.read_body()
        if self.path.startswith("/api/blobs/"):
            return self.send_frames()
        request = json.loads(body)
        self.server.install_requests.append(request)
        if self.path == "/api/pull" and self.server.pull_failure:
            return self.send_frames(*self.server.pull_failure)
        if request["model"] == self.server.failing_model:
            self.server.failing_model = None
            return self.send_frames({"error": "out of memory"}, status=500)
        self.server.models.append(request["model"])
        return self.send_frames(*[LAYER_FRAME] * request["stream"], {"status": "success"})
