"""Scores end-to-end answers to questions about long histories, by token F1."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random

from Stemmer import Stemmer

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat
from memorist.core.errors import InvalidInput, ModelError, NotFound
from memorist.core.limits import RECALL_TOKENS
from memorist.core.loops import run_shielded
from memorist.core.settings import Settings
from memorist.core.tokens import count_tokens
from memorist.core.types import Quote, RecallReference
from memorist.evals import configurations
from memorist.evals.batch import Batch, EvalCase, run_batch
from memorist.evals.configurations import Configuration, get_seeded_model, resolve_model_names
from memorist.evals.judge import add_judge_score
from memorist.evals.recall.datasets import History, Question, load_histories
from memorist.evals.reporting.journal import compute_fingerprint
from memorist.evals.reporting.results import CaseResult, ProbeResult
from memorist.evals.scratch_database import (
    import_history,
    open_scratch_database,
    require_embeddings,
)
from memorist.evals.turn_recorder import record_turn
from memorist.memory.account import Account
from memorist.memory.memory import Memory
from memorist.memory.recall.pipeline import RecallRequest, recall_quotes
from memorist.memory.recall.rendering import load_quotes, render_quotes
from memorist.models.loading import load_model
from memorist.nodes.prompt import prepend_recall
from memorist.store import messages

FILLED_MODE = "messages-filled"
EVIDENCE_MODE = "evidence"
MODES = (*configurations.MODES, configurations.QUOTES_MODE, FILLED_MODE, EVIDENCE_MODE)
SYSTEM_PROMPT = (
    "You answer questions about earlier conversations. Reply with only the answer, "
    "in a few words and not in a sentence. If asked when, give the date."
)
_MAX_EXCHANGES = 50


@dataclass(frozen=True, slots=True)
class SampledQuestion:
    history: History
    number: int
    question: Question

    @property
    def case_name(self) -> str:
        return f"{self.history.name}, question {self.number}"


def compute_token_f1(answer: str, reference: str) -> float:
    """Return the F1 of the stemmed words, ignoring case, punctuation and articles."""
    actual, expected = _count_stems(answer), _count_stems(reference)
    common = (actual & expected).total()
    return 2 * common / (actual.total() + expected.total()) if common else 0.0


def _count_stems(text: str) -> Counter[str]:
    words = re.sub(r"[^\w\s]", "", text.casefold()).split()
    content_words = [word for word in words if word not in ("a", "an", "the", "and")]
    return Counter(Stemmer("porter").stemWords(content_words))


def sample_questions(
    path: Path, names: Sequence[str], sample: int | None, seed: int
) -> list[SampledQuestion]:
    """Sample questions that have an answer. For one `seed`, larger samples contain smaller ones."""
    histories = load_histories(path)
    available = [history.name for history in histories]
    for name in set(names) - set(available):
        raise NotFound(f"{path} has no history {name}. Choose from {', '.join(available)}.")
    answerable = [
        SampledQuestion(history, number, question)
        for history in histories
        for number, question in enumerate(history.questions, 1)
        if question.answer and history.name in (names or available)
    ]
    if not answerable:
        raise InvalidInput(f"No question in {path} has an answer. Add them, as `answer`.")
    order = Random(seed).sample(range(len(answerable)), len(answerable))
    return [answerable[index] for index in sorted(order[:sample])]


async def evaluate_answers(
    batch: Batch,
    settings: Settings,
    questions: Sequence[SampledQuestion],
    judge_model: str | None = None,
) -> list[CaseResult]:
    """Answer each of `questions` under each configuration of `batch`, in a scratch database."""
    default, *_ = await resolve_model_names(
        settings, [None, *(c.model for c in batch.configurations), judge_model]
    )
    histories = {sampled.history.name: sampled.history for sampled in questions}
    user_ids = {name: compute_fingerprint(h.messages, default) for name, h in histories.items()}
    async with open_scratch_database(settings) as scratch:
        evaluator = _AnswerEvaluator(batch, scratch, user_ids, judge_model)
        cases = [
            EvalCase(
                sampled.case_name,
                {"question": sampled.question.question, "answer": sampled.question.answer},
                [sampled.question, user_ids[sampled.history.name], judge_model],
                partial(evaluator.answer_question, sampled),
            )
            for sampled in questions
        ]
        return await run_batch(batch, cases)


class _AnswerEvaluator:
    """Answers questions. Each history is one user, imported on its first question."""

    def __init__(
        self, batch: Batch, settings: Settings, users: dict[str, str], judge_model: str | None
    ) -> None:
        self._batch, self._settings, self._user_ids, self._judge = (
            batch,
            settings,
            users,
            judge_model,
        )
        self._load_tasks: dict[str, asyncio.Task[datetime]] = {}

    async def answer_question(
        self, sampled: SampledQuestion, pending: Sequence[Configuration]
    ) -> list[CaseResult]:
        configuration, question, name = pending[0], sampled.question, sampled.history.name
        memory = Memory(self._user_ids[name], settings=self._settings)
        if name not in self._load_tasks:
            self._load_tasks[name] = asyncio.create_task(
                self._load_history(memory, sampled.history)
            )
        today = await self._load_tasks[name] + timedelta(days=1)
        model = await get_seeded_model(self._settings, configuration.model, seed=0)
        chat = Chat(
            user_id=memory.user_id,
            agent=Agent(model, system_prompt=SYSTEM_PROMPT),
            **configuration.options,
            incognito=True,
            settings=self._settings,
            clock=lambda: today,
        )
        load_baseline = _BASELINES.get(configuration.mode)
        quotes = await load_baseline(await memory.get_account(), question) if load_baseline else []
        recalled, block = [quote.source for quote in quotes], render_quotes(quotes)
        turn = await record_turn(
            chat, prepend_recall(question.question, block, asks_about_user=bool(block))
        )
        turn.user, turn.conversation, turn.message = name, "new", question.question
        recalled += (await chat.history(1))[0].recalled
        probe = ProbeResult(kind=question.kind, expected=question.answer or "", exchange=turn)
        probe.scores["f1"] = compute_token_f1(turn.reply, probe.expected)
        if evidence := set(question.evidence):
            source_ids = await _fetch_source_ids(memory, recalled)
            probe.scores["evidence"] = len(evidence & source_ids) / len(evidence)
        if self._judge:
            await add_judge_score(await load_model(self._settings, self._judge), probe)
        return [
            CaseResult(case=sampled.case_name, configuration=configuration.name, findings=[probe])
        ]

    async def _load_history(self, memory: Memory, history: History) -> datetime:
        """Import and summarize `history`, and return the time of its last message.

        Summarizing is slow, so the result is cached in the output directory.
        """
        cache_path = self._batch.journal.prepare_path(f"summarized-{memory.user_id}.jsonl")
        if cache_path.exists():
            count = require_embeddings(await memory.import_file(cache_path)).messages
        else:
            count = await import_history(await memory.get_account(), history.name, history.messages)
        if not count:
            raise InvalidInput(f"The history {history.name} has no messages. Add them.")
        if any(c.options["summary_memory"] for c in self._batch.configurations):
            try:
                for failure in (await memory.summarize()).failures:
                    raise ModelError(failure.error)
            finally:
                await run_shielded(memory.export(cache_path))
        return max(conversation.updated_at for conversation in await memory.conversations())


async def _recall_by_cosine(account: Account, question: Question) -> list[Quote]:
    """Return the nearest exchanges, within the tokens that `hybrid` recalls."""
    hybrid = await recall_quotes(account, RecallRequest(question.question, RECALL_TOKENS))
    max_tokens = count_tokens(render_quotes(hybrid))
    request = RecallRequest(question.question, max_tokens, "messages", max_exchanges=_MAX_EXCHANGES)
    return await recall_quotes(account, request)


async def _load_evidence(account: Account, question: Question) -> list[Quote]:
    async with account.db.transaction() as conn:
        references = [
            RecallReference("message", str(message.id), 0)
            async for batch in messages.scan_messages(conn, account.user_id)
            for message in batch
            if message.source_id in question.evidence
        ]
    return await load_quotes(account, references)


_BASELINES = {FILLED_MODE: _recall_by_cosine, EVIDENCE_MODE: _load_evidence}


async def _fetch_source_ids(memory: Memory, recalled: Sequence[RecallReference]) -> set[str | None]:
    account = await memory.get_account()
    ids = [int(item.id) for item in recalled if item.kind == "message"]
    async with account.db.connection() as conn:
        return {m.source_id for m in await messages.fetch_by_ids(conn, account.user_id, ids)}
