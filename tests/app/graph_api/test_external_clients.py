"""`memorist eval simulate` and Schemathesis, run against both graph servers."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from memorist.cli.main import app
from tests.evals.agent.conftest import echo_prompt
from tests.support.graph_servers import create_thread_id, run_thread_turn

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
# These would name other hosts, or make a run wait.
EXCLUDED_FIELDS = ("webhook", "feedback_keys", "langsmith_tracer", "after_seconds")


@pytest.fixture
async def admin(environment, alice):
    return await environment.add_user(f"admin-{alice.name}", admin=True)


def test_eval_simulate_passes(server, admin, ollama, tmp_path):
    ollama.respond = echo_prompt
    options = f"--scripted --fail-under 0.8 --json --url {server.url} --key {admin.key}"
    command = ["eval", "simulate", "users", "weights", *options.split(), "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, map(str, command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["summaries"][0]["scores"]["private"]["mean"] == 1


@pytest.fixture
async def schema(server, alice, tmp_path):
    """The server's own routes, with a real thread and run so that requests get past the 404."""
    client = server.client(alice)
    thread = await create_thread_id(client)
    await run_thread_turn(client, thread, "Hello")
    [run] = await client.runs.list(thread)
    async with server.http() as http:
        document = (await http.get("/openapi.json")).json(object_hook=_restrict_schema)
    for path, methods in list(document["paths"].items()):
        is_endless = path.endswith(("/stream/events", "{thread_id}/stream"))
        if is_endless or path.startswith(
            ("/api", "/v1", "/mcp")
        ):  # Ours are fuzzed on `memorist serve`.
            del document["paths"][path]
        elif path in ("/threads/{thread_id}", "/threads/{thread_id}/runs/{run_id}"):
            methods.pop("delete")
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.thread_id" = "{thread}"\n"path.run_id" = "{run["run_id"]}"\n'
    )
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    return tmp_path / "openapi.json"


def _restrict_schema(node):
    properties = node.get("properties")
    if isinstance(properties, dict):
        for name in EXCLUDED_FIELDS:
            properties.pop(name, None)
        if "assistant_id" in properties and "input" in properties:
            properties["assistant_id"] = {"const": "agent"}
    return node


@pytest.mark.skipif(not EXAMPLES, reason="takes minutes: set FUZZ_EXAMPLES=25 to run it")
@pytest.mark.timeout(900)
def test_schemathesis_finds_no_server_error(server, alice, schema):
    options = f"--seed 1 --max-examples {EXAMPLES} --phases fuzzing --checks not_a_server_error"
    command = [sys.executable, "-m", "schemathesis.cli", "run", schema, "--url", server.url]
    command += [*options.split(), "--header", f"Authorization: Bearer {alice.key}"]
    command += ["--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=schema.parent, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "generated" in result.stdout, result.stdout + result.stderr
