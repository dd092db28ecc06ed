"""The terminal chat's read-eval-print loop."""

import asyncio
import json
import os
import re
import shlex
import signal
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any, Self

from rich.console import Console
from rich.text import Text

from memorist.chat.agent import Agent
from memorist.chat.chat import Chat, ChatInput
from memorist.chat.revisions import replace_turn
from memorist.cli.common import print_error, print_notice, print_output
from memorist.cli.terminal.approval import parse_resume, prompt_for_resume
from memorist.cli.terminal.commands import fetch_last_request, print_agents, print_facts
from memorist.cli.terminal.display import display_events, render_markdown
from memorist.core.app import APP_VARIABLE
from memorist.core.attachments import Attachment
from memorist.core.errors import MemoristError, ModelError, NotFound
from memorist.core.events import Event
from memorist.core.limits import validate_name
from memorist.core.text import replace_control_characters, to_single_line
from memorist.memory.account import Account
from memorist.memory.agents import get_agent, get_default_agent_name
from memorist.models.presets import resolve_model_name
from memorist.nodes.paused_turn import is_paused
from memorist.store import conversations

_HELP_TEXT = """\
/new    start another conversation
/why    show what was recalled for the last reply
/facts  list what is known about you
/undo   take back the last turn
/retry  send a failed message again, or regenerate the last reply
/agent  list the agents; /agent NAME starts a conversation with one
/resume answer a tool that waits for approval: yes, no or a JSON value
/help   show this
/exit   leave; so does Ctrl-D
Ctrl-C stops a reply. Alt-Enter adds a line. Say "forget ..." to erase something."""

_EXIT_COMMANDS = ("/exit", "/quit")
_RESUMED_MESSAGE_COUNT = 6


class TerminalSession:
    def __init__(self, account: Account, agent: str, name: str | None, **options: Any) -> None:
        self.pending_attachments: list[Attachment] = []
        """Sent with each message until one succeeds, or `/undo` discards a failed one."""
        self._account = account
        self._agent = agent
        self._options = options
        self._console = Console()
        self._is_resumed = name is not None
        self._chat = self._create_chat(name)
        self._failed_message: ChatInput | None = None

    @classmethod
    async def open(
        cls, account: Account, agent: str | None, name: str | None, *, resume: bool, **options: Any
    ) -> Self:
        """Start or resume a conversation. An existing one keeps its agent unless `agent` is set."""
        user_id, conversation = account.user_id, None
        async with account.db.connection() as conn:
            if name is not None:
                conversation = await conversations.fetch_by_session_id(
                    conn, user_id, validate_name(name, "conversation")
                )
            elif resume:
                latest = await conversations.fetch_latest_conversations(
                    conn, user_id, agent=agent, limit=1
                )
                if not latest:
                    raise NotFound("There is no conversation to resume. Leave out --resume.")
                conversation = latest[0]
        stored_agent = await get_agent(
            account.db, agent or (conversation.agent if conversation else get_default_agent_name())
        )
        return cls(
            account, stored_agent.name, conversation.session_id if conversation else name, **options
        )

    async def send_message(self, message: ChatInput) -> None:
        await self._stream_reply(message)
        if self._chat.last_reply and self._chat.last_reply.asks:
            print_notice(
                f"To answer: memorist chat yes --conversation {shlex.quote(self._chat.session_id)}"
            )
        elif self._chat.last_reply and self._chat.last_reply.interrupts:
            app = os.environ.get(APP_VARIABLE)
            options = ["--conversation", self._chat.session_id, *(["--app", app] if app else [])]
            print_notice(f"To approve: memorist chat --answer yes {shlex.join(options)}")

    async def process_lines(self, lines: Iterable[str]) -> bool:
        """Process piped `lines` and return whether all of them succeeded."""
        source, succeeded = iter(lines), True
        while (line := await asyncio.to_thread(next, source, None)) is not None:
            if line.strip() in _EXIT_COMMANDS:
                break
            succeeded &= await self._process_line(line.rstrip("\r\n"))
        return succeeded

    async def run_interactive(self) -> None:
        from memorist.cli.terminal.line_editor import read_message

        await self._set_up_models()
        await self._print_greeting()
        await self._prompt_for_approvals()
        failed_messages: list[str] = []
        while (line := await read_message(self._account, failed_messages)) is not None:
            if line.strip() in _EXIT_COMMANDS:
                break
            if line.strip():
                failed_messages = [] if await self._process_cancellable(line) else [line]
                self._console.print()
                await self._prompt_for_approvals()
        if not self._chat.options.incognito and await self._chat.history(1):
            self._print_status(f"To resume: memorist chat -c {shlex.quote(self._chat.session_id)}")

    async def _prompt_for_approvals(self) -> None:
        """Prompt for each pending call, until none is left or the user defers."""
        while any(map(is_paused, await self._chat.history(1))):
            if (command := await prompt_for_resume()) is None:
                self._print_status("It waits. /resume answers it, and a message declines it.")
                return
            await self._process_cancellable(f"/resume {json.dumps(command.resume)}")
            self._console.print()

    async def _set_up_models(self) -> None:
        """Download missing models before the first prompt."""
        try:
            if not (await get_agent(self._account.db, self._agent)).model:
                await resolve_model_name(self._account.settings, "chat")
            await resolve_model_name(self._account.settings, "embed")
        except ModelError as error:
            print_error(error)

    async def _process_cancellable(self, line: str) -> bool:
        """Process `line`, cancelling on SIGINT, and return whether it succeeded."""
        loop, task = asyncio.get_running_loop(), asyncio.create_task(self._process_line(line))
        loop.add_signal_handler(signal.SIGINT, task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            loop.remove_signal_handler(signal.SIGINT)
        if task.cancelled():
            self._print_status("Stopped.")
        return not task.cancelled() and task.result()

    async def _process_line(self, line: str) -> bool:
        """Run `line` as a command or message. On an error, print it and return False."""
        command = line.strip()
        name, _, argument = command.partition(" ")
        try:
            if command == "/new":
                self._start_conversation(self._agent)
            elif command == "/agent":
                await print_agents(self._account, self._agent)
            elif name == "/agent":
                self._start_conversation((await get_agent(self._account.db, argument.strip())).name)
            elif command == "/facts":
                await print_facts(self._account)
            elif command == "/undo":
                await self._undo_turn()
            elif command == "/retry":
                await self._retry_turn()
            elif command == "/why":
                await self._print_recalled()
            elif name == "/resume":
                await self._stream_reply(parse_resume(argument))
            elif command == "/help":
                print_output(_HELP_TEXT)
            elif re.fullmatch("/[a-z]+", command):
                raise NotFound(f"There is no command {command}. /help lists them.")
            elif command:
                await self._stream_reply(line)
        except MemoristError as error:
            print_error(error)
            return False
        return True

    async def _stream_reply(self, message: ChatInput) -> None:
        self._failed_message = message
        await self._display_turn(self._chat.events(message, self.pending_attachments))
        self._failed_message, self.pending_attachments = None, []

    async def _display_turn(self, events: AsyncGenerator[Event]) -> None:
        async with aclosing(events):
            await display_events(events, self._console, self._agent)

    async def _retry_turn(self) -> None:
        if self._failed_message is not None:
            return await self._stream_reply(self._failed_message)
        request = await fetch_last_request(self._account, self._chat)
        return await self._display_turn(replace_turn(self._chat, request.id, request.content))

    async def _undo_turn(self) -> None:
        """Discard the failed message if there is one, or else rewind the last stored turn."""
        if self._failed_message is not None:
            self._failed_message, self.pending_attachments = None, []
            return self._print_status("Discarded the message that got no reply.")
        request = await fetch_last_request(self._account, self._chat)
        await self._chat.dismiss()
        await self._chat.rewind(request.parent)
        return self._print_status(f"Undone: {to_single_line(request.content, 60)}")

    def _start_conversation(self, agent: str) -> None:
        self._agent, self._failed_message = agent, None
        self._chat = self._create_chat(None)
        self._print_status(f"New conversation. The agent is {agent}.")

    async def _print_recalled(self) -> None:
        recalled_items = await self._chat.why()
        for item in recalled_items:
            source, day = item.source, item.at.astimezone(self._account.zone).date()
            speaker = f" {item.speaker}" if item.speaker and source.kind == "message" else ""
            label = f"{source.kind} {source.id}, {day}{speaker}"
            print_output(f"{source.score:5.2f}  {label}: {to_single_line(item.text, 200)}")
        if not recalled_items:
            print_output("Nothing was recalled for the last reply.")

    async def _print_greeting(self) -> None:
        mode = " (incognito)" if self._chat.options.incognito else ""
        self._print_status(
            f"{self._agent}, with {self._account.user_id}{mode}. /help lists the commands."
        )
        for message in await self._chat.history(_RESUMED_MESSAGE_COUNT):
            if message.role == "user":
                self._console.print(
                    Text(f"> {replace_control_characters(message.content)}", style="bold")
                )
            else:
                if (agent := (message.details or {}).get("agent", self._agent)) != self._agent:
                    self._print_status(f"[{agent}]")
                self._console.print(render_markdown(message.content), "")
        if self._is_resumed and (question := await self._chat.question()):
            self._console.print(render_markdown(question), "")  # The next line would answer it.

    def _create_chat(self, name: str | None) -> Chat:
        account, agent = self._account, Agent.named(self._agent)
        return Chat(name, account.user_id, agent, settings=account.settings, **self._options)

    def _print_status(self, text: str) -> None:
        Console(stderr=True).print(
            Text(replace_control_characters(text), style="dim"), soft_wrap=True
        )
