"""Measures a real Ollama's total time for one chat: replies, upkeep and embedding."""

from memorist.evals.bench.baselines.langmem_chat import LangMemChat
from memorist.evals.bench.baselines.stock import create_chat_model, open_store
from memorist.evals.bench.environment import (
    BenchmarkEnvironment,
    ProxyClient,
    describe_missing_package,
)
from memorist.evals.bench.figures import Figure, PartReport
from memorist.evals.bench.interfaces import PythonInterface
from memorist.evals.bench.timing_proxy import ModelCall, ProxyMode
from memorist.models.embeddings import Embedder

_MESSAGES = (
    "Hi, my name is Ines and I live in Porto. What can you help me with?",
    "I work as a nurse on night shifts. How can I sleep better during the day?",
    "What should I eat before a long shift?",
    "I'm allergic to peanuts. Which snacks travel well?",
    "Explain how caffeine works, please.",
    "My sister Rita is visiting in June. What could we do on a rainy day?",
    "How do I make a good vegetable soup?",
    "I have a dog called Bolt, and he pulls on the leash. What can I do?",
    "Why do dogs eat grass?",
    "I play the cello in a small orchestra. How do I get over stage fright?",
    "Describe a simple way to plan a week.",
    "I'm saving for a trip to Japan. How do I make a budget?",
    "What is the best season to go there?",
    "Which snacks would suit me on the flight?",
    "I started running three times a week. How do I avoid injuries?",
    "What is the difference between a sprain and a strain?",
    "I moved to Braga last week. How do I meet people in a new town?",
    "Write a short note inviting my sister to dinner.",
    "I don't like mushrooms. What could I cook for her?",
    "What have you learned about me today?",
)
_EACH_TURN, _ONCE = "LangMem after each turn", "LangMem once, at the end"


async def measure_model_time(env: BenchmarkEnvironment) -> PartReport:
    script = _MESSAGES[: env.sizes.chat_turns]
    mode = ProxyMode(kind="full", reply_tokens=env.sizes.reply_tokens)
    variants: dict[str, list[ModelCall]] = {}
    async with env.start_timing_proxy() as proxy:
        await _load_models(proxy)
        await proxy.reset_calls(mode)
        interface = PythonInterface(proxy.settings, "ines")
        for message in script:
            await interface.send_message(message)
        await interface.run_upkeep()
        memorist_calls = await proxy.get_calls()
        missing = describe_missing_package("langmem")
        for variant in () if missing else (_EACH_TURN, _ONCE):
            async with open_store(proxy.settings, await env.create_database()) as store:
                await proxy.reset_calls(mode)
                chat = LangMemChat(proxy.settings, store)
                for message in script:
                    await chat.send_message(message)
                    if variant == _EACH_TURN or message == script[-1]:
                        await chat.extract_memories()
                variants[variant] = await proxy.get_calls()

    seconds = {variant: sum(call.seconds for call in calls) for variant, calls in variants.items()}
    label, langmem_calls = f"Model time for {len(script)} turns", variants.get(_EACH_TURN)
    total = sum(call.seconds for call in memorist_calls)
    figures = [
        Figure(label, total, seconds.get(_EACH_TURN), _EACH_TURN, most_ratio=1 / 3),
        Figure(label, total, seconds.get(_ONCE), _ONCE),
    ]
    for name, count in _count_usage(memorist_calls).items():
        baseline_count = _count_usage(langmem_calls)[name] if langmem_calls else None
        figures.append(Figure(name, count, baseline_count, _EACH_TURN, "count"))
    return PartReport(figures, [f"The model is {proxy.settings.model}.", *filter(None, [missing])])


async def _load_models(proxy: ProxyClient) -> None:
    await proxy.reset_calls(ProxyMode(kind="full", reply_tokens=1))
    await create_chat_model(proxy.settings).ainvoke("Hello")
    await Embedder(proxy.settings).embed_queries(["Hello"])


def _count_usage(calls: list[ModelCall]) -> dict[str, int]:
    return {
        "Chat-model calls": sum(call.request is not None for call in calls),
        "Tokens sent": sum(call.input_tokens for call in calls),
        "Tokens written": sum(call.output_tokens for call in calls),
    }
