"""The servers that compute embeddings, and how each identifies its model's weights."""

from typing import Protocol

import numpy as np

from memorist.core.settings import Settings
from memorist.models.ollama import normalize_model_name, open_ollama

# Ollama otherwise allocates its default context, which is gigabytes for a long-context embedder.
OLLAMA_CONTEXT_TOKENS = 2048

_PROBE_TEXTS = ["The train leaves at nine.", "She prefers green tea."]
_SAME_WEIGHTS_COSINE = 0.99


class EmbeddingBackend(Protocol):
    async def embed_texts(self, settings: Settings, texts: list[str]) -> list[list[float]]: ...

    async def fetch_version(self, settings: Settings) -> str:
        """Return `NAME@DIGEST`, which changes when the model's weights do."""


class OllamaBackend:
    def __init__(self, model: str) -> None:
        self._model = model.removeprefix("ollama/")

    async def embed_texts(self, settings: Settings, texts: list[str]) -> list[list[float]]:
        connection = await open_ollama(settings)
        return await connection.embed_texts(self._model, texts, OLLAMA_CONTEXT_TOKENS)

    async def fetch_version(self, settings: Settings) -> str:
        digests = await (await open_ollama(settings)).list_digests(self._model)
        name = normalize_model_name(self._model)
        return f"{name}@{digests.get(name, '')}"


class OpenAIBackend:
    def __init__(self, model: str) -> None:
        self._model = model
        self._probe = np.empty(0)

    async def embed_texts(self, settings: Settings, texts: list[str]) -> list[list[float]]:
        from memorist.models.providers import open_provider_client, translate_provider_errors

        client = await open_provider_client(
            self._model,
            "OpenAIEmbeddings",
            timeout=settings.embed_timeout,
            # The check downloads OpenAI's tokenizer and sends its token ids in place of strings.
            check_embedding_ctx_length=False,
            model_kwargs={"encoding_format": "float"},
        )
        with translate_provider_errors(self._model):
            vectors: list[list[float]] = await client.aembed_documents(texts)
        return vectors

    async def fetch_version(self, settings: Settings) -> str:
        """Fingerprint the weights: the protocol has no digest, and llama.cpp accepts any name.

        The indexes of the probe's extremes tolerate numeric noise, which a hash would not.
        """
        from memorist.models.providers import translate_provider_errors

        with translate_provider_errors(self._model):
            first, second = np.asarray(await self.embed_texts(settings, _PROBE_TEXTS))
            probe = (first - second) / max(float(np.linalg.norm(first - second)), 1e-12)
        if probe.shape != self._probe.shape or probe @ self._probe < _SAME_WEIGHTS_COSINE:
            self._probe = probe
        return f"{self._model}@{self._probe.argmax()}-{self._probe.argmin()}"
