"""The mock Ollama's answers to upkeep's questions, so that timings include the work on facts."""

import re
import zlib

from memorist.memory.facts import model_check, prompts

_MESSAGES_PER_FACT = 10
_MESSAGE = re.compile("«(.*)»", re.DOTALL)
_CHECK_ANSWERS = {
    prompts.format_relation_question(*pair): "changed"
    for pair, is_changed in model_check.RELATION_EXAMPLES.items()
    if is_changed
} | {
    prompts.format_kind_question(prompts.format_message(text)): "personal" if is_own else "general"
    for text, is_own in model_check.KIND_EXAMPLES.items()
}
_FALSE_CLAIMS = [claim for claim, is_true in model_check.CLAIM_EXAMPLES.items() if not is_true]


def answer_question(question: str) -> str:
    """Pass the model check, and find one fact, which ends no other, in a tenth of the messages."""
    if question in _CHECK_ANSWERS:
        return _CHECK_ANSWERS[question]
    message = match[1] if (match := _MESSAGE.search(question)) else ""
    if question == prompts.format_kind_question(prompts.format_message(message)):
        return "general" if zlib.crc32(message.encode()) % _MESSAGES_PER_FACT else "personal"
    if question.endswith(prompts.format_facts_question("")):
        value = " ".join(message.rstrip(".").split()[-3:])
        return f"hobbies | {value} | Has {value}"
    if question.startswith("Before: "):
        return "both"
    is_claim = "\nNote on the user: " in question
    return "yes" if is_claim and not any(claim in question for claim in _FALSE_CLAIMS) else "no"
