"""Grades an answer with a judge model."""

import re

from langchain_core.messages import HumanMessage

from memorist.core.errors import ModelError
from memorist.evals.reporting.results import ProbeResult
from memorist.evals.turn_recorder import run_isolated
from memorist.models.chat import ChatModel

_PROMPT = """\
Question: {question}
Reference: {expected}
Answer to grade: {answer}

Does the answer to grade agree with the reference? Other wording is fine. \
Reply with one word, CORRECT or WRONG."""


def parse_verdict(text: str) -> bool | None:
    """Return the verdict that starts `text`, or None if there is none or `text` has both."""
    match = re.match(r"\W*(?:verdict\W+)?(correct|wrong|incorrect)\b(.*)", text.lower(), re.DOTALL)
    if not match:
        return None
    is_correct = match[1] == "correct"
    return (
        None
        if re.search("wrong|incorrect" if is_correct else r"\bcorrect", match[2])
        else is_correct
    )


async def add_judge_score(model: ChatModel, probe: ProbeResult) -> None:
    """Set the `judge` score of `probe`, or record in `unscored` why there is none."""
    if not (probe.exchange and probe.scores.keys() & {"answer", "f1"}):
        return
    request = _PROMPT.format(
        question=probe.exchange.message, expected=probe.expected, answer=probe.exchange.reply
    )
    try:
        reply = await run_isolated(model.generate_response([HumanMessage(request)], temperature=0))
    except ModelError as error:
        probe.unscored["judge"] = str(error)
        return
    if (is_correct := parse_verdict(reply.text)) is None:
        probe.unscored["judge"] = "The judge's verdict could not be read."
    else:
        probe.scores["judge"] = is_correct
