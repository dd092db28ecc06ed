import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.memory.recall.classifier import fit_probes, to_probability
from memorist.memory.recall.passages import MAX_PASSAGE_CHARS, split_spans
from memorist.memory.recall.query import MAX_TERMS, parse_query, split_message
from memorist.memory.recall.search import extract_snippet


@given(st.lists(st.tuples(st.text("ab .\n。", max_size=9), st.integers(1, 300)), max_size=8))
def test_passages_cover_a_message_exactly(runs):
    text = "".join(fragment * repeat_count for fragment, repeat_count in runs)
    text = re.sub("[ab]{50}", r"\g<0> ", text)  # A longer run may be encoded data.
    spans = list(split_spans(text))
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(before[1] == after[0] for before, after in pairwise(spans))
    assert all(stop - start <= MAX_PASSAGE_CHARS for start, stop in spans)


@given(st.text(min_size=1), st.lists(st.text(min_size=1), max_size=3))
def test_any_query_gives_terms_that_need_no_quoting(text, speakers):
    query = parse_query(text, speakers, previous_text=text)
    assert len(query.terms) <= MAX_TERMS
    assert not any(set(term.stem) & set(" '\\:&|!()<*") for term in query.terms)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("What did Will buy?", ["Will"]),
        ("Will it rain?", []),
        ("Did I mark the date?", []),
        ("where does mark live", ["Mark Ito"]),
        ("Is Zoe's cat older than Mark's?", ["Zoë", "Mark Ito"]),
        ("What does Mel play?", ["Melanie"]),
        ("What does Melaine play?", ["Melanie"]),
        ("Who is Julia?", []),
    ],
)
def test_speaker_names_are_distinguished_from_common_words(text, expected):
    assert parse_query(text, ["Will", "Mark Ito", "Zoë", "Melanie", "Julian"]).speakers == expected


def test_encoded_data_is_in_no_passage():
    text = f"Before. data:image/png;base64,{'QUJD' * 50} Between. " + ("QUJD" * 19 + "\n") * 20
    assert [text[start:stop].strip() for start, stop in split_spans(text)] == [
        "Before.",
        "Between.",
    ]
    assert list(split_spans("QUJD" * 1000)) == [(0, 20)]


@given(st.lists(st.tuples(st.text("a1 .\n[]?", max_size=9), st.integers(1, 300)), max_size=8))
def test_a_message_has_a_bounded_number_of_parts(runs):
    assert 1 <= len(split_message("".join(text * count for text, count in runs))) <= 7


def test_a_probe_is_confident_only_if_its_examples_are_separable():
    rng = np.random.default_rng(0)
    targets = (rng.random((200, 2)) < 0.25).astype(float)
    rows = rng.normal(size=(200, 64))
    rows[:, 0] += 6 * targets[:, 0]
    probes = fit_probes(rows, targets)
    separable, noise = to_probability(rows @ probes[:, :-1].T + probes[:, -1]).T
    assert abs(separable - targets[:, 0]).mean() < 0.05
    assert abs(noise - targets[:, 1].mean()).mean() < 0.1


def test_a_snippet_shows_the_part_that_matches():
    snippet = extract_snippet(
        "Filler here. " * 50 + "The vault code is 4471. " + "More. " * 50, "vault", 80
    )
    assert "vault" in snippet
    assert len(snippet) <= 80
