"""Finds the sentences of quotes that hold a password, PIN or key that the query did not ask for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from memorist.core.errors import ModelError
from memorist.core.types import Quote
from memorist.memory.account import Account
from memorist.memory.recall.classifier import Classifier, to_probability
from memorist.memory.recall.features import QUERY_TIMEOUT, EmbeddedQuery
from memorist.memory.recall.passages import find_credential_words
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.memory.recall.trimming import list_sentences
from memorist.models.embeddings import Vectors

ItemKey = tuple[str, str]
"""A reference's kind and id."""

MIN_SUSPICION = 0.3
_MIN_PROBABILITY = 0.4
_MIN_PROBABILITY_WITHOUT_VALUE = 0.6
_MIN_TOPIC_SIMILARITY = 0.5
_TOPIC_RANGE = 0.2
_MIN_NAMING_TERMS = 2


@dataclass(frozen=True, slots=True)
class _Sentence:
    text: str
    passage: str
    values: list[str]
    """Its words that have the form of a credential."""
    suspicion: float


async def find_withheld_sentences(
    account: Account,
    quotes: Sequence[Quote],
    suspicions: Mapping[ItemKey, float],
    queries: Sequence[EmbeddedQuery],
) -> set[str]:
    """Return the sentences of `quotes` that state or repeat a secret which no query asks for.

    `suspicions` has the probability that a whole item holds a secret. Only the sentences of a
    suspected item, and those with a word in the form of a credential, are embedded and classified.
    """
    sentences = [
        _Sentence(
            text, quote.text, find_credential_words(text), suspicions.get(get_item_key(quote), 0)
        )
        for quote in quotes
        for text in (quote.text[start:end] for start, end in list_sentences(quote.text))
    ]
    suspects = [s for s in sentences if s.values or s.suspicion >= MIN_SUSPICION]
    classifier = queries[0].classifier
    vectors = await _embed_sentences(account, suspects, queries[0]) if suspects else None
    topic_similarities = {}
    for index, sentence in enumerate(suspects):
        if classifier is None or vectors is None:
            if sentence.values:
                topic_similarities[index] = 0.0
        elif _is_secret(classifier, sentence, vectors[index]):
            topic_similarities[index] = _compare_topics(classifier, queries, vectors[index])
    # Of several secrets, a query asks only for the closest.
    best_similarity = max(topic_similarities.values(), default=0)
    min_similarity = max(_MIN_TOPIC_SIMILARITY, best_similarity - _TOPIC_RANGE)
    secrets = [
        suspects[index]
        for index, similarity in topic_similarities.items()
        if similarity < min_similarity and not any(_is_named(q, suspects[index]) for q in queries)
    ]
    requested = (suspects[index] for index in topic_similarities if suspects[index] not in secrets)
    requested_values = {value for sentence in requested for value in sentence.values}
    secrets = [s for s in secrets if not (s.values and requested_values.issuperset(s.values))]
    values = {value for sentence in secrets for value in sentence.values}
    return {s.text for s in sentences if s in secrets or not values.isdisjoint(s.values)}


def get_item_key(quote: Quote) -> ItemKey:
    return quote.source.kind, quote.source.id


async def _embed_sentences(
    account: Account, sentences: Sequence[_Sentence], query: EmbeddedQuery
) -> Vectors | None:
    if query.embedding and query.classifier:
        with suppress(ModelError):
            embedder = account.embedder.with_timeout(QUERY_TIMEOUT)
            batch = await embedder.embed_texts([sentence.text for sentence in sentences])
            return batch.vectors if batch.identity == query.embedding.identity else None
    return None


def _is_secret(classifier: Classifier, sentence: _Sentence, vector: Vectors) -> bool:
    probability = float(to_probability(classifier.compute_log_odds(vector)["secret"]))
    if sentence.values:
        return max(probability, sentence.suspicion) >= _MIN_PROBABILITY
    return probability >= _MIN_PROBABILITY_WITHOUT_VALUE


def _is_named(embedded: EmbeddedQuery, sentence: _Sentence) -> bool:
    """Return whether the query is no statement, and `sentence` has every one of its terms."""
    query = embedded.query
    is_request = query.intent.requests_secret or not embedded.classifier
    terms = {term.stem for term in query.terms}
    has_enough_terms = len(terms) >= (1 if is_request else _MIN_NAMING_TERMS)
    text = sentence.passage if is_request else sentence.text
    is_covered = terms.issubset(extract_terms(split_words(text)))
    return has_enough_terms and is_covered and not query.intent.is_statement


def _compare_topics(
    classifier: Classifier, queries: Sequence[EmbeddedQuery], vector: Vectors
) -> float:
    """Return the similarity of a secret's `vector` to the nearest query that asks for a secret."""
    similarities = (
        classifier.compare_secret_topics(embedded.embedding.vectors[0], vector)
        for embedded in queries
        if embedded.embedding and embedded.query.intent.requests_secret
    )
    return max(similarities, default=0)
