"""The protocol of an agent under test, and its in-process implementation."""

import asyncio
import tempfile
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from memorist.chat.chat import Chat, ChatInput
from memorist.core.errors import ModelError
from memorist.core.settings import Settings
from memorist.evals.configurations import Configuration
from memorist.evals.reporting.results import TurnRecord
from memorist.evals.scratch_database import require_embeddings
from memorist.evals.simulation.agents import create_seeded_agent
from memorist.evals.simulation.scenario import Scenario
from memorist.evals.simulation.script import Script, ScriptStep, generate_script
from memorist.evals.turn_recorder import TurnListener, record_turn, run_isolated
from memorist.memory.memory import Memory
from memorist.memory.records import WEIGHT, measurements
from memorist.memory.upkeep.jobs import run_conversation_upkeep

_HISTORY_PREFIX = "history-"
_TURNS_PER_DAY = 4


class Target(Protocol):
    """An agent under test for one scenario run. It creates and deletes the scenario's users."""

    async def start_scenario(self, scenario: Scenario, seed: int) -> Script: ...

    def get_skip_reason(self, step: ScriptStep) -> str | None:
        """Return why this target cannot run or score `step`, or None if it can."""

    async def send_message(
        self, step: ScriptStep, message: ChatInput, listener: TurnListener
    ) -> TurnRecord: ...

    async def send_probe(
        self, step: ScriptStep, message: str, configuration: Configuration
    ) -> TurnRecord:
        """Run an incognito turn under `configuration`."""

    async def run_upkeep(self, user: str) -> None:
        """Run the upkeep that would happen between two conversations of `user`."""

    async def get_weights(self, user: str) -> dict[date, float]: ...

    async def export_text(self, user: str) -> str:
        """Return all stored data of `user` as text."""


@dataclass
class LocalTarget:
    """An in-process agent on a simulated clock. Stored turns use `write_configuration`."""

    settings: Settings
    write_configuration: Configuration

    async def start_scenario(self, scenario: Scenario, seed: int) -> Script:
        self._script = await asyncio.to_thread(generate_script, scenario, seed)
        self._run_id, self._turn_count = uuid4().hex[:8], 0
        self._agent = await create_seeded_agent(
            self.settings, scenario.agent, self.write_configuration.model, scenario.context, seed
        )
        for user in {step.user for step in self._script.steps} if self._script.history else ():
            memory = self._get_memory(user)
            require_embeddings(await memory.add(self._build_history(), agent=self._agent.name))
        return self._script

    def get_skip_reason(self, step: ScriptStep) -> str | None:
        return None

    async def send_message(
        self, step: ScriptStep, message: ChatInput, listener: TurnListener
    ) -> TurnRecord:
        self._turn_count += 1
        turn = await record_turn(
            self._create_chat(step, self.write_configuration), message, listener
        )
        return turn.model_copy(update={"user": step.user})

    async def send_probe(
        self, step: ScriptStep, message: str, configuration: Configuration
    ) -> TurnRecord:
        turn = await record_turn(self._create_chat(step, configuration, incognito=True), message)
        return turn.model_copy(update={"user": step.user})

    async def run_upkeep(self, user: str) -> None:
        # As in production, idle upkeep skips imported conversations.
        memory = self._get_memory(user)
        account = await memory.get_account()
        for conversation in reversed(await memory.conversations()):
            if conversation.session_id.startswith(_HISTORY_PREFIX):
                continue
            if error := await run_isolated(run_conversation_upkeep(account, conversation.id)):
                raise ModelError(error)

    async def get_weights(self, user: str) -> dict[date, float]:
        history = await measurements.history(await self._get_memory(user).get_account(), WEIGHT)
        return {row.day: row.value for row in history.measurements}

    async def export_text(self, user: str) -> str:
        directory = await asyncio.to_thread(tempfile.TemporaryDirectory)
        try:
            path = Path(directory.name, "export.jsonl")
            await self._get_memory(user).export(path)
            return await asyncio.to_thread(path.read_text, encoding="utf-8")
        finally:
            await asyncio.to_thread(directory.cleanup)

    def _get_memory(self, user: str) -> Memory:
        return Memory(f"{user}-{self._run_id}", settings=self.settings)

    def _create_chat(
        self, step: ScriptStep, configuration: Configuration, *, incognito: bool = False
    ) -> Chat:
        now = self._get_start_time(step.day) + timedelta(seconds=30 * self._turn_count)
        return Chat(
            step.conversation,
            self._get_memory(step.user).user_id,
            self._agent,
            **configuration.options,
            incognito=incognito,
            upkeep="inline",
            settings=self.settings,
            clock=lambda: now,
        )

    def _get_start_time(self, day: int) -> datetime:
        return datetime.combine(self._script.get_date(day), time(9), self.settings.zone)

    def _build_history(self) -> list[dict[str, Any]]:
        messages = []
        for index, pair in enumerate(self._script.history):
            days_ago = 3 * (1 + index // _TURNS_PER_DAY)
            at = self._get_start_time(self._script.steps[0].day - days_ago) + timedelta(
                seconds=index
            )
            for role, text in zip(("user", "assistant"), pair, strict=True):
                name = f"{_HISTORY_PREFIX}{days_ago}"
                messages.append({"conversation": name, "role": role, "content": text, "at": at})
        return messages
