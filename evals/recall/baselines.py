"""The baseline rankings for recall, cosine and BM25, with one document per message."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from memorist.memory.recall.columns import Array
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.models.embeddings import Embedder

COSINE_CHARS = 1000
"""The approximate length at which MiniLM truncates a message that is embedded as one vector."""
_K1, _B = 1.2, 0.75


async def score_cosine(embedder: Embedder, texts: Sequence[str], queries: Sequence[str]) -> Array:
    """Return the cosine similarities, with one row per query and one column per text."""
    documents = await embedder.embed_documents([text[:COSINE_CHARS] for text in texts])
    scores: Array = await embedder.embed_queries(list(queries)) @ documents.T
    return scores


def score_bm25(texts: Sequence[str], queries: Sequence[str]) -> Array:
    """Return the BM25 scores, with one row per query and one column per text."""
    term_counts = [Counter(extract_terms(split_words(text))) for text in texts]
    lengths = np.array([counts.total() for counts in term_counts])
    length_norm = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
    postings: dict[str, dict[int, int]] = defaultdict(dict)
    for index, counts in enumerate(term_counts):
        for term, count in counts.items():
            postings[term][index] = count
    scores = np.zeros((len(queries), len(texts)))
    for row, query in zip(scores, queries, strict=True):
        for term in postings.keys() & extract_terms(split_words(query)):
            indexes = list(postings[term])
            frequencies = np.array(list(postings[term].values()))
            idf = math.log1p((len(texts) - len(indexes) + 0.5) / (len(indexes) + 0.5))
            row[indexes] += idf * frequencies * (_K1 + 1) / (frequencies + length_norm[indexes])
    return scores
