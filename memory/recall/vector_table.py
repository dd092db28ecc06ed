"""An immutable table of one embedder's vectors, as 8-bit integers and as sign bits."""

from dataclasses import dataclass, field

import numpy as np

from memorist.memory.recall.columns import Array, Columns
from memorist.models.embeddings import Vectors

_HEADER_BYTES = 4
_WORD_BITS = 64
_GROWTH_FACTOR = 1.25


@dataclass(frozen=True, slots=True)
class VectorTable:
    """`rows` has each vector's passage row. `signs` has one array for each 64 dimensions."""

    rows: Array
    scales: Array
    signs: Array
    buffer: Array
    """Its first `len(rows)` entries times `scales` are the vectors. Later tables share it."""
    _append_token: list[None] = field(default_factory=lambda: [None])
    """Whoever pops it, which is atomic, may write to the unused part of `buffer`."""

    @classmethod
    def create_empty(cls, dimensions: int) -> "VectorTable":
        signs = pack_signs(codes := np.empty((0, dimensions), np.int8)).T
        return cls(np.empty(0, np.intp), np.empty(0, np.float32), signs, codes)

    @property
    def byte_count(self) -> int:
        return sum(array.nbytes for array in (self.rows, self.scales, self.signs, self.buffer))

    def add_vectors(self, rows: Array, encoded: Columns) -> "VectorTable":
        """Return a table that also has `encoded`, from `encode_vectors`, for the passage `rows`."""
        buffer, old_count = self.buffer, len(self.rows)
        count = old_count + len(rows)
        if count > len(buffer) or not self._take_append_token():
            capacity = max(count, round(old_count * _GROWTH_FACTOR))
            buffer = np.empty((capacity, buffer.shape[1]), np.int8)
            buffer[:old_count] = self.buffer[:old_count]
        buffer[old_count:count] = encoded["codes"]
        return VectorTable(
            np.concatenate((self.rows, rows)),
            np.concatenate((self.scales, encoded["scales"])),
            np.ascontiguousarray(np.concatenate((self.signs, encoded["signs"].T), axis=1)),
            buffer,
        )

    def get_vectors(self, indexes: Array) -> Vectors:
        """Return the vectors at `indexes`, and NaN for an index of -1."""
        vectors: Vectors = self.buffer.take(indexes, axis=0).astype(np.float32)
        vectors *= np.where(indexes < 0, np.float32(np.nan), self.scales[indexes])[:, None]
        return vectors

    def compute_distances(self, direction: Vectors) -> Array:
        """Return the Hamming distance between each vector's sign bits and those of `direction`."""
        distances = np.zeros(len(self.rows), np.int16)
        for words, word in zip(self.signs, pack_signs(direction[None])[0], strict=True):
            distances += np.bitwise_count(words ^ word)
        return distances

    def _take_append_token(self) -> bool:
        try:
            self._append_token.pop()
        except IndexError:
            return False
        return True


def encode_vectors(stored_vectors: list[bytes]) -> Columns:
    """Quantize equally long vectors in pgvector's binary format. Cosines change by about 0.001."""
    halves = np.frombuffer(b"".join(stored_vectors), ">f2").reshape(len(stored_vectors), -1)
    vectors = halves[:, _HEADER_BYTES // halves.itemsize :].astype(np.float32)
    scales = np.maximum(abs(vectors).max(axis=1), 1e-12) / np.iinfo(np.int8).max
    codes = np.rint(vectors / scales[:, None]).astype(np.int8)
    return {"codes": codes, "scales": scales, "signs": pack_signs(vectors)}


def pack_signs(vectors: Array) -> Array:
    count, dimensions = vectors.shape
    bits = np.zeros((count, dimensions + -dimensions % _WORD_BITS), bool)
    bits[:, :dimensions] = vectors > 0
    return np.packbits(bits, axis=1).view(np.uint64)
