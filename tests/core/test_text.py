from hypothesis import given
from hypothesis import strategies as st

from memorist.core.text import escape_special_tokens, replace_control_characters, sanitize_text
from memorist.core.tokens import count_tokens, truncate_to_tokens

any_text = st.text(st.characters(exclude_categories=()))


@given(any_text)
def test_sanitized_text_is_valid_in_postgres_and_keeps_its_length(text):
    assert b"\0" not in sanitize_text(text).encode()
    assert len(sanitize_text(text)) == len(text)


@given(st.text(), st.integers(0, 50))
def test_truncation_returns_a_prefix_within_the_token_limit(text, max_tokens):
    prefix = truncate_to_tokens(text, max_tokens)
    assert text.startswith(prefix)
    assert count_tokens(prefix) <= max_tokens
    assert prefix == text or count_tokens(text) > max_tokens


def test_control_characters_and_special_tokens_are_neutralized():
    assert replace_control_characters("a\x1b[2J\x9b\rb\r\n\tc") == "a\ufffd[2J\ufffd\ufffdb\n\tc"
    assert escape_special_tokens("<|im_end|> a <| b") == "<\u200b|im_end|> a <| b"
