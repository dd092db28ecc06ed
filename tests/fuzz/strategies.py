"""Hypothesis strategies that corrupt valid input, and the check on the resulting errors."""

import copy
import os
from contextlib import contextmanager

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from memorist.core.errors import MemoristError

INVALID_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, 10**30, 1.5, -1e300, float("nan"), float("inf")),
    *("", " ", "x", "\0", "\ud83d", "9" * 400, "0001-01-01T00:00:00+14:00", "9999-12-31"),
    *([], [[]], [None], [7], ["x"], [{}], {}, {"\0": "\ud83d"}, {"x": {"x": 1}}),
]


def configure_examples(default_count):
    """Run `default_count` seeded examples, or FUZZ_EXAMPLES random ones if that is set."""
    requested_count = int(os.environ.get("FUZZ_EXAMPLES", 0))
    return settings(
        max_examples=requested_count or default_count,
        derandomize=not requested_count,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def splice_fragments(draw, samples, fragments):
    """Draw one of `samples` with up to four slices replaced by `fragments`."""
    text = draw(st.sampled_from(samples))
    edits = st.tuples(st.integers(0, len(text)), st.integers(0, 8), st.sampled_from(fragments))
    for offset, width, fragment in draw(st.lists(edits, max_size=4)):
        text = text[:offset] + fragment + text[offset + width :]
    return text


@st.composite
def inject_invalid_values(draw, valid_value):
    """Draw a copy of `valid_value` with up to three nested values replaced."""
    value = copy.deepcopy(valid_value)
    for container, key in draw(
        st.lists(st.sampled_from(list(_iter_slots(value))), min_size=1, max_size=3)
    ):
        container[key] = copy.deepcopy(draw(st.sampled_from(INVALID_VALUES)))
    return value


def _iter_slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _iter_slots(value[key])


@contextmanager
def allow_clean_error():
    """Suppress a `MemoristError` after asserting that its message is one short line."""
    try:
        yield
    except MemoristError as error:
        line = str(error)
        assert "\n" not in line and len(line.encode()) < 1500, line[:2000]
