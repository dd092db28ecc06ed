"""The `forget` tool's interrupt, and the answers that it accepts."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from langgraph.types import interrupt

from memorist.memory.forgetting import ForgetPlan, Selection
from memorist.tools import forget_replies

QUESTION_LIFETIME = timedelta(minutes=10)
_MAX_ANSWER_CHARS = 40

_YES = {"y", "yes", "yes please"}
_NO = {"n", "no", "no thanks"}
_EDITS = re.compile(r"(?:yes )?(?:keep(?P<keep>(?: \d+)+) ?)?(?:also(?P<also>(?: \d+)+))?")


def request_confirmation(
    plan: ForgetPlan, proposed_keys: frozenset[str], now: datetime
) -> Selection | str:
    """Interrupt the graph. Return the user's selection, or the reply if nothing is to be deleted.

    `keys` in the interrupt's value are the question's numbered items, in order, and
    `proposed_keys` the doubtful matches that `plan` includes.
    """
    answer = interrupt(
        {
            "question": forget_replies.format_question(plan),
            "keys": [item.key for item in forget_replies.list_numbered_items(plan)],
            "proposed_keys": sorted(proposed_keys),
            "expires_at": (now + QUESTION_LIFETIME).isoformat(),
        }
    )
    if isinstance(answer, str):
        answer = parse_answer(answer, [])
    if answer is True:
        return Selection()
    if isinstance(answer, dict) and answer and answer.keys() <= {"keep", "include"}:
        return Selection.from_items(**answer)
    return forget_replies.DECLINED_REPLY if answer is False else forget_replies.UNCONFIRMED_REPLY


def parse_answer(text: str, keys: list[str]) -> bool | dict[str, list[str]] | None:
    """Return the resume value for yes, no, "keep 2 3" or "also 4", or None for any other `text`."""
    answer = " ".join(re.findall(r"\w+", text[: 10 * _MAX_ANSWER_CHARS].lower()))
    if answer in _YES or answer in _NO:
        return answer in _YES
    if not (answer and (edits := _EDITS.fullmatch(answer))):
        return None
    keys_by_number = {str(number): key for number, key in enumerate(keys, 1)}
    kept, included = ((edits[name] or "").split() for name in ("keep", "also"))
    if not keys_by_number.keys() >= {*kept, *included}:
        return None
    return {
        "keep": [keys_by_number[number] for number in kept],
        "include": [keys_by_number[number] for number in included],
    }


def may_be_answer(text: str) -> bool:
    """Return whether `text` is short enough to be meant as an answer, and not as a new message."""
    return len(text.strip()) <= _MAX_ANSWER_CHARS


def is_expired(question: Mapping[str, Any], now: datetime) -> bool:
    """`question` is the interrupt's value."""
    return "expires_at" in question and now > datetime.fromisoformat(question["expires_at"])
