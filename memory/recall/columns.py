"""Column arrays, which numpy ranks without a Python loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]


def lookup_values(keys: Array, values: Array, search_keys: Array, default: float = 0) -> Array:
    """Return the value of each of `search_keys`, or else `default`. `keys` must be sorted."""
    if not len(keys):
        return np.full(search_keys.shape, default)
    indexes = np.minimum(keys.searchsorted(search_keys), len(keys) - 1)
    return np.where(keys[indexes] == search_keys, values[indexes], default)


def concatenate_columns(tables: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def select_top(values: Array, scores: Array, count: int) -> Array:
    """Return the `count` of `values` with the highest `scores`, in no particular order."""
    return values if len(values) <= count else values[np.argpartition(-scores, count)[:count]]
