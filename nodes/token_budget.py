"""Divides the model's context among the system message, tools, recall, window and reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from memorist.core.errors import TooLarge
from memorist.core.limits import RECALL_TOKENS
from memorist.nodes.window import Turn

RECALL_FRACTION = 0.15
REPLY_FRACTION = 0.125
REPLY_TOKENS = 1024
# Fractions of `TokenBudget.window_capacity`.
SUMMARIZE_THRESHOLD = 0.4
PRUNE_THRESHOLD = 0.5
PRUNE_TARGET = 0.2


@dataclass(frozen=True, slots=True)
class TokenBudget:
    context_tokens: int
    fixed_tokens: int
    """The size of the parts of every prompt: the system message, the tools and the date."""
    has_recall: bool

    @property
    def window_capacity(self) -> int:
        """The tokens that remain after the fixed parts and recall."""
        return self.context_tokens - self.fixed_tokens - self._max_recall_tokens

    @property
    def _max_recall_tokens(self) -> int:
        if not self.has_recall:
            return 0
        return min(RECALL_TOKENS, int(self.context_tokens * RECALL_FRACTION))

    def get_free_tokens(self, current: Turn) -> int:
        """Return the tokens for recall, window and tool results, after `current` and a reply."""
        reply_tokens = min(REPLY_TOKENS, int(self.context_tokens * REPLY_FRACTION))
        return self.context_tokens - self.fixed_tokens - reply_tokens - current.token_count

    def get_recall_tokens(self, current: Turn) -> int:
        return max(0, min(self._max_recall_tokens, self.get_free_tokens(current)))

    def trim_window(self, window: Sequence[Turn], current: Turn) -> list[Turn]:
        """Return all of `window` up to `PRUNE_THRESHOLD`, and otherwise its newest turns.

        Pruning invalidates the prompt cache, so it goes down to `PRUNE_TARGET` and is rare.
        """
        available_tokens = self.get_free_tokens(current) - self.get_recall_tokens(current)
        max_tokens = min(self.window_capacity * PRUNE_THRESHOLD, available_tokens)
        sizes = [turn.token_count for turn in window]
        if sum(sizes) <= max(max_tokens, 0):
            return list(window)
        # A follow-up refers to the last turn, so that turn stays if it fits.
        target_tokens = min(max_tokens, max(self.window_capacity * PRUNE_TARGET, sizes[-1]))
        kept_count = sum(total <= target_tokens for total in accumulate(reversed(sizes)))
        return list(window[len(window) - kept_count :])

    def build_overflow_error(self, current: Turn) -> TooLarge:
        max_tokens = max(0, self.get_free_tokens(current) + current.token_count)
        return TooLarge(
            f"The message is about {current.token_count} tokens, and the context of "
            f"{self.context_tokens} tokens has room for about {max_tokens} beside the system "
            "prompt, the tools and a reply. Send less, or give the agent a larger context."
        )
