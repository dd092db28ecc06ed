"""Estimates what a message asks for, from the classifier's log-odds and the message's form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from memorist.memory.recall.classifier import KINDS, QUERY_LABELS, to_probability
from memorist.memory.recall.passages import find_credential_words, has_question_mark
from memorist.memory.recall.tokenizer import extract_terms, parse_word_set, split_words

_SMALL_TALK_TERMS = 2
_SHARPNESS = 1.5
"""Independent probes are underconfident about labels that exclude each other."""
_FORM_LOG_ODDS = 3.0
_FULL_STOP_LOG_ODDS = 1.0
_MIN_UNMARKED_QUESTION = 0.65
# These English cues only add recall, and also work while the embedder is down.
_FIRST_PERSON = parse_word_set("i im ive my mine we our")
_FIRST_PERSON_LOG_ODDS = 1.5
_ABOUT_REPLIES = re.compile(r"\bdid you\b|\byou (?:said|told|gave|wrote)\b", re.IGNORECASE)
_ABOUT_REPLIES_PROBABILITY = 0.6
_UNCLASSIFIED_LOG_ODDS = dict.fromkeys(KINDS, 0.0) | {"small_talk": -3.0, "advice": -3.0}


@dataclass(frozen=True, slots=True)
class Intent:
    """The probability of each label in `examples.toml`. The first five sum to 1."""

    small_talk: float = 0
    general: float = 0
    """A question or task that needs no memory."""
    personal: float = 1
    """A question about the user, someone they know or an earlier conversation."""
    advice: float = 0
    """A request that the user's preferences bear on."""
    statement: float = 0
    asks_time: float = 0
    asks_list: float = 0
    asks_replies: float = 0
    asks_summary: float = 0
    asks_secret: float = 0
    resumes: float = 0
    """It continues the previous conversation, without naming the subject."""
    follows_up: float = 0
    """Its subject is that of the previous message."""

    @property
    def is_statement(self) -> bool:
        """Whether it asks for nothing."""
        return self.statement + self.small_talk > 0.6

    @property
    def requests_summary(self) -> bool:
        return self.asks_summary > 0.5 and self.general < 0.5

    @property
    def requests_secret(self) -> bool:
        """Whether it asks for one of the user's secrets, and not about secrets in general."""
        return self.asks_secret > 0.15 and self.personal > 0.5

    def asks_about_user(self, text: str) -> bool:
        """Return whether only the user's own words can answer `text`, whose intent this is."""
        threshold = 0.5 if has_question_mark(text) else _MIN_UNMARKED_QUESTION
        return self.personal > threshold and self.resumes < 0.5


def estimate_intent(
    text: str, log_odds: Sequence[Mapping[str, float]], *, is_personal: bool = False
) -> Intent:
    """Return the intent of `text`, given the `log_odds` of it and its opening, if available.

    With `is_personal`, it is a question about the user or a request for advice, however worded.
    """
    values: dict[str, float] = {}
    if log_odds:
        highest = np.array([[each[label] for label in QUERY_LABELS] for each in log_odds]).max(0)
        values = dict(zip(QUERY_LABELS, to_probability(highest).tolist(), strict=True))
    if _ABOUT_REPLIES.search(text):
        values["asks_replies"] = max(values.get("asks_replies", 0), _ABOUT_REPLIES_PROBABILITY)
    if find_credential_words(text) and not has_question_mark(text):
        values["asks_secret"] = 0  # It tells one.
    scores = {kind: fmean(each[kind] for each in log_odds) for kind in KINDS if log_odds}
    scores = _adjust_for_form(scores or dict(_UNCLASSIFIED_LOG_ODDS), text, Intent(**values))
    odds = np.exp(_SHARPNESS * (np.array([*scores.values()]) - max(scores.values())))
    values |= dict(zip(KINDS, (odds / odds.sum()).tolist(), strict=True))
    if is_personal:
        values |= {"small_talk": 0, "general": 0, "statement": 0, "personal": 1 - values["advice"]}
    return Intent(**values)


def _adjust_for_form(scores: dict[str, float], text: str, labels: Intent) -> dict[str, float]:
    """Adjust the kinds' `scores` for the punctuation and length of `text`, and its other labels."""
    words, last_character = split_words(text), text.rstrip()[-1:]
    asks_history = max(labels.asks_replies, labels.asks_summary) > 0.5
    scores["advice"] -= _FORM_LOG_ODDS * asks_history
    if has_question_mark(text) or asks_history or max(labels.asks_list, labels.asks_secret) > 0.5:
        scores["statement"] -= _FORM_LOG_ODDS
    elif last_character in (".", "。"):  # A question without its mark has no full stop either.
        scores["statement"] += _FULL_STOP_LOG_ODDS
        scores["personal"] -= _FULL_STOP_LOG_ODDS
    if len(words) <= _SMALL_TALK_TERMS and last_character in (".", "!", "。", "！"):
        scores["small_talk"] += _FORM_LOG_ODDS
    scores["small_talk"] -= max(len(extract_terms(words)) - _SMALL_TALK_TERMS, 0) / 2
    if not _FIRST_PERSON.isdisjoint(words):
        scores["general"] -= _FIRST_PERSON_LOG_ODDS
        scores["small_talk"] -= _FIRST_PERSON_LOG_ODDS
    return scores
