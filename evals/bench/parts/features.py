"""Times a turn with a hand-off or an attachment, against a plain turn."""

from statistics import median

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat
from memorist.core.attachments import Attachment
from memorist.evals.bench.corpus import TextGenerator
from memorist.evals.bench.environment import BenchmarkEnvironment, create_user_with_history
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.timing import measure_seconds
from memorist.memory.recall.background_embedding import wait_for_embedding

_USER = "bench"
_WORDS_PER_MESSAGE = 10
_SIZE_FACTORS = (0.01, 1, 10)


async def measure_features(env: BenchmarkEnvironment) -> PartReport:
    sizes, settings, generator = env.sizes, await env.create_mock_settings(), TextGenerator(seed=2)
    memory = await create_user_with_history(settings, _USER, sizes.messages_per_user)
    account = await memory.get_account()

    async def time_turns(agent: Agent | None = None, words: int = 0) -> float:
        times = []
        for _ in range(sizes.repeats):
            text = generator.generate_message(words).encode()
            files = [Attachment("notes.txt", text)] if words else []
            chat = Chat(None, _USER, agent, settings=settings)
            times.append(await measure_seconds(chat.invoke(generator.generate_question(), files)))
            await wait_for_embedding(account)
        return median(times)

    await time_turns()  # The first turns pay for lazy imports.
    plain = await time_turns()
    times = {"a hand-off": await time_turns(Agent(handoffs=[Agent(name="billing")]))}
    for factor in _SIZE_FACTORS:
        words = round(factor * sizes.messages_per_user * _WORDS_PER_MESSAGE)
        times[f"an attachment of {words:,} words"] = await time_turns(words=words)
    return PartReport(
        [Figure(f"Turn with {name}", time, plain, "a plain turn") for name, time in times.items()]
    )
