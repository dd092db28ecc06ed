"""Puts the questions about facts to a model, and turns its probabilities into verdicts."""

import json
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from memorist.core.facts import OTHER, SECRET
from memorist.memory.consolidation.completion import (
    UnusableAnswer,
    complete_with_retry,
    count_prompt_tokens,
)
from memorist.memory.facts import prompts
from memorist.memory.facts.candidates import Candidate, parse_candidates
from memorist.models.chat import ChatModel, JsonSchema
from memorist.models.judgement import estimate_choices, estimate_probability

MAX_MESSAGE_TOKENS = 450
MIN_CONTEXT_TOKENS = 4096
"""Holds the examples, a message and the answer. A smaller context may omit the examples."""

# The first question only filters, so it passes doubtful messages on to the later ones.
_MIN_GENERAL = 0.85
_MIN_EXCLUDED_KIND = 0.65
_MIN_WITHHELD = 0.1
_MIN_DENIALS = {"rewrite": 0.4, "withheld": 0.7}
_EXCLUDED_KINDS = ("rewrite", "fiction", "withheld")
_MIN_ANCHORED_CLAIM = 0.5
_MIN_UNANCHORED_CLAIM = 0.8
_MIN_STATED = 0.3
_MIN_RELATION = 0.75
_MAX_ADDITION = 0.5
_MIN_ALLERGY = 0.93
_MIN_SECRET = 0.5
_MIN_OMISSION = 0.3
_MAX_ANSWER_TOKENS = 300


class ChangePrior(Enum):
    """How often such a pair of facts is a change. Each value is the P(changed) that ends one."""

    USUAL = 0.5
    """Two values of a topic that mostly has one, such as two homes."""
    UNKNOWN = _MIN_RELATION
    RARE = 0.9
    """One more item, such as a second allergy."""


class FactJudge:
    """`message` arguments come from `prompts.format_message`. `open_judge` sets `is_reliable`."""

    def __init__(self, model: ChatModel) -> None:
        self.model = model
        self.is_reliable = False
        self.prefix: list[BaseMessage] = [prompts.SYSTEM_MESSAGE, *prompts.EXAMPLES]
        reserved_tokens = MAX_MESSAGE_TOKENS + _MAX_ANSWER_TOKENS
        if count_prompt_tokens(self.prefix) + reserved_tokens > model.context_tokens:
            self.prefix = [prompts.SYSTEM_MESSAGE]

    async def classify_message(self, message: str) -> str:
        """Return one of `prompts.KINDS`. An unreadable verdict is "general"."""
        prompt = self._build_prompt(prompts.format_kind_question(message))
        probabilities = await estimate_choices(self.model, prompt, prompts.KINDS) or {"general": 1}
        excluded = {kind: probabilities.get(kind, 0) for kind in _EXCLUDED_KINDS}
        if excluded["withheld"] >= _MIN_WITHHELD and await self._confirm_kind(message, "withheld"):
            return "withheld"
        if probabilities["general"] >= _MIN_GENERAL:
            return "general"
        is_excluded = sum(excluded.values()) >= _MIN_EXCLUDED_KIND
        if is_excluded and excluded["fiction"] > excluded["rewrite"]:
            return "fiction"
        may_be_rewrite = is_excluded or prompts.introduces_text(message)
        is_rewrite = may_be_rewrite and await self._confirm_kind(message, "rewrite")
        return "rewrite" if is_rewrite else "personal"

    async def extract_candidates(self, message: str, source_text: str) -> list[Candidate]:
        """Raise UnusableAnswer for a malformed answer, unless the model is known to give those."""
        prompt = self._build_prompt(prompts.format_facts_question(message))
        parse = partial(parse_candidates, source_text=source_text)
        try:
            return await complete_with_retry(self.model, prompt, parse, _MAX_ANSWER_TOKENS)
        except UnusableAnswer:
            if self.is_reliable:
                raise
            return []

    async def verify_candidate(self, message: str, candidate: Candidate) -> bool:
        text = _format_claim(candidate)
        claim = f"{text} ({candidate.date_terms})" if candidate.date_terms else text
        probability = await self._ask_yes_no(prompts.format_claim_question(message, claim))
        threshold = _MIN_ANCHORED_CLAIM if candidate.is_anchored else _MIN_UNANCHORED_CLAIM
        return (probability or 0) >= threshold

    async def detect_guess(self, message: str, candidate: Candidate) -> bool:
        """Return whether `candidate` only answers or interprets a question in `message`."""
        question = prompts.format_guess_question(message, _format_claim(candidate))
        probability = await self._ask_yes_no(question)
        return probability is not None and probability < _MIN_STATED

    async def confirm_allergy(self, message: str, candidate: Candidate) -> Candidate:
        """Return a doubtful allergy as "Avoids X", since a small model mistakes dislikes for it."""
        if candidate.topic != "allergies" or candidate.is_denial:
            return candidate
        claim = prompts.ALLERGY_CLAIM.format(candidate.value)
        probability = await self._ask_yes_no(prompts.format_claim_question(message, claim))
        if probability is None or probability >= _MIN_ALLERGY:
            return candidate
        return replace(candidate, topic="preferences", text=f"Avoids {candidate.value}")

    async def mark_secret(self, message: str, candidate: Candidate) -> Candidate:
        """Return `candidate` under the topic `secret` if it holds one, or if that is unknown."""
        if candidate.topic not in (OTHER, "contact"):
            return candidate
        probability = await self._ask_yes_no(
            prompts.format_secret_question(message, candidate.value)
        )
        is_secret = probability is None or probability >= _MIN_SECRET
        return replace(candidate, topic=SECRET) if is_secret else candidate

    async def detect_omission(self, message: str, claims: list[str]) -> bool:
        """Return whether `message` may state a fact that is not in `claims`."""
        probability = await self._ask_yes_no(prompts.format_coverage_question(message, claims))
        return probability is None or probability >= _MIN_OMISSION

    async def compare_facts(
        self, earlier: str, later: str, quote: str, prior: ChangePrior = ChangePrior.UNKNOWN
    ) -> str:
        """Return one of `prompts.RELATIONS`. Doubt is "both", which ends nothing."""
        prompt = self._build_prompt(prompts.format_relation_question(earlier, later, quote))
        probabilities = await estimate_choices(self.model, prompt, prompts.RELATIONS) or {}
        if probabilities.get("same", 0) >= max(prior.value, _MIN_RELATION):
            return "same"
        if (change_probability := probabilities.get("changed", 0)) < prior.value:
            return "both"
        if change_probability < _MIN_RELATION:  # A small model is as unsure about a second job.
            addition = await self._ask_yes_no(prompts.format_addition_question(quote))
            return "both" if addition is None or addition >= _MAX_ADDITION else "changed"
        return "changed"

    async def request_json(self, question: str, schema: JsonSchema) -> dict[str, Any]:
        """Return the JSON object that answers `question`, or {} after two malformed answers."""
        with suppress(UnusableAnswer):
            return await complete_with_retry(
                self.model, self._build_prompt(question), _parse_object, _MAX_ANSWER_TOKENS, schema
            )
        return {}

    async def _confirm_kind(self, message: str, kind: str) -> bool:
        """Ask again, because a small model also gives `kind` to some plain statements."""
        prompt = self._build_prompt(prompts.format_confirmation_question(message, kind))
        probabilities = await estimate_choices(self.model, prompt, ("yes", "no", kind)) or {}
        return probabilities.get("no", 0) < _MIN_DENIALS[kind]

    async def _ask_yes_no(self, question: str) -> float | None:
        return await estimate_probability(self.model, self._build_prompt(question))

    def _build_prompt(self, question: str) -> list[BaseMessage]:
        return [*self.prefix, HumanMessage(question)]


def _format_claim(candidate: Candidate) -> str:
    template = None if candidate.is_denial else prompts.TOPIC_CLAIMS.get(candidate.topic)
    return template.format(candidate.value) if template else candidate.text


def _parse_object(answer: str) -> dict[str, Any]:
    return dict(json.loads(answer[answer.find("{") : answer.rfind("}") + 1]))
