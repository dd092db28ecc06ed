"""Writes `fixtures/`. It must run under release 0.1.0; README.md has the command."""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path

import httpx
import typer.main
from pydantic import BaseModel
from snapshots import EMBEDDING_DIMENSIONS, list_commands, list_routes, read_user_data

from memorist import WEIGHT, Agent, Chat, Memory
from memorist.cli.main import app
from memorist.core.config import save_settings
from memorist.core.settings import load_settings
from memorist.memory.account import open_account
from memorist.memory.records import measurements
from memorist.store import embedded
from tests.support.scripted_ollama import Say, ScriptedOllama

FIXTURES = Path(__file__).parent / "fixtures"
HISTORY = [
    ("with-ids", "user", "The ferry to Hydra leaves at nine.", {"id": "m1", "at": "2026-01-05"}),
    ("with-ids", "assistant", "Arrive early.", {"id": "m2"}),
    ("with-ids", "user", "The cabin passphrase is zanzibar.", {"id": "m3"}),
    ("with-ids", "assistant", "Understood.", {"id": "m4"}),
    ("times-only", "user", "The kiln arrived.", {"at": "2026-01-06T10:00:00Z", "name": "Ines"}),
    ("times-only", "user", "The shed passphrase is quokka.", {"at": "2026-01-06T10:05:00Z"}),
    ("no-ids", "user", "Le café ferme à midi. 東京は雨です。", {}),
    ("no-ids", "assistant", "Merci.", {}),
    ("no-ids", "user", "The attic passphrase is marzipan.", {}),
    ("no-ids", "assistant", "All right.", {}),
    ("no-ids", "user", "The tulips need water.", {}),
]
EXTRACTED_FACTS = [
    {"topic": "name", "value": "Ines"},
    {"topic": "location", "value": "Porto"},
    {"topic": "location", "value": "Tartu"},
    {"topic": "likes", "value": "jazz"},
    {"topic": "preferences", "value": "tea", "profile": {"drink": "tea"}},
]


class Profile(BaseModel):
    name: str
    drink: str | None = None


def run_cli(*arguments):
    command = [sys.executable, "-m", "memorist", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def write_json(name, value):
    (FIXTURES / name).write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def answer_upkeep(request):
    if request.get("format"):
        return {"facts": [{"line": 1, **fact} for fact in EXTRACTED_FACTS]}
    return f"The user and the assistant exchanged {len(json.dumps(request['messages']))} bytes."


def get_stock(product: str) -> int:
    """Return how many of a product are in stock."""
    return 12


async def write_memories(ollama):
    def make_clock(month):
        return lambda: datetime(2026, month, 10, 12, tzinfo=UTC)

    async def send(conversation, month, message, *replies, user="ines", agent=None, **options):
        chat = Chat(conversation, user, agent, clock=make_clock(month), **options)
        ollama.script(*replies)
        await chat.invoke(message)
        return chat

    memory = Memory("ines", clock=make_clock(1))
    await memory.import_file(FIXTURES / "history.jsonl")
    await memory.forget("passphrase")
    await memory.forget(fact=(await memory.add_fact("I own a yellow tandem")).id)
    employer = await memory.add_fact("I work at Halden")
    await Memory("ines", clock=make_clock(3)).correct_fact(employer.id, "I work at Vantor")
    await memory.add_fact("I am allergic to walnuts")

    schema = {"user_profile_schema": Profile}
    await send("intro", 2, "My name is Ines. I live in Porto.", "Hello, Ines.", **schema)
    await send("intro", 2, "I love jazz. I prefer tea.", "Good choices.", **schema)
    await memory.summarize()
    await send("move", 4, "I moved to Tartu. I no longer like jazz.", "A big change.", **schema)
    for month, code in [(4, 4711), (5, 9032)]:
        fact = f"my locker code is {code}"
        call = Say(calls=[("remember", {"fact": fact})])
        await send(f"locker-{month}", month, f"Remember that {fact}", call, "Saved.")
    chat = await send("trip", 5, "Suggest a city for a weekend.", "Try Ghent.")
    branch_point = chat.last_reply.id
    await send("trip", 5, "And a museum there?", "The abandoned branch says STAM.")
    await chat.rewind(branch_point)
    await send("trip", 5, "And a restaurant there?", Say("Try Lepelblad.", thinking="Food, then."))
    call, agent = Say(calls=[("get_stock", {"product": "clay"})]), Agent(tools=[get_stock])
    await send("shop", 5, "Is clay in stock?", call, "There are 12.", agent=agent)
    await send(
        "verse", 5, "A line on rain, please.", "Rain on the pane.", agent=Agent.named("poet")
    )
    await send("coach", 6, "75.5 kg today", "Recorded.", agent=Agent.named("fitcoach"))
    ollama._queue.clear()
    account = await open_account("ines", load_settings())
    await measurements.record(account, WEIGHT, 168, date(2026, 6, 1), unit="lb")
    await measurements.record(account, WEIGHT, 77, date(2026, 5, 20))
    await measurements.record(account, WEIGHT, 99, date(2026, 5, 1))
    await measurements.delete(account, WEIGHT, date(2026, 5, 1))
    await send("intro", 2, "My name is Omar. My bike lock code is 5566.", "Hi.", user="omar")
    await memory.summarize()
    question = "Where do I live, and when does my ferry to Hydra leave?"
    await send("recall", 7, question, "In Tartu; at nine.", **schema)
    await memory.summarize()
    await Memory("omar").summarize()
    await Memory("omar", clock=make_clock(7)).add("The telescope needs a new mirror.")
    assert (await send("intro", 7, "Forget my bike lock code", user="omar")).last_reply.asks


def write_http_fixtures(ollama, url, keys):
    clients = {
        user: httpx.Client(base_url=url, headers={"Authorization": f"Bearer {keys[user]}"})
        for user in ("ines", "omar")
    }
    messages = []
    for message, reply in [("Name a moon of Saturn.", "Titan."), ("Another one?", "Rhea.")]:
        ollama.script(reply)
        messages.append({"role": "user", "content": message})
        body = {"model": "assistant", "messages": messages}
        clients["omar"].post("/v1/chat/completions", json=body).raise_for_status()
        messages.append({"role": "assistant", "content": reply})
    admin = clients["ines"]
    admin.post("/api/summarize").raise_for_status()
    expected = {user: read_user_data(client) for user, client in clients.items()}
    write_json("expected.json", expected | {"agents": admin.get("/api/agents").json()})
    write_json("routes.json", list_routes(admin.get("/openapi.json").json()))


def write_fixtures(ollama):
    settings = load_settings()
    config = {"preset": "small", "model": "chat", "embed_model": "embed", "upkeep_idle": 86400}
    save_settings(settings, config | {"timezone": "Europe/Lisbon", "upkeep_longest_delay": 10**10})
    lines = [
        json.dumps({"conversation": name, "role": role, "content": text, **fields}) + "\n"
        for name, role, text, fields in HISTORY
    ]
    (FIXTURES / "history.jsonl").write_text("".join(lines))
    keys = {
        "ines": run_cli("users", "add", "ines", "--admin"),
        "omar": run_cli("users", "add", "omar"),
        "omar's phone": run_cli("users", "key", "omar", "--label", "phone"),
    }
    write_json("keys.json", keys)
    agent_options = ["--model", "chat", "--context", 4096, "--tool", "get_weight_history"]
    run_cli("agents", "add", "poet", "--prompt", "Answer in rhyme.", *agent_options)
    asyncio.run(write_memories(ollama))

    command = [sys.executable, "-u", "-m", "memorist", "serve", "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as server:
        try:
            matches = (re.search(r"Memorist is at (\S+),", line) for line in server.stdout)
            write_http_fixtures(ollama, next(filter(None, matches))[1], keys)
        finally:
            server.terminate()

    run_cli("export", FIXTURES / "export.jsonl", "--user", "ines")
    run_cli("backup", FIXTURES / "memorist.backup", "--yes")
    command = [embedded.program(settings, "pg_dump"), "-Ox", "--inserts", run_cli("db", "url")]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Without comments and psql's meta-commands, any driver can execute the dump.
    dump = re.sub(r"(?m)^(--.*|\\(un)?restrict .*)\n+", "", dump)
    (FIXTURES / "database.sql").write_text(re.sub(r"(?<=;\n)\n+", "", dump))
    (FIXTURES / "config.toml").write_text(settings.config_file.read_text())
    write_json("commands.json", list_commands(typer.main.get_command(app)))


if __name__ == "__main__":
    scripted_ollama = ScriptedOllama()
    scripted_ollama.models["embed"]["dimensions"] = EMBEDDING_DIMENSIONS
    scripted_ollama.respond = answer_upkeep
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ.update(MEMORIST_HOME=home_directory, OLLAMA_HOST=scripted_ollama.url)
        try:
            write_fixtures(scripted_ollama)
        finally:
            run_cli("db", "stop")
