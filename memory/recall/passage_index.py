"""An immutable copy of one user's passages, without their text, which searches read.

A passage is identified by its row in the columns. An update returns a new index with the same rows
first, so a running search is never disturbed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TypeVar
from uuid import UUID

import numpy as np

from memorist.memory.recall.columns import Array, Columns, concatenate_columns, lookup_values
from memorist.memory.recall.passages import Trait
from memorist.memory.recall.postings import Postings, hash_terms
from memorist.memory.recall.vector_table import VectorTable, encode_vectors
from memorist.store.passage_changes import PassageRow

T = TypeVar("T")

PART_BITS = 16
"""A passage's `key` is its message's id, and then this many bits for its part."""
POSITION_BITS = 28
"""A passage's `place` is its conversation's number, and then this many bits for its position."""
MAX_SPEAKERS = 200

_STORED_TYPES = {
    "position": np.int32,
    "seconds": np.float64,
    "traits": np.int16,
    "size": np.int16,
    "start": np.int32,
    "stop": np.int32,
    "message_bytes": np.int32,
    "embedder": np.int32,
}
_COLUMN_TYPES = _STORED_TYPES | dict.fromkeys(("key", "place", "speaker", "vector_index"), np.int64)


@dataclass(frozen=True, slots=True)
class PassageBatch:
    """Decoded rows. `vectors` has, by embedder key, their encoded vectors and `offset`s."""

    columns: Columns
    conversation_ids: Sequence[bytes]
    speakers: Sequence[str]
    term_hashes: Array
    vectors: dict[int, Columns]

    @classmethod
    def decode_rows(cls, rows: Sequence[PassageRow]) -> "PassageBatch":
        fields = dict(zip(PassageRow._fields, zip(*rows, strict=True), strict=True))
        columns: Columns = {
            name: np.array(fields[name], kind) for name, kind in _STORED_TYPES.items()
        }
        columns["key"] = (np.array(fields["message_id"]) << PART_BITS) + fields["part"]
        terms = [text.split() for text in fields["terms"]]
        columns["term_count"] = np.array([*map(len, terms)])
        vectors = {}
        for embedder in {*fields["embedder"]} - {0}:
            offsets = np.flatnonzero(columns["embedder"] == embedder)
            stored_vectors = [fields["vector"][offset] for offset in offsets.tolist()]
            vectors[embedder] = encode_vectors(stored_vectors) | {"offset": offsets}
        term_hashes = hash_terms([*chain.from_iterable(terms)])
        return cls(columns, fields["conversation_id"], fields["speaker"], term_hashes, vectors)


def _create_empty_columns() -> Columns:
    return {name: np.empty(0, kind) for name, kind in _COLUMN_TYPES.items()}


@dataclass(frozen=True)
class PassageIndex:
    columns: Columns = field(default_factory=_create_empty_columns)
    conversation_numbers: dict[bytes, int] = field(default_factory=dict)
    speaker_numbers: dict[str, int] = field(default_factory=dict)
    postings: Postings = field(default_factory=Postings)
    vector_tables: dict[int, VectorTable] = field(default_factory=dict)
    """By embedder key. The column `vector_index` points into the table of a row's `embedder`."""

    def __len__(self) -> int:
        return len(self.columns["key"])

    @property
    def byte_count(self) -> int:
        # Doubled for the sort orders.
        column_bytes = 2 * sum(column.nbytes for column in self.columns.values())
        vector_bytes = sum(table.byte_count for table in self.vector_tables.values())
        return column_bytes + vector_bytes + self.postings.byte_count

    @property
    def message_count(self) -> int:
        return len(self._place_order[0])

    @cached_property
    def speakers(self) -> list[str]:
        """Up to `MAX_SPEAKERS` names. An attachment's name is none."""
        is_said = self.columns["traits"] & int(Trait.ATTACHMENT) == 0
        counts = np.bincount(self.columns["speaker"][is_said], minlength=len(self.speaker_numbers))
        return sorted(n for n, i in self.speaker_numbers.items() if n and counts[i])[:MAX_SPEAKERS]

    @cached_property
    def key_order(self) -> tuple[Array, Array]:
        """The sorted keys, and their rows."""
        rows = np.argsort(self.columns["key"], kind="stable")
        return self.columns["key"][rows], rows

    @cached_property
    def _place_order(self) -> tuple[Array, Array]:
        """The sorted places of each message's first passage, and their rows."""
        keys, rows = self.key_order
        rows = rows[keys & (1 << PART_BITS) - 1 == 0]
        rows = rows[np.argsort(self.columns["place"][rows], kind="stable")]
        return self.columns["place"][rows], rows

    def find_key_rows(self, keys: Array) -> Array:
        """Return the row of each of `keys`, or -1."""
        return lookup_values(*self.key_order, keys, -1)

    def find_place_rows(self, places: Array) -> Array:
        """Return the row of the first passage of the message at each of `places`, or -1."""
        return lookup_values(*self._place_order, places, -1)

    def get_first_place(self, conversation_id: UUID) -> int:
        """Return the place of the conversation's position 0, which is negative if it is unknown."""
        return self.conversation_numbers.get(conversation_id.bytes, -1) << POSITION_BITS

    def add_batches(self, batches: Sequence[PassageBatch]) -> "PassageIndex":
        """Return an index with the passages of `batches`. A known one can only get a new vector."""
        conversations, speakers = dict(self.conversation_numbers), dict(self.speaker_numbers)
        added = concatenate_columns([batch.columns for batch in batches])
        numbers = _assign_numbers(conversations, (c for b in batches for c in b.conversation_ids))
        added["place"] = (numbers << POSITION_BITS) + added["position"]
        added["speaker"] = _assign_numbers(speakers, (s for b in batches for s in b.speakers))
        added["embedder"][:] = 0  # Set with the vector.
        added["vector_index"] = np.full(len(numbers), -1)

        rows = self.find_key_rows(added["key"])
        is_new = rows < 0
        rows[is_new] = len(self) + np.arange(is_new.sum())
        columns = concatenate_columns([self.columns, {n: c[is_new] for n, c in added.items()}])
        is_new_term = is_new.repeat(added["term_count"])
        postings = self.postings.add_terms(
            np.concatenate([batch.term_hashes for batch in batches])[is_new_term],
            rows.repeat(added["term_count"])[is_new_term],
        )
        tables = self._add_vectors(columns, rows, batches)
        return PassageIndex(columns, conversations, speakers, postings, tables)

    def _add_vectors(
        self, columns: Columns, rows: Array, batches: Sequence[PassageBatch]
    ) -> dict[int, VectorTable]:
        """Return the tables with the vectors of `batches`, and point `columns` at them."""
        parts: dict[int, list[Columns]] = {}
        start = 0
        for batch in batches:
            for embedder, encoded in batch.vectors.items():
                batch_rows = rows[start + encoded["offset"]]
                parts.setdefault(embedder, []).append(encoded | {"row": batch_rows})
            start += len(batch.speakers)
        tables = dict(self.vector_tables)
        for embedder, encoded_parts in parts.items():
            encoded = concatenate_columns(encoded_parts)
            if not (is_changed := columns["embedder"][encoded["row"]] != embedder).all():
                encoded = {name: column[is_changed] for name, column in encoded.items()}
            table = tables.get(embedder) or VectorTable.create_empty(encoded["codes"].shape[1])
            columns["embedder"][encoded["row"]] = embedder
            columns["vector_index"][encoded["row"]] = len(table.rows) + np.arange(is_changed.sum())
            tables[embedder] = table.add_vectors(encoded["row"], encoded)
        return {key: table for key, table in tables.items() if (columns["embedder"] == key).any()}


def _assign_numbers(numbers: dict[T, int], values: Iterable[T]) -> Array:
    """Return the entry of `numbers` for each of `values`, adding those that are missing."""
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
