import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.errors import InvalidInput, TooLarge
from memorist.memory.importers import json_stream

TEXT = st.text(st.sampled_from('a é"\\\n\x00,]😀\ud83d'), max_size=30)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=4)


def read_values(text):
    return [value for _, value in json_stream.iter_json_values(io.StringIO(text), "f")]


@given(RECORDS, st.integers(1, 40), st.sampled_from([None, 2]), st.booleans())
def test_values_are_independent_of_chunk_boundaries(records, chunk_chars, indent, escaped):
    options = {"indent": indent, "ensure_ascii": escaped}
    with patch.object(json_stream, "CHUNK_CHARS", chunk_chars):
        assert read_values(json.dumps(records, **options)) == records
        assert (
            read_values("\n".join(json.dumps(record, **options) for record in records)) == records
        )


@given(RECORDS, st.data())
def test_a_truncated_array_is_rejected(records, data):
    text = json.dumps(records)
    with pytest.raises(InvalidInput, match="line 1"):
        read_values(text[: data.draw(st.integers(1, len(text) - 1))])


@pytest.mark.parametrize("chunk_chars", [3, 1000])
def test_a_syntax_error_reports_line_and_column(chunk_chars, monkeypatch):
    monkeypatch.setattr(json_stream, "CHUNK_CHARS", chunk_chars)
    with pytest.raises(InvalidInput, match=r"f, line 3: .* line 4, column 7"):
        read_values('{"a": 1}\n\n{"a": 1,\n "b": oops}\n')


@given(st.integers(1, 40), st.integers(1, 17))
def test_an_invalid_line_before_the_last_yields_its_error(chunk_chars, length):
    line = '{"a": "b", "c": 1}'
    with patch.object(json_stream, "CHUNK_CHARS", chunk_chars):
        error, *values = read_values("\n".join([line[:length], line, line]))
    assert str(error).startswith("f, line 1: This is not valid JSON")
    assert values == [json.loads(line)] * 2


def test_a_line_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARS", 100)
    text = io.StringIO(json.dumps({"a": "x" * 10_000}))
    with pytest.raises(TooLarge, match="100 characters"):
        list(json_stream.iter_json_values(text, "f"))
    assert text.tell() == 100


@pytest.mark.parametrize("text", ["[" * 100_000, '{"a": ' + "9" * 5000 + "}"], ids=["deep", "long"])
def test_excessive_nesting_or_digits_are_rejected(text):
    with pytest.raises(TooLarge):
        read_values(text)
