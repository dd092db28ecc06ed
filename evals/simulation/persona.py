"""Generates the simulated user's messages, from the script or with a model."""

from collections.abc import Sequence

from langchain_core.messages import HumanMessage, SystemMessage

from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.evals.configurations import get_seeded_model
from memorist.evals.reporting.results import TurnRecord
from memorist.evals.simulation.script import Script
from memorist.evals.turn_recorder import run_isolated
from memorist.models.chat import ChatModel
from memorist.models.loading import load_model, register_model_object

_SYSTEM_PROMPT = (
    "You write the messages that a person types to their AI assistant. The person is {persona}. "
    "They write one or two short, casual sentences, in the first person. "
    "Reply with the person's message only."
)
_REWORD = """\
Reword this message a little. Keep its meaning, and every name, number and date.

{text}"""
_FOLLOW_UP = """\
The person wrote: {message}
The assistant answered: {reply}

Write the person's next message: one short question about that answer."""
_REFER_BACK = """\
Some time ago, the person wrote: {message}

Write a short message in which the person comes back to that. Begin with "About what I told you"."""
_NEW_TOPIC = """\
Write a short message in which the person asks for help with something like this: {topic}"""


async def load_user_model(settings: Settings, name: str | None, seed: int) -> ChatModel:
    """Load the model `name` with a temperature that varies its wording, fixed by `seed`."""
    model = await get_seeded_model(settings, name, seed, temperature=0.7)
    return await load_model(
        settings, model if isinstance(model, str) else register_model_object(model)
    )


class ScriptedUser:
    """Sends the scenario's text verbatim."""

    def __init__(self, script: Script) -> None:
        self.script = script

    async def compose_message(self, text: str) -> str:
        return text

    async def compose_small_talk(self, turn_index: int, conversation: Sequence[TurnRecord]) -> str:
        return self.script.small_talk[turn_index % len(self.script.small_talk)]


class ModelUser(ScriptedUser):
    """Uses a model to paraphrase messages and to generate small talk."""

    def __init__(self, script: Script, model: ChatModel) -> None:
        super().__init__(script)
        self._model = model

    async def compose_message(self, text: str) -> str:
        return await self._generate_message(_REWORD.format(text=text))

    async def compose_small_talk(self, turn_index: int, conversation: Sequence[TurnRecord]) -> str:
        # Rotate the three prompts, because a small model would always choose a follow-up.
        past_messages = [message for message, _ in self.script.history]
        if turn_index % 3 == 1 and conversation:
            last = conversation[-1]
            prompt = _FOLLOW_UP.format(message=last.message, reply=to_single_line(last.reply, 400))
        elif turn_index % 3 == 2 and past_messages:
            prompt = _REFER_BACK.format(message=past_messages[turn_index % len(past_messages)])
        else:
            topic = await super().compose_small_talk(turn_index, conversation)
            prompt = _NEW_TOPIC.format(topic=topic)
        return await self._generate_message(prompt)

    async def _generate_message(self, prompt: str) -> str:
        system = SystemMessage(_SYSTEM_PROMPT.format(persona=self.script.persona))
        reply = await run_isolated(self._model.generate_response([system, HumanMessage(prompt)]))
        return to_single_line(reply.text).strip('"“”') or reply.text
