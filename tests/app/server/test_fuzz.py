import os
import subprocess
import sys

import pytest

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "5")


@pytest.mark.timeout(600)
def test_schemathesis_finds_no_server_error(server, ollama, tmp_path):
    ollama.respond = lambda request: "Noted."
    key = server.key("root", admin=True)
    # It could revoke its own key, and would then see nothing but 401s.
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.key_id" = "00000000-0000-0000-0000-000000000000"\n'
    )
    options = f"--seed 1 --max-examples {EXAMPLES} --phases fuzzing --checks not_a_server_error"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [*options.split(), "--header", f"Authorization: Bearer {key}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert result.returncode == 0 and "generated" in result.stdout, result.stdout + result.stderr
    assert server.client(key).get("/api/me").status_code == 200
