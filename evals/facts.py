"""Scores the facts that are current after whole conversations: `memorist eval facts`.

The histories in `facts.jsonl` are invented and model-labelled. Never tune on the `test` split.
"""

import asyncio
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from importlib import resources
from pathlib import Path

from pydantic import BaseModel, ValidationError

from memorist.core.errors import InvalidInput
from memorist.core.options import Options
from memorist.core.settings import Settings, load_settings
from memorist.core.types import DEFAULT_AGENT, NewMessage, ProgressCallback
from memorist.evals.scratch_database import open_scratch_database
from memorist.memory import transcript
from memorist.memory.account import Account, open_account
from memorist.memory.consolidation.pipeline import consolidate_conversation
from memorist.memory.facts import list_facts
from memorist.models.chat import ChatModel
from memorist.models.loading import load_model
from memorist.store import conversations, users

SPLITS = ("dev", "test")
_RELEASE_SPLIT_NAMES = {"tuned": "dev", "held_out": "test"}

Turn = str | tuple[str, str]
"""A user message, or the assistant's question and the user's answer."""


class History(BaseModel):
    """`current` and `wrong` are case-insensitive patterns over the current facts' texts."""

    conversations: list[list[Turn]]
    current: list[re.Pattern[str]]
    wrong: list[re.Pattern[str]] = []
    kind: str = ""
    language: str = ""
    split: str = ""


@dataclass(slots=True)
class FactScore:
    """`unlabelled` facts match no pattern, so they are listed but not scored."""

    histories: int = 0
    messages: int = 0
    expected: int = 0
    missed: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)

    def add_history(self, history: History, fact_texts: Sequence[str]) -> None:
        label = f"{history.language} {history.kind}".strip()
        self.histories += 1
        self.messages += sum(map(len, history.conversations))
        self.expected += len(history.current)
        self.missed += [
            f"{pattern.pattern} ({label})"
            for pattern in history.current
            if not any(_matches_any([pattern], text) for text in fact_texts)
        ]
        for text in fact_texts:
            if _matches_any(history.wrong, text):
                self.wrong.append(f"{text} ({label})")
            elif not _matches_any(history.current, text):
                self.unlabelled.append(f"{text} ({label})")

    def format_report(self) -> str:
        heading = (
            f"Facts, after {self.histories} histories with {self.messages} messages: "
            f"{self.expected - len(self.missed)} of {self.expected} true facts are current, "
            f"and {len(self.wrong)} wrong or outdated ones."
        )
        groups = {"missed": self.missed, "wrong": self.wrong, "unlabelled": self.unlabelled}
        details = (f"  {name}: {line}" for name, lines in groups.items() for line in lines)
        return "\n".join([heading, *details])


def load_histories(split: str, path: Path | None = None) -> list[History]:
    """Return the built-in histories of `split`, or all of those in the JSON Lines file `path`."""
    source = path or resources.files("memorist.evals") / "facts.jsonl"
    histories = []
    for number, line in enumerate(
        source.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1
    ):
        try:
            histories += [History.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            problem = error.errors()[0]
            location = "".join(f"{key}: " for key in problem["loc"][:1])
            raise InvalidInput(
                f"{source}, line {number}: {location}{problem['msg']}. "
                "Save one history per line, as JSON in UTF-8."
            ) from None
    if not histories:
        raise InvalidInput(f"{source} has no history. Save one per line.")
    return [history for history in histories if path or history.split == split]


async def evaluate_facts(
    settings: Settings, histories: Sequence[History], progress: ProgressCallback | None = None
) -> FactScore:
    """Score each history for a user of its own. `settings` must name a scratch database."""
    model = await load_model(settings, settings.summary_model)
    score = FactScore()
    for index, history in enumerate(histories):
        if progress:
            progress(index, len(histories))
        account = await open_account(f"facts-{index}", settings)
        score.add_history(history, await replay_history(account, model, history))
    return score


async def replay_history(account: Account, model: ChatModel, history: History) -> list[str]:
    """Store and consolidate one conversation a day, and return the current facts' texts."""
    for index, turns in enumerate(history.conversations):
        at = account.now() - timedelta(days=len(history.conversations) - index - 1)
        new_messages = []
        for turn in turns:
            *questions, text = [turn] if isinstance(turn, str) else turn
            new_messages += [NewMessage("assistant", question, at) for question in questions]
            new_messages.append(NewMessage("user", text, at))
        async with account.db.transaction() as conn:
            await users.lock_user(conn, account.user_id)
            conversation = await conversations.ensure_conversation(
                conn, account.user_id, str(index), DEFAULT_AGENT
            )
            await transcript.append_messages(conn, account.user_id, [(conversation, new_messages)])
        await consolidate_conversation(
            account, conversation.id, model, Options(summary_memory=False)
        )
    return [fact.text for fact in await list_facts(account)]


def _matches_any(patterns: Sequence[re.Pattern[str]], text: str) -> bool:
    return any(re.search(pattern.pattern, text, re.IGNORECASE) for pattern in patterns)


async def _print_scores(splits: Sequence[str]) -> None:
    for split in splits:
        async with open_scratch_database(load_settings()) as settings:
            score = await evaluate_facts(settings, load_histories(split))
        print(f"{split}: {score.format_report()}", flush=True)


if __name__ == "__main__":
    requested = [_RELEASE_SPLIT_NAMES.get(name, name) for name in sys.argv[1:]]
    if not set(requested) <= set(SPLITS):
        sys.exit("Name any of these splits, or none for all: dev (or tuned), test (or held_out).")
    asyncio.run(_print_scores(requested or SPLITS))
