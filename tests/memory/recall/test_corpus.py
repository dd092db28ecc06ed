import asyncio
import random
from datetime import UTC, datetime

import numpy as np
import pytest
from pgvector import HalfVector

from memorist import Chat, Memory
from memorist.core.types import NewMessage
from memorist.memory import transcript
from memorist.memory.recall import corpus
from memorist.memory.recall.postings import Postings, hash_terms
from memorist.memory.recall.vector_table import VectorTable, encode_vectors
from memorist.store import conversations, passage_changes, users
from memorist.store.backup import create_backup, restore_backup
from memorist.store.passage_changes import SearchScope

NOUNS = ["roof", "boiler", "fence", "printer", "bicycle", "kettle", "gutter", "shelf"]


@pytest.fixture
def read_row_counts(monkeypatch):
    """The number of passages in each batch that is read from Postgres."""
    counts, stream_passages = [], passage_changes.stream_passages

    async def count_rows(*arguments):
        async for rows in stream_passages(*arguments):
            counts.append(len(rows))
            yield rows

    monkeypatch.setattr(passage_changes, "stream_passages", count_rows)
    return counts


async def search_texts(memory, query):
    return [hit.text for hit in await memory.search(query, limit=100)]


async def count_passages(account):
    return len((await corpus.load_corpus(account, SearchScope(account.user_id))).index)


async def append_message(conn, session_id, text):
    await users.lock_user(conn, "alice")
    conversation = await conversations.ensure_conversation(conn, "alice", session_id, "assistant")
    batch = conversation, [NewMessage("user", text, datetime.now(UTC))]
    await transcript.append_messages(conn, "alice", [batch])


@pytest.mark.usefixtures("distractor_messages")
async def test_a_search_reads_only_the_passages_that_changed(memory, read_row_counts):
    await memory.search("roof")
    await memory.search("fence")
    await Memory("bob").add("My roof leaks.")
    await memory.add("I painted the garage.")
    assert (await search_texts(memory, "garage"))[0] == "I painted the garage."
    assert read_row_counts == [8, 1]


async def test_a_transaction_that_commits_after_a_later_one_is_not_missed(memory, account):
    await memory.add("I fixed the roof.")
    async with account.db.transaction() as conn:
        await append_message(conn, "slow", "I fixed the boiler.")
        await memory.add("I fixed the fence.")
        assert len(await search_texts(memory, "fixed")) == 2
    assert (await search_texts(memory, "boiler"))[0] == "I fixed the boiler."


async def test_another_process_deletion_voids_the_cached_index(memory, account, cli):
    await memory.add([{"content": "I fixed the roof."}, {"content": "I fixed the fence."}])
    assert await count_passages(account) == 2
    await asyncio.to_thread(cli, "forget", "fence", "-u", "alice", "--yes")
    assert await count_passages(account) == 1
    await asyncio.to_thread(cli, "erase", "-u", "alice", "--yes")
    await memory.add("I fixed the kettle.")
    assert await search_texts(memory, "fixed") == ["I fixed the kettle."]
    assert await count_passages(account) == 1


async def test_a_restore_voids_the_cached_index(memory, settings, tmp_path):
    await memory.add("I fixed the roof.")
    await create_backup(settings, tmp_path / "backup.zip")
    await memory.add("I fixed the fence.")
    await memory.search("fence")
    await restore_backup(settings, tmp_path / "backup.zip", replace=True)
    await memory.add("I fixed the kettle.")  # It gets the id of the message about the fence.
    assert (await search_texts(memory, "kettle"))[0] == "I fixed the kettle."


async def test_transaction_ids_from_another_server_are_read_once(memory, sql, read_row_counts):
    await memory.add("I fixed the roof.")
    sql("UPDATE passages SET written_by = '9000000000'")
    for _ in range(2):
        assert await search_texts(memory, "roof") == ["I fixed the roof."]
    assert read_row_counts == [1]


async def test_forgetting_and_erasing_drop_the_cached_index(memory, account):
    for delete in (lambda: memory.forget("roof"), memory.erase):
        await memory.add("I fixed the roof.")
        await memory.search("roof")
        assert (account.db.url, "alice") in corpus._cache
        await delete()
        assert (account.db.url, "alice") not in corpus._cache


@pytest.mark.parametrize("seed", range(3))
async def test_an_updated_index_ranks_like_a_new_one(account, ollama, seed, monkeypatch):
    monkeypatch.setattr(passage_changes, "BATCH_ROWS", 3)
    monkeypatch.setattr(corpus, "_MAX_INLINE_PASSAGES", 10)
    rng, memory = random.Random(seed), Memory("alice")
    chat = Chat("chat", "alice")
    for _ in range(12):
        text = f"The {' and the '.join(rng.choices(NOUNS, k=3))} broke."
        if (draw := rng.random()) < 0.3:
            await chat.invoke(text)
        else:
            ollama.embed_status = 500 if draw < 0.5 else 200
            message = {"content": text * rng.choice([1, 30]), "name": rng.choice(["Ana", None])}
            await memory.add(message, conversation=rng.choice("ab"))
            await memory.search(rng.choice(NOUNS))
            ollama.embed_status = 200
    query = f"What did Ana say about the {rng.choice(NOUNS)}?"
    updated = {hit.id: hit.score for hit in await memory.search(query, limit=100)}
    corpus.drop_cached_index(account)
    fresh = {hit.id: hit.score for hit in await memory.search(query, limit=100)}
    assert len(fresh) >= 12
    assert updated == pytest.approx(fresh, abs=1e-4)


def test_postings_find_each_row_once_across_segments():
    rng, postings, expected = random.Random(0), Postings(), {noun: {} for noun in NOUNS}
    for row in range(300):
        counts = {noun: rng.randint(1, 3) for noun in rng.sample(NOUNS, rng.randint(0, 4))}
        terms = [(noun if n == 1 else f"{noun}:{n}").encode() for noun, n in counts.items()]
        postings = postings.add_terms(hash_terms(terms), np.full(len(terms), row))
        for noun, count in counts.items():
            expected[noun][row] = count
    assert 1 < len(postings.segments) < 5
    for noun in NOUNS:
        assert sorted(zip(*postings.find_rows([noun]), strict=True)) == [*expected[noun].items()]
    assert list(postings.find_rows(NOUNS[:2])[0]) == sorted(expected["roof"] | expected["boiler"])


@pytest.mark.parametrize("dimensions", [3, 384, 1000])
def test_two_tables_that_extend_one_keep_their_own_vectors(dimensions):
    vectors = np.random.default_rng(0).standard_normal((23, dimensions))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def add_rows(table, rows):
        encoded = encode_vectors([HalfVector(vectors[row]).to_binary() for row in rows])
        return table.add_vectors(np.array(rows), encoded)

    shared = add_rows(add_rows(VectorTable.create_empty(dimensions), range(20)), [20])
    for table in [add_rows(shared, [21]), add_rows(shared, [22])]:
        assert table.get_vectors(np.arange(22)) == pytest.approx(vectors[table.rows], abs=0.005)
        assert table.compute_distances(vectors[table.rows[-1]])[-1] == 0
