"""An immutable inverted index from a term's hash to the rows of the passages that contain it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memorist.memory.recall.columns import Array
from memorist.store.passages import MAX_TERM_COUNT, format_term

_MERGE_RATIO = 8
_COUNTS = range(1, MAX_TERM_COUNT + 1)


@dataclass(frozen=True, slots=True)
class Postings:
    """Segments of sorted hashes with their rows. Each is much smaller than the one before it."""

    segments: tuple[tuple[Array, Array], ...] = ()

    @property
    def byte_count(self) -> int:
        return sum(hashes.nbytes + rows.nbytes for hashes, rows in self.segments)

    def add_terms(self, hashes: Array, rows: Array) -> "Postings":
        """Return a copy in which each of `hashes` also leads to its entry of `rows`."""
        segments, rows = list(self.segments), rows.astype(np.int32)
        while segments and len(hashes) * _MERGE_RATIO > len(segments[-1][0]):
            old_hashes, old_rows = segments.pop()
            hashes, rows = np.concatenate((old_hashes, hashes)), np.concatenate((old_rows, rows))
        order = np.argsort(hashes)
        return Postings((*segments, (hashes[order], rows[order])) if len(order) else self.segments)

    def find_rows(self, variants: Sequence[str]) -> tuple[Array, Array]:
        """Return the rows that contain any of a term's `variants`, and its count in each."""
        keys = hash_terms([format_term(v, count).encode() for v in variants for count in _COUNTS])
        found, counts = [np.empty(0, np.intp)], [0]
        for hashes, rows in self.segments:
            starts, stops = hashes.searchsorted(keys), hashes.searchsorted(keys, "right")
            for index in (starts < stops).nonzero()[0].tolist():
                found.append(rows[starts[index] : stops[index]])
                counts.append(_COUNTS[index % len(_COUNTS)])
        all_rows, all_counts = np.concatenate(found), np.array(counts).repeat([*map(len, found)])
        if len(variants) == 1:
            return all_rows, all_counts
        distinct_rows, indexes = np.unique(all_rows, return_index=True)
        return distinct_rows, all_counts[indexes]


def hash_terms(terms: Sequence[bytes]) -> Array:
    """Return 64-bit hashes, which are valid only in this process."""
    return np.fromiter(map(hash, terms), np.int64, len(terms))
