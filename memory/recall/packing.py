"""Fits groups of quotes into a token budget."""

from collections.abc import Iterable, Sequence

from memorist.core.tokens import count_tokens, truncate_to_tokens
from memorist.core.types import Quote
from memorist.memory.recall.rendering import (
    BLOCK_FOOTER,
    BLOCK_HEADER,
    QuoteSource,
    format_heading,
    format_quote,
)

_MIN_TRUNCATED_TOKENS = 12


def pack_groups(groups: Iterable[Sequence[QuoteSource]], max_tokens: int) -> list[Quote]:
    """Return the quotes of `groups` that fit in `max_tokens`, in order, without duplicates."""
    remaining_tokens = max_tokens - count_tokens(f"{BLOCK_HEADER}\n{BLOCK_FOOTER}")
    packed: dict[str, Quote] = {}
    headings: set[str] = set()
    for group in groups:
        for source in group:
            if (key := _get_deduplication_key(source.quote)) in packed:
                continue
            quote, heading = source.build_quote(), format_heading(source.quote)
            heading_tokens = 0 if heading in headings else count_tokens(heading + "\n")
            if _count_line_tokens(quote) > (available_tokens := remaining_tokens - heading_tokens):
                if packed or not (truncated := _truncate_source(source, available_tokens)):
                    break
                quote = truncated
            packed[key] = quote
            headings.add(heading)
            remaining_tokens = available_tokens - _count_line_tokens(quote)
    return list(packed.values())


def _count_line_tokens(quote: Quote) -> int:
    return count_tokens(format_quote(quote) + "\n")


def _get_deduplication_key(quote: Quote) -> str:
    """Return a key that is equal for repeated text, and for a fact and its verbatim source."""
    speaker = "User" if quote.source.kind == "fact" else quote.speaker
    return f"{speaker}: {quote.text.casefold().strip(' .!')}"


def _truncate_source(source: QuoteSource, max_tokens: int) -> Quote | None:
    """Return a prefix of `source` within `max_tokens`, or None if too little would remain."""
    text = source.quote.text
    kept_tokens = max_tokens - (_count_line_tokens(source.build_quote()) - count_tokens(text)) - 1
    if source.quote.source.kind == "fact" or kept_tokens < _MIN_TRUNCATED_TOKENS:
        return None
    return source.slice_text(0, len(truncate_to_tokens(text, kept_tokens))).build_quote()
