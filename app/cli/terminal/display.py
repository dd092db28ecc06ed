"""Renders a turn's events in the terminal."""

import json
from collections.abc import AsyncIterator

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segments
from rich.spinner import Spinner
from rich.text import Text as RichText

from memorist.cli.common import print_notice, print_output
from memorist.core.events import Event, Reasoning, Reply, Retraction, Text, ToolUse
from memorist.core.text import replace_control_characters, to_single_line


async def display_events(events: AsyncIterator[Event], console: Console, agent: str) -> None:
    """Stream Markdown to a terminal. A pipe gets only the finished reply, verbatim.

    A reply from another agent than `agent` is followed by that agent's name, on stderr.
    """
    reply = await (
        _display_live(events, console) if console.is_terminal else _display_plain(events)
    )
    if reply and reply.agent not in (None, agent):
        print_notice(f"[{reply.agent}]")


async def _display_plain(events: AsyncIterator[Event]) -> Reply | None:
    reply = None
    async for event in events:
        if isinstance(event, ToolUse):
            print_notice(_format_tool_use(event))
        elif isinstance(event, Reply):
            reply = event
            print_output(event.text)
    return reply


def render_markdown(text: str) -> Markdown:
    """Parse `text` as Markdown, showing link URLs and the raw HTML that Rich would drop."""
    rendered = Markdown("", hyperlinks=False)
    parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
    rendered.parsed = parser.parse(replace_control_characters(text))
    # The parser decodes percent escapes in an autolink's text, which can yield control characters.
    for token in (child for block in rendered.parsed for child in block.children or []):
        token.content = replace_control_characters(token.content)
    return rendered


async def _display_live(events: AsyncIterator[Event], console: Console) -> Reply | None:
    text, spinner, reply = "", Spinner("dots", style="dim"), None
    # Rendered on each refresh rather than on each token, which would take quadratic time.
    live = Live(
        console=console,
        transient=True,
        refresh_per_second=10,
        get_renderable=lambda: _render_tail(text, console) if text else spinner,
    )
    try:
        async for event in events:
            # Started on the first event, because first-run setup may prompt and show progress.
            live.start()
            if isinstance(event, Text):
                text += event.text
            elif isinstance(event, Reply):
                reply = event
            elif isinstance(event, Retraction):
                text = ""
            elif isinstance(event, Reasoning):
                spinner.update(text=RichText("thinking", style="dim"))
            elif isinstance(event, ToolUse):
                if text:
                    console.print(render_markdown(text))
                text = ""
                console.print(
                    RichText(replace_control_characters(_format_tool_use(event)), style="dim")
                )
    finally:
        live.stop()
        if reply and reply.interrupts and not reply.asks:  # Markdown could hide part of it.
            console.print(RichText(replace_control_characters(reply.text)))
        elif text:
            console.print(render_markdown(text))
    return reply


def _render_tail(text: str, console: Console) -> Segments:
    """Render the last lines of `text` that fit the console; a live display can't scroll."""
    lines = console.render_lines(render_markdown(text), pad=False, new_lines=True)
    return Segments(segment for line in lines[2 - console.height :] for segment in line)


def _format_tool_use(tool_use: ToolUse) -> str:
    arguments = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in tool_use.arguments.items()
    )
    result = to_single_line(tool_use.result, 160)
    return f"⚙ {tool_use.name}({to_single_line(arguments, 120)}) → {result}"
