"""Checks once, on built-in examples, that a model can judge facts."""

import hashlib
from collections.abc import AsyncIterator

from memorist.memory.facts.candidates import Candidate
from memorist.memory.facts.judge import FactJudge
from memorist.memory.facts.prompts import format_message
from memorist.models.chat import ChatModel
from memorist.store import model_checks
from memorist.store.database import Database

MAX_ERRORS = 1
"""Each question has examples with different answers, so a constant answer exceeds this."""

_HOME = "I live in Turin."
KIND_EXAMPLES = {_HOME: True, "What is the capital of Kenya?": False}
CLAIM_EXAMPLES = {"Lives in Turin": True, "Has a twin brother": False}
RELATION_EXAMPLES = {
    ("Lives in Turin", "Lives in Quito", "I moved to Quito"): True,
    ("Is single", "Is married", "I got married"): True,
    ("Lives in Turin", "Plays chess", "I play chess"): False,
    ("Likes figs", "Likes jazz", "I like jazz"): False,
}


async def open_judge(db: Database, model: ChatModel, *, recheck: bool = False) -> FactJudge:
    """Return a judge for `model`, which is checked unless a result is stored and not `recheck`."""
    judge = FactJudge(model)
    prompt = hashlib.sha256("\n".join(m.text for m in judge.prefix).encode()).hexdigest()
    async with db.connection() as conn:
        passed = None if recheck else await model_checks.fetch_result(conn, model.name, prompt)
    if passed is None:
        passed = await _check_judge(judge)
        async with db.connection() as conn:
            await model_checks.upsert_result(conn, model.name, prompt, passed)
    judge.is_reliable = passed
    return judge


async def _check_judge(judge: FactJudge) -> bool:
    error_count = 0
    async for is_correct in _iter_results(judge):
        error_count += not is_correct
        if error_count > MAX_ERRORS:
            return False
    candidates = await judge.extract_candidates(format_message(_HOME), _HOME)
    return any(candidate.is_anchored for candidate in candidates)


async def _iter_results(judge: FactJudge) -> AsyncIterator[bool]:
    for pair, is_changed in RELATION_EXAMPLES.items():
        yield (await judge.compare_facts(*pair) == "changed") == is_changed
    for text, is_personal in KIND_EXAMPLES.items():
        yield (await judge.classify_message(format_message(text)) == "personal") == is_personal
    for claim, is_true in CLAIM_EXAMPLES.items():
        candidate = Candidate("other", claim, claim, is_anchored=True)
        yield await judge.verify_candidate(format_message(_HOME), candidate) == is_true
