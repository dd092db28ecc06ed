"""Asks the model about what code can't decide: doubtful values, and matches by meaning."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import TTLCache

from memorist.core.errors import MemoristError, ModelError, SetupError
from memorist.core.loops import get_loop_resource
from memorist.core.settings import Settings
from memorist.core.text import to_single_line
from memorist.memory.account import Account
from memorist.memory.forgetting.matches import MAX_EXCERPT_CHARS, create_item
from memorist.memory.forgetting.plan import ForgetItem, ForgetPlan, Reason
from memorist.memory.forgetting.values import is_date_or_quantity
from memorist.memory.recall.search import extract_snippet, search_messages
from memorist.store import facts

if TYPE_CHECKING:
    from memorist.models.chat import ChatModel

MAX_VALUE_CHECKS = 10
MAX_MEANING_CHECKS = 30
TIMEOUT_SECONDS = 120

_MAX_CONSECUTIVE_REJECTIONS = 4
"""Search results come best first, so the rest are unlikely to match after this many."""
_MAX_ENTERED_FACTS = 10
_MAX_CACHED_VERDICTS = 10_000
_CACHE_SECONDS = 900
_MIN_VALUE_PROBABILITY = 0.95
_MIN_MEANING_PROBABILITY = 0.5

_VALUE_PROMPT = """Two notes by one person contain the same words. Decide whether the words \
stand for the same private thing in both notes, or only happen to be the same. Answer yes or no."""
_VALUE_QUESTION = """Note 1: {context}
Note 2: {text}
Is "{match}" in note 2 the person's {phrase}?"""
_MEANING_PROMPT = "Decide whether a person's note is about the topic. Answer yes or no."
_MEANING_QUESTION = """Topic: {phrase}
Note: {text}
Is the note about the topic?"""


@dataclass(slots=True)
class Judgement:
    """The keys of the doubtful values that the model affirms, its matches by meaning, and notes."""

    value_keys: set[str] = field(default_factory=set)
    related_items: list[ForgetItem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


async def judge_matches(
    account: Account, phrase: str, plan: ForgetPlan, model: "ChatModel | None"
) -> Judgement:
    """Return the verdicts of `model`, or of the configured one. A failure only adds a note."""
    judgement, phrase = Judgement(), to_single_line(phrase, 2 * MAX_EXCERPT_CHARS)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            model = model or await _load_installed_model(account.settings)
            await _judge_values(model, phrase, plan, judgement)
            await _judge_meaning(model, account, phrase, plan, judgement)
    except (MemoristError, TimeoutError) as error:
        cause = str(error) or f"The model took more than {TIMEOUT_SECONDS} s."
        judgement.notes.append(f"Matches by meaning and doubtful values are unchecked. {cause}")
    return judgement


async def _load_installed_model(settings: Settings) -> "ChatModel":
    """Name the model, because resolving the preset's would download it."""
    # Imported lazily: LangChain takes a second to load.
    from memorist.models.loading import load_model
    from memorist.models.presets import PRESETS

    name = settings.model or (settings.preset in PRESETS and PRESETS[settings.preset]["chat"])
    if not name:
        raise SetupError("No chat model is set up. Run `memorist setup`.")
    return await load_model(settings, name)


async def _judge_values(
    model: "ChatModel", phrase: str, plan: ForgetPlan, judgement: Judgement
) -> None:
    # A date or a quantity is shared by chance too often for any verdict to count.
    items = [
        item
        for item in plan.doubtful
        if item.reason is Reason.POSSIBLE_VALUE and not is_date_or_quantity(item.match)
    ]
    for item in items[:MAX_VALUE_CHECKS]:
        question = _VALUE_QUESTION.format(
            context=item.context, text=item.text, match=item.match, phrase=phrase
        )
        if await _ask_model(model, _VALUE_PROMPT, question) >= _MIN_VALUE_PROBABILITY:
            judgement.value_keys.add(item.key)


async def _judge_meaning(
    model: "ChatModel", account: Account, phrase: str, plan: ForgetPlan, judgement: Judgement
) -> None:
    listed_keys = {item.key for item in [*plan.items, *plan.doubtful]}
    limit = MAX_MEANING_CHECKS + min(len(plan.messages), 1000)
    hits = await search_messages(account, phrase, limit=limit, on_warning=judgement.notes.append)
    candidates = [
        create_item(
            f"message:{hit.id}",
            f"{hit.at.astimezone(account.zone):%Y-%m-%d} {hit.name or hit.role}",
            extract_snippet(hit.text, phrase, MAX_EXCERPT_CHARS),
            Reason.MEANING,
        )
        for hit in hits
        if hit.id and hit.role != "assistant"  # A reply goes with its request.
    ]
    for items in candidates, await _rank_entered_facts(account, phrase):
        rejection_count = 0
        for item in [item for item in items if item.key not in listed_keys][:MAX_MEANING_CHECKS]:
            question = _MEANING_QUESTION.format(phrase=phrase, text=item.text)
            if await _ask_model(model, _MEANING_PROMPT, question) >= _MIN_MEANING_PROBABILITY:
                judgement.related_items.append(item)
                rejection_count = 0
            elif (rejection_count := rejection_count + 1) == _MAX_CONSECUTIVE_REJECTIONS:
                break


async def _rank_entered_facts(account: Account, phrase: str) -> list[ForgetItem]:
    """Return the facts without a source message that are nearest to `phrase`."""
    async with account.db.connection() as conn:
        stored = await facts.fetch_facts(conn, account.user_id, history=True)
    entered = [fact for fact in stored if fact.message_id is None]
    if len(entered) > _MAX_CONSECUTIVE_REJECTIONS:
        batch = await account.embedder.embed_texts([phrase, *(fact.text for fact in entered)])
        order = (-(batch.vectors[1:] @ batch.vectors[0])).argsort()
        entered = [entered[index] for index in order[:_MAX_ENTERED_FACTS]]
    return [create_item(f"fact:{fact.id}", "fact", fact.text, Reason.MEANING) for fact in entered]


async def _ask_model(model: "ChatModel", prompt: str, question: str) -> float:
    from langchain_core.messages import HumanMessage, SystemMessage

    from memorist.models.judgement import estimate_probability

    # A confirmation repeats its preview. The cache holds hashes and numbers, and no text.
    verdicts: TTLCache[int, float] = await get_loop_resource(
        "forget verdicts", lambda: nullcontext(TTLCache(_MAX_CACHED_VERDICTS, _CACHE_SECONDS))
    )
    key = hash((model.name, question))
    probability = verdicts.get(key)
    if probability is None:
        messages = [SystemMessage(prompt), HumanMessage(question)]
        probability = await estimate_probability(model, messages)
    if probability is None:
        raise ModelError(f"The model {model.name} answered neither yes nor no.")
    verdicts[key] = probability
    return probability
