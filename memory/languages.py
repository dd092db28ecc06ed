"""Language identification, lemmas and stems. Each library loads on first use."""

import functools
from typing import Any

import Stemmer

from memorist.memory.words import fold_text

_STEMMED_LANGUAGES = """ar ca cs da de el en es et eu fa fi fr ga hi hu hy id it lt ne nl no pl pt
    ro ru sr sv ta tr uk""".split()  # noqa: SIM905
_DICTIONARIES = {
    code: code
    for code in """ar bg ca cs cy da de el en es et fa fi fr ga he hi hu hy id is it ka lt lv mk ml
    nl pl pt ro ru sk sl sq sv sw tl tr uk""".split()  # noqa: SIM905
} | {"no": "nb", "sr": "hbs", "hr": "hbs"}
_MAX_LANGUAGES = 2
_MIN_RELATIVE_PROBABILITY = 0.3


@functools.cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(sorted({*_STEMMED_LANGUAGES, *_DICTIONARIES}))
    return identifier


def detect_languages(text: str) -> tuple[str, ...]:
    """Return the likely ISO 639-1 codes. ASCII text that may be English counts as English."""
    ranking = _load_identifier().rank(text)
    min_probability = ranking[0][1] * _MIN_RELATIVE_PROBABILITY
    likely = [code for code, probability in ranking if probability >= min_probability]
    return ("en",) if "en" in likely and text.isascii() else tuple(likely[:_MAX_LANGUAGES])


def get_lemma(word: str, language: str) -> str:
    """Return the folded dictionary form of `word`, or the folded `word` if there is none."""
    import simplemma

    if dictionary := _DICTIONARIES.get(language):
        word = simplemma.lemmatize(word, dictionary, low_memory=True)
    return fold_text(word)


def is_dictionary_word(word: str, language: str) -> bool | None:
    """Return whether `word` is in the dictionary of `language`, or None without a dictionary."""
    import simplemma

    dictionary = _DICTIONARIES.get(language)
    return simplemma.is_known(word, dictionary, low_memory=True) if dictionary else None


def get_stem(word: str, language: str) -> str:
    """Return the folded Snowball stem of `word`, or the folded `word` without a stemmer."""
    if language in _STEMMED_LANGUAGES:
        # A stemmer can't be shared between threads, and one without a cache is cheap to create.
        word = Stemmer.Stemmer(language, 0).stemWord(word.lower())
    return fold_text(word)
