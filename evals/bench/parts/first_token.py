"""Measures time to first token on a real Ollama, which depends mostly on its prompt cache."""

from collections.abc import AsyncIterator, Sequence
from statistics import median

from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages

from memorist.core.settings import Settings
from memorist.core.tokens import MESSAGE_OVERHEAD, count_tokens
from memorist.evals.bench.baselines.stock import build_system_message, create_chat_model
from memorist.evals.bench.corpus import USER_WORDS, TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment, ProxyClient
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import (
    CONVERSATION,
    HttpInterface,
    Interface,
    OpenAiInterface,
    PythonInterface,
)
from memorist.evals.bench.processes import start_server
from memorist.evals.bench.sizes import Sizes
from memorist.evals.bench.timing_proxy import TOKENS_PER_WORD, ModelCall, ProxyMode
from memorist.memory.memory import Memory

_HOBBIES = ("violin", "pottery", "sailing", "chess", "beekeeping", "archery", "knitting")
_NOTES = (
    "I took up {0} in the spring of last year, after a neighbor showed me how much calm it gave "
    "her, and I have practiced {0} on most evenings since then, usually for about an hour.",
    "My {0} teacher is called Marta. She is strict but fair, and she says that my {0} would "
    "improve faster if I slowed down and repeated the hard parts until they felt easy.",
    "I have spent about four hundred euros on {0} so far, most of it on used equipment from a "
    "retired man in the next town, who had given his whole life to {0} and was glad to help.",
    "The hardest thing about {0} for me is patience. I want to be good at once, and when {0} goes "
    "badly for a few days in a row I tend to sulk and leave it alone until the weekend.",
    "Next autumn I want to join the local {0} club, which meets on Thursdays in the old school, "
    "but I worry that the others have done {0} for decades and will find me too slow.",
)
_TURN_OVERHEAD_TOKENS = 2 * MESSAGE_OVERHEAD + USER_WORDS * TOKENS_PER_WORD

History = tuple[dict[str, str], ...]


class _SystemPromptBaseline(Interface):
    """The baseline. It receives Memorist's recalled text, so it has no search cost."""

    name = "memories in the system prompt"

    def __init__(self, settings: Settings, history: History, recalled: Sequence[str]) -> None:
        self._model, self._messages = create_chat_model(settings), convert_to_messages(history)
        self._recalled = iter(recalled)

    async def stream_reply(self, message: str) -> AsyncIterator[str]:
        self._messages.append(HumanMessage(message))
        reply, system = "", build_system_message([next(self._recalled)])
        async for chunk in self._model.astream([system, *self._messages]):
            reply += chunk.text
            yield chunk.text
        self._messages.append(AIMessage(reply))


async def measure_first_token(env: BenchmarkEnvironment) -> PartReport:
    sizes = env.sizes
    hobbies = _HOBBIES[: sizes.timed_replies]
    questions = [f"What have I told you about my {hobby}?" for hobby in hobbies]
    history = _generate_history(sizes)
    async with env.start_timing_proxy() as proxy, start_server(proxy.settings) as server:
        settings = proxy.settings
        python = PythonInterface(settings, "python")
        http = await HttpInterface.from_user(settings, "http", server.http)
        openai = await OpenAiInterface.from_user(settings, "openai", server.http)
        openai.history = history
        for interface in (python, http):
            await Memory(interface.user, settings=settings).add(history, conversation=CONVERSATION)
        http.conversation_id = (await http.fetch_resource("conversations"))[0]["id"]
        for client in (python, http, openai):
            await _prepare_user(client)

        python_time, calls = await _time_interface(proxy, sizes, python, questions)
        recalled = [str(call.request).rpartition("\n\n")[0] for call in calls]
        times: dict[Interface, float] = {python: python_time}
        for client in (http, openai):
            times[client], _ = await _time_interface(proxy, sizes, client, questions)
        stock = _SystemPromptBaseline(settings, history, ["", *recalled])
        baseline, stock_calls = await _time_interface(proxy, sizes, stock, questions)

    figures = [
        Figure(f"First token, {timed.name}", latency, baseline, stock.name, most_ratio=1 / 3)
        for timed, latency in times.items()
    ]
    tokens = [median(call.input_tokens for call in series) for series in (calls, stock_calls)]
    figures.append(Figure("Tokens in the prompt", tokens[0], tokens[1], stock.name, "count"))
    note = (
        f"The model is {settings.model}. "
        f"About {median(map(count_tokens, recalled)):,.0f} of each prompt's tokens were recalled."
    )
    return PartReport(figures, [note])


def _generate_history(sizes: Sizes) -> History:
    """Generate a history that reaches `conversation_tokens` halfway through the timed turns."""
    generator, words = TextGenerator(english=True), round(sizes.reply_tokens / TOKENS_PER_WORD)
    turns = round(sizes.conversation_tokens / (sizes.reply_tokens + _TURN_OVERHEAD_TOKENS))
    history: list[dict[str, str]] = []
    for _ in range(turns - 1 - sizes.timed_replies // 2):
        history.append({"role": "user", "content": generator.generate_message()})
        history.append({"role": "assistant", "content": generator.generate_reply(words)})
    return tuple(history)


async def _prepare_user(interface: Interface) -> None:
    """Add earlier conversations for the user, and run upkeep."""
    memory = Memory(interface.user, settings=interface.settings)
    for hobby in _HOBBIES:
        await memory.add([{"content": note.format(hobby)} for note in _NOTES], conversation=hobby)
    # The OpenAI API stores a client's history on its first request.
    await interface.send_message("Hello again.")
    await memory.summarize()


async def _time_interface(
    proxy: ProxyClient, sizes: Sizes, interface: Interface, questions: Sequence[str]
) -> tuple[float, list[ModelCall]]:
    await proxy.reset_calls(ProxyMode(kind="first-token", reply_tokens=sizes.reply_tokens))
    # Warm the cache with a distinct message, so that interfaces share no cached turns.
    await interface.send_message(f"I am now talking to you through {interface.name}.")
    latency = median([await interface.measure_first_token(text) for text in questions])
    return latency, [call for call in await proxy.get_calls() if call.request][-len(questions) :]
