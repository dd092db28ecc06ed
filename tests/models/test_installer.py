"""Importing a converted model: disk check, resumption and clean-up."""

import shutil
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import httpx
import pytest

from memorist.core.errors import ModelError
from memorist.core.programs import lock_download
from memorist.core.settings import load_settings
from memorist.models.installer import ModelInstaller
from memorist.models.recipes import RECIPES, SMOLLM3
from tests.support.mock_model_server import MockModelServer

STAGING_NAME = f"{SMOLLM3}:memorist-staging"
FIRST_SHARD = "model-00001-of-00002.safetensors"


@pytest.fixture
def server(monkeypatch, tmp_path):
    with MockModelServer() as server:
        server.configure_environment(monkeypatch, tmp_path)
        yield server


def install_model(url, name=SMOLLM3):
    with closing(ModelInstaller(load_settings(), url)) as installer:
        installer.install_model(name)


def list_cached_files():
    return [path for path in (load_settings().cache / "downloads").rglob("*") if path.is_file()]


def interrupt_download(server):
    server.disconnect_offset = 100_000
    with pytest.raises(ModelError, match="to resume"):
        install_model(server.url)
    server.hub_requests.clear()


def get_requested_ranges(server):
    return [headers["range"] for method, _, headers in server.hub_requests if method == "GET"]


@pytest.mark.parametrize("supports_range", [True, False])
def test_an_interrupted_download_resumes_within_the_file(server, supports_range):
    interrupt_download(server)
    server.supports_range = supports_range
    install_model(server.url)
    assert get_requested_ranges(server) == ["bytes=100000-", None]
    assert (server.models, list_cached_files()) == ([SMOLLM3], [])


def test_a_download_restarts_if_the_repository_has_changed(server):
    interrupt_download(server)
    server.hub_files["config.json"] += b"\n"
    install_model(server.url)
    assert get_requested_ranges(server) == [None] * 4
    assert list_cached_files() == []


def test_a_corrupt_partial_file_is_discarded(server):
    interrupt_download(server)
    [partial_file] = load_settings().cache.rglob(f"{FIRST_SHARD}.partial")
    partial_file.write_bytes(bytes(100_000))
    with pytest.raises(ModelError, match="checksum"):
        install_model(server.url)
    install_model(server.url)
    assert server.models == [SMOLLM3]


def test_an_interrupted_conversion_reuses_the_download(server, monkeypatch):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("gguf.GGUFWriter.write_tensor_data", raise_interrupt)
        install_model(server.url)
    server.hub_requests.clear()
    install_model(server.url)
    assert (get_requested_ranges(server), server.models, list_cached_files()) == ([], [SMOLLM3], [])


@pytest.mark.parametrize(
    ("failing_model", "expected_files"), [(STAGING_NAME, ["F16.gguf"]), (SMOLLM3, [])]
)
def test_a_failed_import_resumes_without_a_download(server, failing_model, expected_files):
    server.failing_model = failing_model
    with pytest.raises(ModelError, match="out of memory"):
        install_model(server.url)
    assert [path.name for path in list_cached_files()] == expected_files
    server.hub_requests.clear()
    install_model(server.url)
    assert (server.hub_requests, server.models, list_cached_files()) == ([], [SMOLLM3], [])


def test_a_recent_ollama_is_sent_a_quantized_file(server):
    server.version = "0.40.0-rc1"
    install_model(server.url)
    [request] = server.install_requests
    assert (list(request["files"]), request.get("quantize")) == (["Q8_0.gguf"], None)
    assert (server.models, list_cached_files()) == ([SMOLLM3], [])


def test_an_interrupted_clean_up_is_completed(server):
    server.models += [STAGING_NAME, SMOLLM3]
    install_model(server.url)
    assert (server.models, server.install_requests) == ([SMOLLM3], [])


def test_insufficient_disk_space_is_reported_before_any_download(server, monkeypatch):
    download_bytes = sum(len(server.hub_files[name]) for name in RECIPES[0].files)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=download_bytes))
    with pytest.raises(ModelError, match="needs 2 MB of free disk space"):
        install_model(server.url)
    assert get_requested_ranges(server) == []


@pytest.mark.real_models
@pytest.mark.parametrize("server_quantization", ["q4_K_M", None])
def test_real_ollama_runs_the_converted_model(
    real_ollama, server, monkeypatch, server_quantization
):
    name = "test/tiny-smollm3"
    recipe = replace(RECIPES[0], repository=name, server_quantization=server_quantization)
    monkeypatch.setattr("memorist.models.recipes.RECIPES", [recipe])
    function = {"name": "add", "parameters": {"type": "object", "properties": {}}}
    tool_call = {"function": {"name": "add", "arguments": {"a": 1}}}
    request = {
        "model": name,
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Add."},
            {"role": "assistant", "tool_calls": [tool_call]},
            {"role": "tool", "content": "2"},
        ],
        "tools": [{"type": "function", "function": function}],
        "stream": False,
        "options": {"num_predict": 2, "num_ctx": 2048},
    }
    with (
        lock_download(real_ollama.settings, "models"),
        httpx.Client(base_url=real_ollama.url, timeout=60, trust_env=False) as client,
    ):
        try:
            install_model(real_ollama.url, name)
            installed_names = [model["name"] for model in client.get("/api/tags").json()["models"]]
            reply = client.post("/api/chat", json=request).json()
            rendered = client.post("/api/chat", json=request | {"_debug_render_only": True}).json()
        finally:
            client.request("DELETE", "/api/delete", json={"model": name})

    assert [each for each in installed_names if name in each] == [f"{name}:latest"]
    assert reply.get("eval_count"), reply
    prompt = rendered["_debug_info"]["rendered_template"]
    assistant_header = "<|im_start|>assistant\n<think>\n\n</think>\n"
    assert "/no_think\n\n## Custom Instructions\n\nBe brief.\n\n### Tools\n\n" in prompt
    assert '<tools>\n{"name":"add",' in prompt
    assert prompt.endswith(
        f"<|im_end|>\n<|im_start|>user\nAdd.<|im_end|>\n{assistant_header}"
        '<tool_call>\n{"name": "add", "arguments": {"a":1}}\n</tool_call><|im_end|>\n'
        f"<|im_start|>user\n2<|im_end|>\n{assistant_header}"
    )
