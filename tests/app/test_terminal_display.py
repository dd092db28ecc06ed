import io

import pytest
from rich.console import Console

from memorist.cli.terminal.display import render_markdown


@pytest.mark.parametrize(
    "reply",
    [
        "<http://example.test/%1B%5D0;TITLE%1B%5C>",
        "<http://example.test/%C2%9D0;TITLE%C2%9C>",
        "[TITLE](http://example.test/%1B%5D0;x%07) &#27;]0;x&#7;",
        "![<http://example.test/%1B%5D0;TITLE%1B%5C>](http://example.test/TITLE)",
        "| a |\n|---|\n| <http://example.test/%1B%5D0;TITLE%1B%5C> |",
    ],
)
def test_an_encoded_escape_sequence_is_inert_text(reply):
    output = io.StringIO()
    Console(file=output, force_terminal=True, color_system=None).print(render_markdown(reply))
    assert "TITLE" in output.getvalue()
    assert output.getvalue().replace("\n", "").isprintable()
