"""examples/support through Python, HTTP, the terminal and `eval simulate`, and loading an app."""

import json
import subprocess
import sys
from uuid import uuid4

import pexpect
import pytest
from langgraph.types import Command

from memorist import Chat
from memorist.core.app import get_app_agents
from memorist.core.errors import MemoristError
from memorist.memory.agents import validate_app
from tests.support.server import server, start_server  # noqa: F401
from tests.support.support_example import (
    APP_VARIABLES,
    EXAMPLE_DIRECTORY,
    REFUND_VALUE,
    respond_as_support,
)

REQUEST, REFUNDED = "Please refund order 12.", "Refunded 49.00 EUR for order 12."


@pytest.fixture(autouse=True)
def support_app(settings, ollama, monkeypatch):
    ollama.respond = respond_as_support
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, value in APP_VARIABLES.items():
        monkeypatch.setenv(name, value)


async def test_python():
    chat = Chat("ticket", "python-user", get_app_agents()["triage"])
    await chat.invoke(REQUEST)
    assert (chat.last_reply.agent, chat.last_reply.interrupts) == ("billing", [REFUND_VALUE])
    assert await chat.invoke(Command(resume=True)) == REFUNDED


def test_http(server):  # noqa: F811
    client = server.user("http-user", admin=True)
    paused = client.post("/api/chat", json={"message": REQUEST}).json()
    assert (paused["agent"], paused["interrupts"]) == ("billing", [REFUND_VALUE])
    path = f"/api/conversations/{paused['conversation_id']}"
    assert client.get(path).json()["messages"][-1]["interrupts"] == [REFUND_VALUE]

    resume = {"conversation_id": paused["conversation_id"], "resume": True, "agent": "billing"}
    assert server.user("bob").post("/api/chat", json=resume).status_code == 404
    for body in ({}, {"resume": True}, resume | {"message": "yes"}, resume | {"app": "os:path"}):
        assert client.post("/api/chat", json=body).status_code == 422
    assert client.post("/api/chat", json=resume).json()["response"] == REFUNDED
    assert client.post("/api/chat", json=resume).status_code == 409

    listed = [(agent["name"], agent["loaded"]) for agent in client.get("/api/agents").json()]
    assert listed[:3] == [("triage", True), ("billing", True), ("assistant", False)]
    assert client.patch("/api/agents/billing", json={"model": "x"}).status_code == 409
    assert client.post("/api/agents", json={"name": "triage"}).status_code == 409
    desk = client.post("/api/agents", json={"name": "desk", "handoffs": ["billing"]})
    assert desk.json()["handoffs"] == ["billing"]


def test_the_terminal_prompts_for_an_approval_after_a_restart(cli, monkeypatch):
    for name in APP_VARIABLES:
        monkeypatch.delenv(name)
    monkeypatch.chdir(EXAMPLE_DIRECTORY)
    options = ["--app", "support:agents", "-c", "ticket"]
    paused = cli("chat", REQUEST, *options)
    assert "refund_order needs approval" in paused.stdout
    assert "[billing]" in paused.stderr
    assert "--answer yes --conversation ticket --app support:agents" in paused.stderr
    command = ["-m", "memorist", "chat", *options]
    with pexpect.spawn(sys.executable, command, encoding="utf-8", timeout=40) as terminal:
        terminal.expect_exact("Approve?")
        terminal.sendline("no thanks")
        terminal.expect_exact("Answer yes, no")
        terminal.expect_exact("Approve?")
        terminal.sendline("y")
        terminal.expect_exact("[billing]")
        assert REFUNDED in terminal.before
        terminal.sendline("/exit")
        terminal.expect(pexpect.EOF)


def test_the_scenarios_pass_and_may_name_a_stored_agent(cli, sql, tmp_path):
    sql("INSERT INTO agents (name, system_prompt, handoffs) VALUES ('desk', 'Desk', '{billing}')")
    steps = '{ say = "Please refund order 12." }, { handoff = "billing" }, { handoff = "triage" }'
    scenario = tmp_path / "desk.toml"
    scenario.write_text(f'agent = "desk"\nhistory = false\n[[conversations]]\nsteps = [{steps}]')
    output = tmp_path / "results"
    arguments = [EXAMPLE_DIRECTORY / "scenarios", scenario, "--scripted", "--json", "--out", output]
    report = json.loads(cli("eval", "simulate", *arguments).stdout)
    scores = [[probe["scores"]["passed"] for probe in r["findings"]] for r in report["results"]]
    assert scores == [[1, 1, 1], [1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("path", "source", "expected_error"),
    [
        ("{}", "", "MODULE:ATTRIBUTE"),
        ("absent_{}:agents", "", "No module named"),
        ("{}:agents", "", "no attribute 'agents'"),
        ("{}:agents", "raise OSError('first\\nsecond')", "OSError: first second"),
        ("{}:agents", "agents = ['triage']", "list of Agent objects"),
        ("{}:agents", "agents = [Agent(name='a'), Agent(name='a')]", "two agents named a"),
        ("{}:agents", "agents = [Agent(name='fitcoach')]", "name of a stored agent"),
        ("{}:agents", "agents = [Agent(name='a', handoffs=['b'])]", "no agent named b"),
    ],
)
async def test_an_invalid_app_fails_in_one_line(
    account, tmp_path, monkeypatch, path, source, expected_error
):
    module = f"app_{uuid4().hex}"
    (tmp_path / f"{module}.py").write_text(f"from memorist import Agent\n{source}")
    monkeypatch.setenv("MEMORIST_APP", path.format(module))
    monkeypatch.setenv("MEMORIST_APP_DIR", str(tmp_path))
    with pytest.raises(MemoristError, match=expected_error) as raised:
        await validate_app(account.db)
    assert "\n" not in str(raised.value)


def test_serve_refuses_an_invalid_app_at_start(cli):
    [line] = cli("serve", "--port", "0", "--app", "absent:agents", ok=False).stderr.splitlines()
    assert line.startswith("memorist: The app absent:agents can't be loaded")


async def test_the_upkeep_worker_uses_the_apps_model_object(settings, sql, tmp_path, monkeypatch):
    (tmp_path / "own_model.py").write_text(
        "from langchain_core.language_models import FakeListChatModel\n"
        "from memorist import Agent\n"
        "model = FakeListChatModel(responses=['The user ordered a purple parcel from the shop.'])\n"
        "agents = [Agent(name='shop', summary_model=model)]\n"
    )
    monkeypatch.setenv("MEMORIST_APP", "own_model:agents")
    monkeypatch.setenv("MEMORIST_APP_DIR", str(tmp_path))
    chat = Chat("s1", "ana", get_app_agents()["shop"], upkeep="inline", user_analysis_memory=False)
    await chat.invoke("I ordered a purple parcel from the shop. " * 10)
    sql("UPDATE conversations SET upkeep_asked = true")
    command = [sys.executable, "-m", "memorist.memory.upkeep.worker"]
    subprocess.run(command, input=settings.model_dump_json(), text=True, check=True, timeout=60)
    assert sql("SELECT summary FROM conversations") == [
        ("The user ordered a purple parcel from the shop.",)
    ]
