"""Loads what release 0.1.0 recorded, and compares it with current values."""

import json
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"


def load_fixture(name):
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def assert_contains(actual, expected, path="", *, ignored_keys=()):
    """Assert equality, except that a dict in `actual` may have additional keys."""
    if isinstance(expected, dict):
        children = [key for key in expected if key not in ignored_keys]
        assert set(children) <= set(actual), path
    elif isinstance(expected, list):
        children = range(len(expected))
        assert len(actual) == len(expected), path
    else:
        children = []
        assert actual == expected, path
    for key in children:
        assert_contains(actual[key], expected[key], f"{path}/{key}", ignored_keys=ignored_keys)
