"""`memorist serve`, or Aegra, under test: a process to kill, and a thread that chats with it."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path
from uuid import uuid4

import httpx

from memorist.core.errors import MemoristError
from memorist.memory import access
from memorist.store import conversations
from memorist.store.database import open_database
from tests.faults import workload
from tests.faults.agents import JOURNAL_VARIABLE
from tests.faults.client import JournalingClient, UnknownOutcome
from tests.support.graph_servers import build_user_input, find_free_port

_SETTINGS = """home model embed_model summary_model timezone model_timeout embed_timeout
    upkeep_idle""".split()  # noqa: SIM905


class ServerUnderTest(JournalingClient):
    """Chats as one user, in a conversation of its own, through `POST /api/chat`."""

    user, arguments = "ana", ()

    def __init__(self, client_id, seed, journal, settings):
        super().__init__(client_id, seed, journal)
        self.acknowledged = 0
        self.thread = threading.Thread(target=lambda: asyncio.run(self._chat()), daemon=True)
        self.is_finishing = self.is_stopped = False
        self._settings, self._port, self._id = settings, find_free_port(), uuid4()
        self._key = asyncio.run(self._create_conversation())
        self.start_process()
        self.thread.start()

    def start_process(self):
        settings = self._settings
        variables = {f"MEMORIST_{name.upper()}": str(getattr(settings, name)) for name in _SETTINGS}
        variables |= {"OLLAMA_HOST": settings.ollama_host, JOURNAL_VARIABLE: str(self.journal.path)}
        options = ["--port", str(self._port), "--app", "tests.faults.agents:agents"]
        with (settings.home / f"{type(self).__name__}.log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "memorist", "serve", *options, *self.arguments],
                cwd=Path(__file__).parents[2],
                env=os.environ | variables,
                stdout=log,
                stderr=log,
            )

    def kill_process(self):
        self.process.kill()
        self.process.wait()

    async def send_input(self, user, session, turn_input):
        body = {"message": turn_input} if isinstance(turn_input, str) else {}
        body = {"conversation_id": session} | (body or {"resume": turn_input.resume})
        response = await self._post_json("/api/chat", body)
        if response.is_error:
            raise (RuntimeError if response.status_code == 500 else MemoristError)(response.text)
        return response.json()["response"], bool(response.json()["interrupts"])

    async def _post_json(self, path, body):
        try:
            return await self._http.post(path, json=body)
        except httpx.TransportError as error:
            raise UnknownOutcome from error

    async def _create_conversation(self):
        db = await open_database(self._settings)
        key = (await access.add_user(db, self.user)).key
        async with db.transaction() as conn:
            await conversations.ensure_conversation(
                conn, self.user, str(self._id), "front", conversation_id=self._id
            )
        return key

    async def _chat(self):
        url, headers = f"http://127.0.0.1:{self._port}", {"Authorization": f"Bearer {self._key}"}
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=60) as self._http:
            while not self.is_stopped:
                action = workload.choose_action(self.user, self.rng, may_pause=True)
                action = "last" if self.is_finishing else action
                if not await self._is_listening():
                    await asyncio.sleep(0.1)
                elif await self.attempt_turn(self.user, str(self._id), action):
                    self.acknowledged += 1
                    self.is_stopped |= action == "last"
                else:
                    await asyncio.sleep(0.1)

    async def _is_listening(self):
        try:
            return (await self._http.get("/api/health")).is_success
        except httpx.TransportError:
            return False


class AegraUnderTest(ServerUnderTest):
    """Chats through the graph API's runs."""

    user, arguments = "ben", ("--graph-api",)

    async def send_input(self, user, session, turn_input):
        await self._post_json("/threads", {"thread_id": session, "if_exists": "do_nothing"})
        if isinstance(turn_input, str):
            body = {"input": build_user_input(turn_input)}
        else:
            body = {"command": {"resume": turn_input.resume}}
        body |= {"assistant_id": "agent", "context": {"agent": "front"}}
        response = await self._post_json(f"/threads/{session}/runs/wait", body)
        state = response.json() if response.is_success and response.text.strip() else {}
        if state.get("__interrupt__"):
            return "", True
        # Aegra records a run after the turn's commit, so its failure says nothing about the turn.
        if not state.get("messages") or state["messages"][-1]["type"] != "ai":
            raise UnknownOutcome
        return state["messages"][-1]["content"], False
