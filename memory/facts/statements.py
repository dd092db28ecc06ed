"""Stores statements with their search terms and vectors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from memorist.core.errors import ModelError
from memorist.core.facts import Statement
from memorist.memory.account import Account
from memorist.memory.facts.quotes import get_terms
from memorist.store import facts
from memorist.store.database import Connection


async def insert_statements(
    conn: Connection, user_id: str, statements: Sequence[Statement]
) -> list[int]:
    """Insert each as a fact of its own, and return the ids. The caller holds the user's lock."""
    await facts.lock_facts(conn, user_id)
    return [await facts.insert_statement(conn, user_id, add_terms(s)) for s in statements]


def add_terms(statement: Statement) -> Statement:
    terms = get_terms(f"{statement.text} {statement.value} {statement.topic}")
    return replace(statement, terms=sorted(terms))


async def embed_facts(account: Account) -> None:
    """Embed facts that lack a current vector. After a ModelError they are found by keyword."""
    with suppress(ModelError):
        embedder = await account.embedder.get_identity()
        async with account.db.connection() as conn:
            texts = await facts.fetch_unembedded_facts(conn, account.user_id, embedder)
        if not texts:
            return
        batch = await account.embedder.embed_texts(list(texts.values()))
        vectors_by_id = dict(zip(texts, batch.vectors.tolist(), strict=True))
        async with account.db.transaction() as conn:
            await facts.lock_facts(conn, account.user_id)
            await facts.set_vectors(conn, account.user_id, batch.identity, vectors_by_id)
