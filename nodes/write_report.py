"""Starts a reply with the outcome of the turn's writes, in the tools' own words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from langchain_core.messages import AIMessage

from memorist.core.events import Retraction, StreamDelta, Text, ToolUse
from memorist.models.chat import DeltaCallback
from memorist.tools.registry import Tool


@dataclass(frozen=True, slots=True)
class WriteReport:
    text: str = ""
    """Empty if the turn has called no tool that writes."""
    has_question: bool = False
    """A tool asks the user something, so `text` is the whole reply."""

    @classmethod
    def from_tool_uses(cls, tool_uses: Sequence[ToolUse], tools: Mapping[str, Tool]) -> Self:
        succeeded_names = {use.name for use in tool_uses if not use.failed}
        lines, has_question = [], False
        for use in tool_uses:
            notices = tools[use.name].policy.notices if use.name in tools else None
            if notices is None:
                continue
            if not use.failed:
                lines.append(use.result)
            elif use.result.endswith("?"):
                lines.append(use.result.removeprefix("Error: "))
                has_question = True
            elif use.name not in succeeded_names:
                lines.append(notices.refusal)
        return cls("\n".join(dict.fromkeys(lines)), has_question)

    def prepend_to_stream(self, on_delta: DeltaCallback) -> DeltaCallback:
        """Return a callback that emits the report before the response's first text."""
        is_pending = bool(self.text)

        def forward_delta(delta: StreamDelta) -> None:
            nonlocal is_pending
            if is_pending and isinstance(delta, Text):
                on_delta(Text(f"{self.text}\n\n"))
                is_pending = False
            elif isinstance(delta, Retraction):
                is_pending = bool(self.text)
            on_delta(delta)

        return forward_delta

    def prepend_to_response(self, response: AIMessage) -> AIMessage:
        if not (self.text and response.text):
            return response
        return response.model_copy(update={"content": f"{self.text}\n\n{response.text}"})
