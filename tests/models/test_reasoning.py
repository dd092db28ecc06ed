import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.events import Retraction, Text
from memorist.models.reasoning import ReasoningSplitter


def split_chunks(chunks, **options):
    splitter, emitted_text = ReasoningSplitter(**options), ""
    for delta in [
        p for chunk in chunks for p in splitter.feed_text(chunk)
    ] + splitter.flush_buffer():
        if isinstance(delta, Retraction):
            emitted_text = ""
        elif isinstance(delta, Text):
            emitted_text += delta.text
    assert emitted_text.strip() == splitter.text
    return splitter.text, splitter.reasoning


@pytest.mark.parametrize(
    ("raw", "text", "reasoning"),
    [
        ("<think>a</think>\n\nb", "b", "a"),
        ("a</think>b", "b", "a"),
        ("b <think>a", "b", "a"),
        ("1 < 2 <thin", "1 < 2 <thin", ""),
        ("Models write `<think>` and `</think>`.", "Models write `<think>` and `</think>`.", ""),
        ("```\n</think>\n```", "```\n</think>\n```", ""),
        ("use `x` here</think>b", "b", "use `x` here"),
    ],
)
def test_tags_split_a_reply(raw, text, reasoning):
    assert split_chunks([raw]) == (text, reasoning)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "a", " ", "`", "</t"])), st.booleans())
def test_chunk_boundaries_do_not_change_the_result(parts, buffer_text):
    raw = "".join(parts)
    assert split_chunks(raw, buffer_text=buffer_text) == split_chunks([raw])
