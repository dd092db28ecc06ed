"""Generates synthetic English chat whose nouns follow a Zipf distribution."""

import functools
import json
import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any
from uuid import UUID

MESSAGES_PER_CONVERSATION = 40
USER_WORDS = 25
REPLY_WORDS = 60

_VOCABULARY_SIZE = 30_000
# The sentence templates supply the most frequent words.
_SKIPPED_RANKS = 30
_NOUNS = """
    house work friend money school family car week city book water food phone door table office
    window street letter market kitchen ticket river project meeting dinner lesson picture station
    bridge forest island engine budget coffee holiday museum library camera bottle jacket mirror
    basket candle ladder pillow carpet harbor castle desert valley tunnel wallet helmet recipe
    concert contract printer battery balcony curtain blanket bakery factory airport theater
    """.split()  # noqa: SIM905
_MESSAGE_TEMPLATES = (
    "I took my {} to the {} with a {}.",
    "My {} is next to the {} in the {}.",
    "We talked about the {} and the {} after the {}.",
    "I bought a {} for the {} because of the {}.",
    "The {} at our {} needs a new {}.",
    "I have been thinking about a {} near the {} or the {}.",
)
_REPLY_TEMPLATES = (
    "A {} often helps with the {} and the {}.",
    "You could try the {} before the {}, and then check the {}.",
    "Most people keep the {} apart from the {} and the {}.",
    "That depends on the {}, the {} and the size of the {}.",
)
_QUESTION_TEMPLATES = (
    "What did I say about the {} and the {}?",
    "Where is my {} for the {}?",
    "Why did I need a {} at the {}?",
)

MessageRecord = dict[str, Any]


class TextGenerator:
    """A seeded text source. With `english`, it uses only real words, which need few tokens."""

    def __init__(self, seed: int = 0, *, english: bool = False) -> None:
        self._rng = random.Random(seed)
        self._nouns, self._weights = _build_vocabulary(len(_NOUNS) if english else _VOCABULARY_SIZE)

    def generate_message(self, words: int = USER_WORDS) -> str:
        return self._generate_text(_MESSAGE_TEMPLATES, words)

    def generate_reply(self, words: int = REPLY_WORDS) -> str:
        return self._generate_text(_REPLY_TEMPLATES, words)

    def generate_question(self) -> str:
        return self._generate_text(_QUESTION_TEMPLATES, 1)

    def generate_history(self, message_count: int) -> Iterator[MessageRecord]:
        """Yield `message_count` records in the native import format."""
        for index in range(message_count):
            is_user = index % 2 == 0
            words = self._rng.randint(1, 2 * (USER_WORDS if is_user else REPLY_WORDS) - 1)
            yield {
                "conversation": f"chat-{index // MESSAGES_PER_CONVERSATION}",
                "id": str(UUID(int=self._rng.getrandbits(128))),
                "role": "user" if is_user else "assistant",
                "content": self.generate_message(words) if is_user else self.generate_reply(words),
                "at": 1_700_000_000 + 60 * index,
            }

    def _generate_text(self, templates: tuple[str, ...], words: int) -> str:
        sentences: list[str] = []
        while not sentences or words > 5:
            nouns = self._rng.choices(self._nouns, cum_weights=self._weights, k=3)
            sentences.append(self._rng.choice(templates).format(*nouns))
            words -= sentences[-1].count(" ") + 1
        return " ".join(sentences)


def write_history(path: Path, message_count: int, *, english: bool = False) -> Path:
    """Write `message_count` synthetic messages to `path` as JSON Lines, and return `path`."""
    records = TextGenerator(english=english).generate_history(message_count)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


@functools.cache
def _build_vocabulary(size: int) -> tuple[list[str], list[float]]:
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    pseudowords = ["".join(rng.choices(syllables, k=3)) for _ in range(size - len(_NOUNS))]
    weights = accumulate(1 / (rank + _SKIPPED_RANKS) for rank in range(size))
    return _NOUNS + pseudowords, list(weights)
