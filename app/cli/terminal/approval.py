"""Reads the answer to a tool's interrupt in the terminal."""

from typing import Any

from langgraph.types import Command
from pydantic_core import from_json

from memorist.cli.common import print_error
from memorist.core.errors import InvalidInput

_SHORTCUTS = {"y": "true", "yes": "true", "n": "false", "no": "false"}


def parse_resume(text: str) -> Command[Any]:
    """Parse yes, no or JSON. Free text is refused, since a tool reads any string as true."""
    try:
        value = from_json(_SHORTCUTS.get(text.strip().lower(), text), allow_inf_nan=False)
    except ValueError:
        value = None
    if value is None:
        raise InvalidInput('Answer yes, no, or a JSON value other than null, such as "a text".')
    return Command(resume=value)


async def prompt_for_resume() -> Command[Any] | None:
    """Return the user's answer, or None to leave the call pending."""
    from prompt_toolkit import PromptSession

    prompt: PromptSession[str] = PromptSession()
    while True:
        try:
            line = await prompt.prompt_async([("bold", "Approve? [y/n/JSON, or Enter for later] ")])
            return parse_resume(line) if line.strip() else None
        except (KeyboardInterrupt, EOFError):
            return None
        except InvalidInput as error:
            print_error(error)
