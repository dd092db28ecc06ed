"""Finds which of a history's speakers a query names."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from memorist.memory.recall.tokenizer import STOP_WORDS, split_words

_WORD = re.compile(r"(\w\w+)(['’]s\b)?")
_MIN_NICKNAME_CHARS = 3
_MIN_FUZZY_CHARS = 5
_MIN_SIMILARITY = 0.82


def resolve_speakers(text: str, speakers: Sequence[str]) -> tuple[list[str], str]:
    """Return the `speakers` that `text` names, and `text` with those names in the first person."""
    if not speakers or not text:
        return [], text
    speakers_by_word: dict[str, list[str]] = {}
    for speaker in speakers:
        for word in split_words(speaker):
            speakers_by_word.setdefault(word, []).append(speaker)
    named: dict[str, None] = {}

    def replace_name(match: re.Match[str]) -> str:
        word = "".join(split_words(match[1]))
        # "Will" and "Mark" are names, but "will" is not, nor "mark" where names have capitals.
        is_lowercase = match[1].islower() and not text[1:].islower()
        is_capitalized = match.start() > 0 and match[1].istitle()
        if is_capitalized and word not in speakers_by_word and word not in STOP_WORDS:
            word = _resolve_name(word, list(speakers_by_word))
        if word not in speakers_by_word or (word in STOP_WORDS and not is_capitalized):
            return match[0]
        if is_lowercase and not any(speaker.islower() for speaker in speakers_by_word[word]):
            return match[0]
        named.update(dict.fromkeys(speakers_by_word[word]))
        return "my" if match[2] else "I"

    first_person_text = _WORD.sub(replace_name, text)
    return list(named), re.sub(r"\bI (I|my)\b", r"\1", first_person_text)


def _resolve_name(word: str, names: list[str]) -> str:
    """Return the only name that `word` abbreviates ("Mel") or misspells, or else `word`."""
    # "Dan" may be "Daniel", but "Julia" is not "Julian".
    matches = [name for name in names if name.startswith(word) and len(name) > len(word) + 1]
    if not matches and len(word) >= _MIN_FUZZY_CHARS:
        candidates = [name for name in names if (name[0], name[-1]) == (word[0], word[-1])]
        matches = get_close_matches(word, candidates, cutoff=_MIN_SIMILARITY)
    return matches[0] if len(matches) == 1 and len(word) >= _MIN_NICKNAME_CHARS else word
