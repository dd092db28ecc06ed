import asyncio
import gc
import select
import threading
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from memorist.core.errors import ModelError
from memorist.core.settings import load_settings
from memorist.models import embeddings
from memorist.models.embeddings import Embedder
from tests.support.scripted_ollama import compute_mock_embedding
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("model", "query", "document"),
    [
        ("nomic-embed-text:v1.5", "search_query: tea", "search_document: tea"),
        ("embeddinggemma", "task: search result | query: tea", "title: none | text: tea"),
        ("qwen3-embedding:0.6b", "\nQuery: tea", "tea"),
        ("all-minilm", "tea", "tea"),
    ],
)
async def test_each_embedder_gets_its_task_prefixes(ollama, monkeypatch, model, query, document):
    ollama.models[model] = ollama.models["embed"]
    monkeypatch.setenv("MEMORIST_EMBED_MODEL", model)
    embedder = Embedder(load_settings())
    await embedder.embed_queries(["tea"])
    await embedder.embed_documents(["tea"])
    [query_input], [document_input] = (
        body["input"] for path, body in ollama.requests if path == "/api/embed"
    )
    assert query_input.endswith(query)
    assert (query_input == document_input) == (query == document)
    assert document_input == document


async def test_a_text_longer_than_the_context_is_not_truncated(ollama):
    embedder = Embedder(load_settings())
    long, end, other = await embedder.embed_documents(
        ["filler " * 400 + "vault", "vault", "kettle"]
    )
    assert long @ end > 0.3 > long @ other
    assert np.linalg.norm(long) == pytest.approx(1)


async def test_concurrent_queries_share_a_request_and_get_their_own_vectors(ollama):
    embedder, groups = Embedder(load_settings()), [["tea"], ["vault", "kettle"], ["roof"]]
    expected = [await embedder.embed_queries(texts) for texts in groups]
    ollama.requests.clear()
    cancelled = asyncio.create_task(embedder.embed_queries(["fence"]))
    others = asyncio.gather(*map(embedder.embed_queries, groups))
    await asyncio.sleep(0)
    cancelled.cancel()
    assert all(map(np.array_equal, await others, expected))
    inputs = [body["input"] for path, body in ollama.requests if path == "/api/embed"]
    assert inputs == [["fence", "tea", "vault", "kettle", "roof"]]


async def test_a_rejected_text_does_not_change_a_concurrent_querys_vector(ollama):
    embedder, text = Embedder(load_settings()), "the kettle is under the kitchen roof"
    expected = await embedder.embed_queries([text])
    _, actual = await asyncio.gather(
        embedder.embed_queries(["filler " * 400]), embedder.embed_queries([text])
    )
    assert np.array_equal(actual, expected)


async def test_an_embedder_that_rejects_every_input_is_an_error(ollama):
    ollama.embed_status = 500
    with pytest.raises(ModelError):
        await Embedder(load_settings()).embed_documents(["tea", "coffee"])


async def test_an_embedding_response_is_freed_without_garbage_collection(ollama):
    """Otherwise a large import would hold gigabytes of response bodies."""
    embedder = Embedder(load_settings())
    await embedder.get_identity()
    gc.collect()
    gc.disable()
    try:
        await embedder.embed_documents(["tea"])
        assert count_embedding_responses() == 0
        # The control: a plain httpx response is counted.
        httpx.post(f"{ollama.url}/api/embed", json={"model": "embed", "input": "tea"})
        assert count_embedding_responses() == 1
    finally:
        gc.enable()


def count_embedding_responses():
    responses = [item for item in gc.get_objects() if type(item) is httpx.Response]
    return sum(response.is_closed and b'"embeddings"' in response.content for response in responses)


async def test_the_digest_is_cached_until_its_ttl_expires(ollama, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(embeddings, "time", clock)
    paths = []
    ollama.intercept = lambda path, body, connection: bool(paths.append(path))
    embedder = Embedder(load_settings())
    for _ in range(5):
        await embedder.embed_queries(["tea"])
        await embedder.embed_documents(["tea"])
    assert paths.count("/api/tags") == 1
    ollama.models["embed"]["digest"] = "new"
    clock.monotonic = lambda: embeddings.VERSION_TTL
    result = await embedder.embed_texts(["tea"])
    assert result.identity == "embed@new/384"
    assert np.allclose(result.vectors, [compute_mock_embedding("tea", 384, "new")], atol=1e-4)


async def test_a_failed_request_expires_the_cached_digest(ollama, monkeypatch):
    monkeypatch.setattr(embeddings, "VERSION_TTL", 3600)
    embedder = Embedder(load_settings())
    await embedder.embed_texts(["tea"])
    ollama.stop()
    with pytest.raises(ModelError, match="not answering"):
        await embedder.embed_texts(["tea"])
    ollama.models["embed"]["digest"] = "new"
    ollama.start()
    assert (await embedder.embed_texts(["tea"])).identity == "embed@new/384"


async def test_a_model_replaced_between_two_batches_yields_no_mixed_vectors(ollama, monkeypatch):
    monkeypatch.setattr(embeddings, "MAX_BATCH_TEXTS", 1)

    def replace_model(path, body, connection):
        if body.get("input") == ["coffee"]:
            ollama.models["embed"]["digest"] = "new"
        return False

    ollama.intercept = replace_model
    result = await Embedder(load_settings()).embed_texts(["tea", "coffee"])
    assert result.identity == "embed@new/384"
    expected = [compute_mock_embedding(text, 384, "new") for text in ("tea", "coffee")]
    assert np.allclose(result.vectors, expected, atol=1e-4)


async def test_a_timeout_does_not_abort_the_model_load(ollama):
    embedder = Embedder(load_settings())
    # The first request has the load timeout, whatever the caller's is.
    await embedder.with_timeout(1e-6).embed_queries(["tea"])
    assert ollama.requests[-1][1]["options"]["num_ctx"] == 2048
    loaded, disconnects = threading.Event(), []

    def load_model(path, body, connection):
        if path == "/api/embed":
            loaded.wait(30)
            disconnects.append(bool(select.select([connection], [], [], 0)[0]))
        return False

    ollama.intercept = load_model
    with pytest.raises(ModelError, match="timed out"):
        await embedder.with_timeout(0.2).embed_queries(["tea"])
    loaded.set()
    await wait_until(lambda: disconnects)
    assert disconnects == [False]
