"""Chat and embeddings on an OpenAI-compatible server."""

import uuid

import numpy as np
import pytest
from langchain_core.messages import HumanMessage

from memorist import Chat, Memory
from memorist.core.errors import ModelError
from memorist.core.settings import load_settings
from memorist.models.embeddings import Embedder
from memorist.models.errors import ContextOverflow
from memorist.models.judgement import estimate_probability
from memorist.models.loading import load_model
from tests.support.mock_openai import MockOpenAI, count_prompt_tokens

NO_UPKEEP = {"summary_memory": False, "user_analysis_memory": False}
PADDING = "the red fox runs far. " * 150


@pytest.fixture
def server(database, ollama, monkeypatch):
    """Also checks that Ollama, which doubles as HTTP_PROXY, receives no request."""
    mock, ollama_paths = MockOpenAI(), []
    ollama.intercept = lambda path, body, connection: bool(ollama_paths.append(path))
    for name in ("OPENAI_API_KEY", "OPENAI_API_BASE", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", ollama.url)
    monkeypatch.setenv("OPENAI_BASE_URL", mock.base_url)
    monkeypatch.setenv("MEMORIST_MODEL", f"openai/{uuid.uuid4().hex}")
    monkeypatch.setenv("MEMORIST_EMBED_MODEL", f"openai/{uuid.uuid4().hex}")
    yield mock
    mock.server.stop()
    assert ollama_paths == []


async def test_chat_and_recall_need_no_ollama_api_key_or_tokenizer(server):
    assert await Chat("s1", "alice").invoke("My parrot is called Kiwi") == "Noted."
    await Chat("s2", "alice").invoke("What is my parrot called?")
    assert "Kiwi" in str(server.get_requests("chat/completions")[-1])
    inputs = [text for body in server.get_requests("embeddings") for text in body["input"]]
    assert {type(text) for text in inputs} == {str}


async def test_an_input_over_the_batch_size_is_split(server):
    long, end = await Embedder(load_settings()).embed_documents(
        ["filler " * 400 + "vault", "vault"]
    )
    assert long @ end > 0.3
    assert np.linalg.norm(long) == pytest.approx(1)


async def test_other_weights_under_the_same_name_get_another_identity(server, monkeypatch):
    monkeypatch.setattr("memorist.models.embeddings.VERSION_TTL", 0)
    embedder = Embedder(load_settings())
    identity = (await embedder.embed_texts(["tea"])).identity
    assert (await embedder.embed_texts(["coffee"])).identity == identity
    server.weights = "second"
    assert (await embedder.embed_texts(["tea"])).identity != identity


async def test_schema_max_tokens_and_temperature_are_sent_unless_rejected(server):
    model, schema = await load_model(load_settings()), {"type": "object"}
    await model.generate_response([HumanMessage("Hi")], schema=schema, max_tokens=9, temperature=0)
    [body] = server.get_requests("chat/completions")
    assert body["response_format"]["json_schema"]["schema"] == schema
    assert (body["max_completion_tokens"], body["temperature"]) == (9, 0)
    server.get_error = lambda body: "temperature" in body and "Unsupported value: 'temperature'"
    assert (await model.generate_response([HumanMessage("Hi")], temperature=0)).text == "Noted."


async def test_a_smaller_context_is_learned_from_the_first_overflow(server):
    server.context_tokens = 4096
    chat = Chat("s1", "alice", **NO_UPKEEP)
    for index in range(10):
        assert await chat.invoke(f"Note {index}: {PADDING}") == "Noted."
    assert server.overflow_count == 1
    assert (await load_model(load_settings())).context_tokens == 4096


async def test_upkeep_learns_the_context_and_finishes(server, sql):
    server.context_tokens = 4096
    memory = Memory("alice")
    await memory.add({"content": f"Note {index}: {PADDING}", "id": index} for index in range(8))
    await memory.summarize()
    assert server.overflow_count > 0
    assert sql("SELECT watermark, summary FROM conversations") == [(8, "Noted.")]


async def test_an_overflow_that_reports_no_size_reduces_the_context(server):
    server.get_error = lambda body: count_prompt_tokens(body) > 3000 and "context_length_exceeded"
    chat = Chat("s1", "alice", **NO_UPKEEP)
    for index in range(6):
        assert await chat.invoke(f"Note {index}: {PADDING}") == "Noted."
    assert (await load_model(load_settings())).context_tokens < 8192


async def test_a_context_that_fills_during_the_reply_is_learned(server):
    server.context_tokens, server.finish_reason = 4096, "length"
    with pytest.raises(ModelError, match="ran out of room"):
        await Chat("s1", "alice").invoke("Hello")
    assert (await load_model(load_settings())).context_tokens == 4096


@pytest.mark.parametrize(
    "finish_reason", ["content_filter", "refusal", "model_context_window_exceeded", None]
)
async def test_an_unfinished_reply_is_an_error_and_is_not_stored(server, finish_reason):
    server.finish_reason = finish_reason
    chat = Chat("s1", "alice")
    with pytest.raises(ModelError, match=r"stopped the answer|ran out of room|broke off"):
        await chat.invoke("Hello")
    assert await chat.history() == []


@pytest.mark.parametrize(
    ("message", "expected_tokens"),
    [
        ("This model's maximum context length is 4096 tokens. However, you requested 5000", 4096),
        ("the model is loaded with context length of only 2048 tokens", 2048),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000),
        ("the input length exceeds the context length", None),
    ],
)
def test_the_context_size_is_parsed_from_the_error(message, expected_tokens):
    assert ContextOverflow("model", message).context_tokens == expected_tokens


async def test_a_verdict_comes_from_the_log_probabilities_of_one_request(server):
    model = await load_model(load_settings())
    assert await estimate_probability(model, [HumanMessage("Yes or no?")]) == 1
    assert len(server.get_requests("chat/completions")) == 1
