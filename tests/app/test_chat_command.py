import json
import os
import sys
import threading

import pexpect
import pytest

from tests.support.scripted_ollama import ScriptedResponse

pytestmark = pytest.mark.usefixtures("settings")


def test_one_message_prints_only_the_reply_and_another_process_recalls_it(cli, ollama):
    ollama.script("Hello, **Alice**. \x1b[2J")
    assert cli("chat", "My name is Alice").stdout == "Hello, **Alice**. \ufffd[2J\n"
    cli("chat", "What is my name?")
    assert "My name is Alice" in ollama.prompt()
    listing = json.loads(cli("conversations", "--json").stdout)
    assert [c["opening"] for c in listing] == ["What is my name?", "My name is Alice"]
    assert "user: My name is Alice" in cli("conversations", listing[1]["session_id"]).stdout


def test_piped_lines_are_messages_or_commands_and_a_failure_prints_one_line(cli, ollama):
    ollama.script("First.", ScriptedResponse(status=500), "Third.")
    lines = (
        "My dog is called Rex\n\n/new\nHello\nWhat is my dog called?\n/why\n/help\n/exit\nUnread"
    )
    result = cli("chat", stdin=lines, ok=False)
    first, third, why, *rest = result.stdout.splitlines()
    assert (first, third, len(ollama.chats)) == ("First.", "Third.", 3)
    assert "My dog is called Rex" in why
    assert any(line.startswith("/new") for line in rest)
    assert result.stderr.count("memorist: ") == 1


def test_piped_text_and_files_are_attached_to_the_message(cli, ollama, tmp_path):
    (tmp_path / "annex.md").write_text("Annex B lists the exceptions.")
    cli("chat", "Summarize this", "--attach", tmp_path / "annex.md", stdin="Refunds take a week.\n")
    assert '<attachment name="annex.md">\nAnnex B lists the exceptions.' in ollama.prompt()
    assert '<attachment name="stdin">\nRefunds take a week.' in ollama.prompt()
    assert json.loads(cli("search", "refunds", "--json").stdout)[0]["name"] == "stdin"


def test_a_failure_is_one_line_on_stderr(cli, ollama):
    ollama.stop()
    result = cli("chat", "Hello", ok=False)
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert "Ollama is not answering" in line


def test_agents_are_stored_and_not_removed_by_accident(cli, ollama):
    cli("agents", "add", "poet", "--prompt", "Rhyme.", "--tool", "record_weight")
    cli("agents", "edit", "poet", "--model", "plain", "--context", "2048")
    assert json.loads(cli("agents", "show", "poet", "--json").stdout) == {
        "name": "poet",
        "system_prompt": "Rhyme.",
        "model": "plain",
        "max_context_tokens": 2048,
        "tools": ["record_weight"],
        "handoffs": [],
        "loaded": False,
    }
    cli("chat", "Hello", "--agent", "poet")
    assert (ollama.chats[0]["model"], ollama.chats[0]["options"]["num_ctx"]) == ("plain", 2048)
    assert "--force" in cli("agents", "remove", "poet", ok=False).stderr
    cli("agents", "remove", "poet", "--force")
    listing = [line.split()[0] for line in cli("agents", "list").stdout.splitlines()]
    assert listing == ["NAME", "assistant", "fitcoach"]


def test_on_a_terminal_it_resumes_recalls_history_shows_tools_and_stops_on_ctrl_c(cli, ollama):
    cli("chat", "An earlier message")
    resume_event = threading.Event()
    ollama.script(
        ScriptedResponse("Slowly does it", gate=resume_event),
        ScriptedResponse(calls=[("search_memory", {"query": "earlier"})]),
        "Here is **bold** and <b>html</b>.",
    )
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = ["-m", "memorist", "chat", "--resume"]
    with pexpect.spawn(sys.executable, command, env=environment, encoding="utf-8") as terminal:

        def type_at_prompt(keys):
            terminal.expect_exact("\x1b[?2004h")  # the line editor enabled bracketed paste
            terminal.expect_exact(">")
            terminal.send(keys)

        terminal.expect("An earlier message")
        type_at_prompt("Tell me a story\r")
        terminal.expect("Slowl")
        terminal.sendintr()
        terminal.expect("Stopped")
        resume_event.set()
        type_at_prompt("\x1b[A\x1b[A\r")
        terminal.expect("search_memory")
        terminal.expect_exact("\x1b[1mbold\x1b[0m and <b>html</b>.")
        type_at_prompt("\x04")
        terminal.expect("To resume")
        terminal.expect(pexpect.EOF)
    user_messages = [m["content"] for m in ollama.chats[-1]["messages"] if m["role"] == "user"]
    assert [text.splitlines()[-1] for text in user_messages] == ["An earlier message"] * 2
