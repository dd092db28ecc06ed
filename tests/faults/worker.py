"""A process that chats as all users concurrently, and kills itself at a requested point.

It detects nodes through LangChain's callbacks, so the product needs no test hooks.
"""

import asyncio
import itertools
import os
import signal
from contextvars import ContextVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from memorist import Chat
from memorist.graph.agent import get_agent_graph
from tests.faults import workload
from tests.faults.agents import create_agent
from tests.faults.client import JournalingClient
from tests.faults.journal import Journal

NODES = [name for name in get_agent_graph().nodes if not name.startswith("__")]
KILL_POINTS = [*NODES, "upkeep"]
KILL_PHASES = ("start", "middle", "end")


class KillCallback(BaseCallbackHandler):
    run_inline = True

    def __init__(self, journal, rng):
        self.target = None
        self._journal, self._rng, self._run_id = journal, rng, None

    def on_chain_start(self, serialized, inputs, *, run_id, name=None, **kwargs):
        self._handle_start(name, run_id)

    def on_chat_model_start(self, serialized, messages, *, run_id, **kwargs):
        if workload.SYSTEM_PROMPT not in messages[0][0].text:
            self._handle_start("upkeep", run_id)

    def on_chain_end(self, outputs, *, run_id, **kwargs):
        if run_id == self._run_id:
            self._kill_process()

    def on_llm_end(self, response, *, run_id, **kwargs):
        if run_id == self._run_id:  # Upkeep's commit follows its model call.
            asyncio.get_running_loop().call_later(self._rng.uniform(0, 0.05), self._kill_process)

    def _handle_start(self, kill_point, run_id):
        if self.target is None or kill_point != self.target[0]:
            return
        self._run_id = run_id
        if self.target[1] == "start":
            self._kill_process()
        elif self.target[1] == "middle":  # Or at the node's end, if that comes first.
            asyncio.get_running_loop().call_later(self._rng.uniform(0, 0.05), self._kill_process)

    def _kill_process(self):
        self._journal.write_event(killed=self.target)
        os.kill(os.getpid(), signal.SIGKILL)


class Worker(JournalingClient):
    """`index` names the conversations that only this worker, and its successors, use."""

    def __init__(self, worker_id, index, seed, settings, journal):
        super().__init__(worker_id, seed, journal)
        self._settings, self._is_running = settings, True
        self._sessions = (*workload.SESSIONS, f"own-{index}")
        self._agents = {
            user: create_agent(model, journal) for user, model in workload.MODELS.items()
        }

    async def run_workload(self, pipe):
        callback = KillCallback(self.journal, self.rng)
        register_configure_hook(ContextVar("killer", default=callback), inheritable=True)
        users = [asyncio.create_task(self._simulate_user(user)) for user in workload.MODELS]
        while (command := await asyncio.to_thread(pipe.recv)) != "finish":
            callback.target = command
        self._is_running = False
        await asyncio.gather(*users)
        # Same pool and locks, but a longer timeout: these turns must pass on a slow machine.
        self._settings = self._settings.model_copy(update={"model_timeout": 60})
        for user, session in itertools.product(workload.MODELS, self._sessions):
            await self.attempt_turn(user, session, "last")
        self.journal.write_event(finished=self.client_id)
        await asyncio.to_thread(pipe.recv)

    async def send_input(self, user, session, turn_input):
        chat = Chat(session, user, self._agents[user], settings=self._settings)
        return await chat.invoke(turn_input), bool(chat.last_reply.interrupts)

    async def _simulate_user(self, user):
        while self._is_running:
            session = self.rng.choice(self._sessions)
            may_pause = session not in workload.SESSIONS
            action = workload.choose_action(user, self.rng, may_pause=may_pause)
            if not await self.attempt_turn(user, session, action):
                await asyncio.sleep(0.1)


def run_worker(worker_id, index, seed, settings, journal_path, pipe):
    worker = Worker(worker_id, index, seed, settings, Journal(journal_path))
    try:
        asyncio.run(worker.run_workload(pipe))
    except EOFError:  # The parent process has exited.
        os._exit(1)
