"""Conservative token estimates, since Ollama exposes no tokenizer."""

import bisect
import math
import string

MESSAGE_OVERHEAD = 5

_LETTERS = (string.ascii_letters + " ").encode()
_DIGITS = string.digits.encode()
_ASCII = bytes(range(128))


def count_tokens(text: str) -> int:
    """Estimate by byte class: digits and punctuation cost about a token each, letters far less."""
    data = text.encode(errors="replace")
    non_letters = data.translate(None, _LETTERS)
    symbols = non_letters.translate(None, _DIGITS)
    non_ascii = len(symbols.translate(None, _ASCII))
    letters, digits = len(data) - len(non_letters), len(non_letters) - len(symbols)
    return math.ceil(
        letters / 4.7 + digits * 1.2 + (len(symbols) - non_ascii) * 0.7 + non_ascii * 0.6
    )


def truncate_to_tokens(text: str, max_tokens: int) -> str:
    """Return the longest prefix of `text` within `max_tokens`, at a word boundary if possible."""
    max_length = min(len(text), max(max_tokens, 0) * 5)
    lengths = range(max_length + 1)
    length = bisect.bisect_right(lengths, max_tokens, key=lambda n: count_tokens(text[:n])) - 1
    if length >= len(text):
        return text
    space_index = text.rfind(" ", length // 2, length + 1)
    return text[: space_index if space_index > 0 else max(length, 0)]
