import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memorist.cli.main import app
from tests.support.forking import run_python

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()), 1)
]
COMMANDS = sorted(
    {
        command
        for page in PAGES
        for command in re.findall(
            r"(?m)^(?:uv run .*?)?memorist (.+)", page.read_text().replace("\\\n", "")
        )
    }
)


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_example_runs(settings, ollama, tmp_path, code):
    ollama.respond = lambda request: "Noted."
    (tmp_path / "example.py").write_text(code)
    result = run_python("example.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_and_its_options_exist(command):
    result = CliRunner().invoke(app, [*shlex.split(command, comments=True), "--help"])
    assert result.exit_code == 0, result.output


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_target_and_anchor_exists(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)
