"""Converts text to search terms: case-folded, stemmed, and split in scripts without spaces."""

import functools
import re
import unicodedata
from collections.abc import Iterable

import Stemmer

MAX_TERM_CHARS = 40
_VOWELS = "aeiou"

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic scripts write vowels as marks, which `\w` leaves out.
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:(?![{_UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_CLITIC = re.compile(r"['’](?:s|m|d|t|re|ve|ll)\b")
_REPEATED_LETTERS = re.compile(r"([a-z])\1{2,}")
_ASCII_FOLDING = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = parse_word_set(
    """a about after again all also am an and any are aren as at be because been before being both
    but by can could couldn did didn do does doesn doing don during each for from had has hasn have
    haven having he her here hers herself him himself his how i if im in into is isn it its itself
    ive just me might more most much my myself no nor not of on once only or other our ours out over
    own same she should so some such than that the their theirs them themselves then there these
    they this those through to too u until up ur us very was wasn we were weren what whats when
    where which while who whom whose why will with would wouldn you your yours
    yourself"""
)

# The stemmer knows endings only, and people ask "what did I buy" about "I bought".
_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """become/became begin/began/begun break/broke/broken bring/brought build/built
    buy/bought catch/caught child/children choose/chose/chosen come/came draw/drew/drawn
    drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feed/fed feel/felt
    fight/fought find/found fly/flew/flown forget/forgot/forgotten get/got/gotten give/gave/given
    go/went/gone/goes grow/grew/grown hear/heard hide/hid/hidden hold/held keep/kept know/knew/known
    lead/led learn/learnt leave/left lend/lent lose/lost make/made man/men mean/meant meet/met
    pay/paid ride/rode/ridden run/ran say/said see/saw/seen sell/sold send/sent shoot/shot
    sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood steal/stole/stolen
    swim/swam take/took/taken teach/taught tell/told think/thought throw/threw/thrown tooth/teeth
    wake/woke wear/wore/worn win/won woman/women write/wrote/written favorite/favourite
    color/colour""".split()  # noqa: SIM905
    for form in forms.split("/")[1:]
}


def split_words(text: str) -> list[str]:
    """Return the words of `text`, without case or accents."""
    text = _CLITIC.sub("", text.casefold())
    if text.isascii():
        return _ASCII_WORD.findall(text)
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(unicodedata.normalize("NFC", unaccented).translate(_ASCII_FOLDING))


def extract_terms(words: Iterable[str]) -> list[str]:
    """Return the index terms of `words`, in order and with duplicates."""
    return [term for word in words for term in _tokenize_word(word)]


def generate_typo_variants(word: str) -> list[str]:
    """Return the stems one edit from `word`: a deletion, doubling, swap or vowel error."""
    variants = set()
    for index in range(1, len(word)):
        head, letter, tail = word[:index], word[index], word[index + 1 :]
        variants |= {head + tail, head + tail[:1] + letter + tail[1:], head + letter * 2 + tail}
        for vowel in _VOWELS:
            variants.add(head + vowel + letter + tail)
            if letter in _VOWELS:
                variants.add(head + vowel + tail)
    return sorted(set(Stemmer.Stemmer("english", 0).stemWords(variants)))


@functools.lru_cache(maxsize=50_000)
def _tokenize_word(word: str) -> tuple[str, ...]:
    if word in STOP_WORDS:
        return ()
    if _IS_UNSPACED.match(word):
        # Pairs of characters stand in for words. A Chinese character can be a word by itself.
        pairs = (word[index : index + 2] for index in range(max(len(word) - 1, 1)))
        return (*pairs, *(char for char in word if len(word) > 1 and "\u3400" <= char <= "\u9fff"))
    word = _REPEATED_LETTERS.sub(r"\1", word[:MAX_TERM_CHARS])
    # A stemmer can't be shared between threads, and one with no cache is quick to make.
    return (Stemmer.Stemmer("english", 0).stemWord(_IRREGULAR.get(word, word)),)
