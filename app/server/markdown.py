"""Renders a reply's Markdown as HTML without scripts or external resources."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from memorist.core.events import Event, Retraction, Text, ToolUse

MAX_RENDERED_CHARS = 100_000

_MAX_PLAIN_TEXT_CHARS = 10_000
_MIN_RENDER_INTERVAL_SECONDS = 0.1
_INTERVAL_TO_RENDER_TIME_RATIO = 20


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        # A relative link could reach the page's own addresses, such as the one that signs in.
        return url.lower().startswith(("http://", "https://", "mailto:"))


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return _build_anchor_tag(str(tokens[idx].attrs["href"]))

    def image(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """Render a link, because loading an image could leak memory through its URL."""
        label = escapeHtml(f"Image: {tokens[idx].content or 'untitled'}")
        return f"{_build_anchor_tag(str(tokens[idx].attrs['src']))}{label}</a>"

    def th_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """The page's policy forbids the `style` attribute that would align a cell."""
        alignment = str(tokens[idx].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{alignment}">' if alignment else f"<{tokens[idx].tag}>"

    td_open = th_open


def _build_anchor_tag(url: str) -> str:
    if not (escaped_url := escapeHtml(url)):
        return "<a>"
    return (
        f'<a href="{escaped_url}" title="{escaped_url}" target="_blank" rel="noopener noreferrer">'
    )


_PARSER = _Parser("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)


def to_html(markdown: str) -> str:
    """Render `markdown`. Text beyond `MAX_RENDERED_CHARS` stays plain, which bounds the time."""
    head, overflow = markdown[:MAX_RENDERED_CHARS], markdown[MAX_RENDERED_CHARS:]
    tail = f'<p class="plain">{escapeHtml(overflow)}</p>' if overflow else ""
    return f"{_PARSER.render(head)}{tail}"


def to_plain_text(markdown: str) -> str:
    """Return the text of `markdown` without its markup, one block a line."""

    def get_text(token: Token) -> str:
        if token.children:
            return "".join(map(get_text, token.children))
        return "\n" if token.type.endswith("break") else token.content

    head, overflow = markdown[:_MAX_PLAIN_TEXT_CHARS], markdown[_MAX_PLAIN_TEXT_CHARS:]
    return "\n".join(filter(None, map(get_text, _PARSER.parse(head)))) + overflow


class StreamRenderer:
    """Renders a streaming reply. Each render covers all of it, so the interval grows with it."""

    def __init__(self) -> None:
        self._text = ""
        self._next_render_time = 0.0

    async def process_event(self, event: Event) -> str | None:
        """Return the HTML of the reply so far, if `event` adds text and a render is due."""
        if isinstance(event, Retraction | ToolUse):
            self._text, self._next_render_time = "", 0.0
        if not isinstance(event, Text):
            return None
        self._text += event.text
        if (start_time := time.monotonic()) < self._next_render_time:
            return None
        html = await asyncio.to_thread(to_html, self._text)
        duration = time.monotonic() - start_time
        self._next_render_time = start_time + max(
            _MIN_RENDER_INTERVAL_SECONDS, _INTERVAL_TO_RENDER_TIME_RATIO * duration
        )
        return html
