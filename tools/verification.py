"""Short questions that check a tool call before it takes effect.

A small model that has chosen a tool fills in its arguments to fit that choice, and calls a dog's
weight the user's. A separate question, without the tools in its prompt, has no such bias.
"""

from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from memorist.core.text import to_single_line
from memorist.memory.consolidation.completion import UnusableAnswer, complete_with_retry
from memorist.memory.recall.passages import has_question_mark
from memorist.memory.records import Tracker
from memorist.models.chat import ChatModel
from memorist.models.judgement import estimate_choices, estimate_probability
from memorist.tools.policy import Dialogue

# A small model agrees with "Is it the user's weight?" too readily, but names the subject correctly.
SUBJECT_PROMPT = """\
Describe a number in the user's last message, in English, as:
whose it is | what it measures | real, goal, change or long ago"""
CLAIM_PROMPT = "Does the user's last message mean the claim? Answer yes or no."
REQUEST_PROMPT = """\
Say in English what the user's message asks of the assistant, as one of:
erase | what to erase from its memory
discuss | what to talk about instead"""

_SUBJECT_QUESTION = "What is {}?"
_SUBJECT_EXAMPLES = [
    ("Mijn kat sliep 14 uur", "14", "cat | sleep | real"),
    ("Leg day. 140 kg", "140", "barbell | lift | real"),
    ("Vorrei arrivare a 58 chili", "58", "user | body weight | goal"),
    ("Back to 77 kg on Friday!", "77", "user | body weight | real"),
    ("The cuff showed 62 bpm", "62", "user | pulse | real"),
    ("My aunt weighs 64 kg now", "64", "aunt | body weight | real"),
    ("As a student I slept 4 hours", "4", "user | sleep | long ago"),
    ("Perdi 6 cm de cintura", "6", "user | waist | change"),
    ("Lunedì pesavo 88, punto a 80", "88", "user | body weight | real"),
]
# A description often starts with "user" for a relative too. This question separates them well.
OWNER_QUESTION = "Who has the {}?"
_OWNER_EXAMPLES = [
    ("My aunt slept 9 hours", "9", "my aunt"),
    ("The cuff showed 62 bpm", "62", "I"),
    ("Mein Sohn ist 150 cm groß (My son is 150 cm tall)", "150", "my son"),
    ("77 kg on Friday", "77", "I"),
    ("He's 64 kg now", "64", "he"),
    ("My coach thinks my 30 inch waist is fine", "30", "I"),
]
_USER_TOKENS = ("i", "me", "you", "user")
_CLAIM_EXAMPLES = [
    ("User: Quita la última\nClaim: I want my latest entry deleted.", "yes"),
    ("User: Nein, danke\nClaim: My answer is yes.", "no"),
]
_REQUEST_EXAMPLES = [
    ("Oublie le prix, il pleut demain ?", "discuss | the weather"),
    ("Olvida mi apellido", "erase | the surname"),
    ("Never mind the taxi. I need a hotel.", "discuss | a hotel"),
    ("Forget about my old job", "erase | the old job"),
]
_MAX_MESSAGE_CHARS = 2000
_MAX_CONTEXT_CHARS = 160
_MAX_ANSWER_TOKENS = 40
_MIN_SUBJECT_CHANGE = 0.6
_MIN_OWNER_PROBABILITY = 0.3
_MIN_DOUBTFUL_OWNER_PROBABILITY = 0.1


class Subject(Enum):
    """What a number in the user's message is."""

    OWN = auto()
    """The user's own measurement."""
    OLD = auto()
    """The user's own measurement, from another time."""
    UNCLEAR = auto()
    """A measurement that may not be the user's, or that the model names unlike the tracker."""
    CHANGE = auto()
    """An amount gained or lost, or either end of a change."""
    UNRELATED = auto()
    """Another's measurement, or a goal."""


async def judge_subject(
    model: ChatModel, tracker: Tracker, dialogue: Dialogue, number: str, translation: str
) -> Subject | None:
    """Return what `number` is in `dialogue.message`, or None without a readable verdict.

    An earlier measurement of the user's would bias the verdict. So the last exchange is read only
    in a second call, if it ends in a question that could make the number someone else's.
    """
    prompt = f"{SUBJECT_PROMPT}\nOne such measure is {tracker.description}."
    examples = _format_examples(_SUBJECT_QUESTION, _SUBJECT_EXAMPLES)

    async def describe_number(context: Dialogue) -> Subject | None:
        text = f"{_format_dialogue(context, translation)}\n{_SUBJECT_QUESTION.format(number)}"
        messages = _build_messages(prompt, examples, text)
        with suppress(UnusableAnswer):
            parse = partial(_parse_subject, tracker)
            return await complete_with_retry(model, messages, parse, _MAX_ANSWER_TOKENS)
        return None

    alone = replace(dialogue, previous_exchanges=())
    subject = await describe_number(alone)
    if subject not in (None, Subject.UNRELATED):
        text = f"{_format_dialogue(alone, translation)}\n{OWNER_QUESTION.format(number)}"
        owner_examples = examples + _format_examples(OWNER_QUESTION, _OWNER_EXAMPLES)
        if verdict := await _judge_owner(model, _build_messages(prompt, owner_examples, text)):
            return verdict
    is_answer = has_question_mark(dialogue.last_reply[-1:])
    if is_answer and subject in (Subject.OWN, Subject.UNCLEAR):
        return await describe_number(dialogue)
    return subject


async def _judge_owner(model: ChatModel, messages: list[BaseMessage]) -> Subject | None:
    """Return UNCLEAR or UNRELATED if the answer to `messages` doubts that the user is the owner."""
    tokens = await model.fetch_token_probabilities(messages)
    probability = sum(p for token, p in tokens.items() if token.strip().lower() in _USER_TOKENS)
    if not tokens or probability >= _MIN_OWNER_PROBABILITY:
        return None
    return Subject.UNCLEAR if probability >= _MIN_DOUBTFUL_OWNER_PROBABILITY else Subject.UNRELATED


async def judge_claim(
    model: ChatModel, dialogue: Dialogue, claim: str, translation: str = ""
) -> float | None:
    """Return the probability that the user's message means `claim`, or None without a verdict."""
    text = f"{_format_dialogue(dialogue, translation)}\nClaim: {claim}"
    return await estimate_probability(model, _build_messages(CLAIM_PROMPT, _CLAIM_EXAMPLES, text))


async def detect_subject_change(model: ChatModel, message: str) -> bool:
    """Return whether `message`, which the model took for a request to forget, only moves on."""
    text = to_single_line(message, _MAX_MESSAGE_CHARS)
    messages = _build_messages(REQUEST_PROMPT, _REQUEST_EXAMPLES, text)
    probabilities = await estimate_choices(model, messages, ("erase", "discuss")) or {}
    return probabilities.get("discuss", 0) >= _MIN_SUBJECT_CHANGE


def _parse_subject(tracker: Tracker, answer: str) -> Subject | None:
    cells = [cell.strip(" .`") for cell in answer.lower().partition("\n")[0].split("|")]
    if len(cells) < 3:
        return None
    owner, measure, *_, status = cells
    if owner != "user" or "goal" in cells[2:]:
        return Subject.UNRELATED
    if status == "change":
        return Subject.CHANGE
    # The label alone is not enough: "weight" is also what a small model calls a lifted load.
    if measure not in map(str.lower, tracker.words) and tracker.description.lower() not in measure:
        return Subject.UNCLEAR
    return Subject.OWN if status == "real" else Subject.OLD


def _format_dialogue(dialogue: Dialogue, translation: str) -> str:
    """Return the last exchange, and the message with its `translation` if that differs."""
    lines = [
        f"{speaker}: {to_single_line(text, _MAX_CONTEXT_CHARS)}"
        for exchange in dialogue.previous_exchanges[-1:]
        for speaker, text in zip(("User", "Assistant"), exchange, strict=True)
    ]
    message = dialogue.message
    if translation.strip(" .") not in message:
        message = f"{message} ({translation})"
    lines.append(f"User: {to_single_line(message, _MAX_MESSAGE_CHARS)}")
    return "\n".join(lines)


def _format_examples(question: str, rows: list[tuple[str, str, str]]) -> list[tuple[str, str]]:
    """Return the question and answer for each of `rows`: a message, a number and the answer."""
    return [(f"User: {text}\n{question.format(number)}", answer) for text, number, answer in rows]


def _build_messages(prompt: str, examples: list[tuple[str, str]], text: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = [SystemMessage(prompt)]
    for example, answer in examples:
        messages += [HumanMessage(example), AIMessage(answer)]
    return [*messages, HumanMessage(text)]
