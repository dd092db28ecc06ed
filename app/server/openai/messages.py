"""Splits a request's messages into instructions, the history, the new message and tool rounds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from pydantic import BaseModel

from memorist.core.attachments import ATTACHMENT_ONLY_TEXT, Attachment
from memorist.core.limits import validate_text
from memorist.core.text import sanitize_text
from memorist.server.openai.history_sync import ClientMessage
from memorist.server.openai.tool_calls import OpenAIToolCall
from memorist.server.openai.wrapped_documents import UnwrappedText, unwrap_documents
from memorist.server.problems import InvalidParameter
from memorist.tools.client import ClientRound

# The formats in which clients put a model's reasoning and tool calls before its reply.
_REPLY_PREFIX = re.compile(
    r"\A(?:\s*(?:<(think|thinking)>.*?</\1>|<details type=\"(?:reasoning|tool_calls)\".*?</details>"
    r"|:::thinking.*?:::))+\s*",
    re.DOTALL,
)


class ImageUrl(BaseModel):
    url: str


class FileContent(BaseModel):
    filename: str | None = None
    file_data: str | None = None


class ContentPart(BaseModel):
    type: str
    text: str = ""
    image_url: ImageUrl | str | None = None
    file: FileContent | None = None

    def to_attachment(self) -> Attachment:
        if image := self.image_url:
            return Attachment.from_data_url("image", image if isinstance(image, str) else image.url)
        if self.file and (data := self.file.file_data):
            decode = (
                Attachment.from_data_url if data.startswith("data:") else Attachment.from_base64
            )
            return decode(self.file.filename or "document", data)
        raise InvalidParameter(
            "messages",
            f"Content of the type {self.type:.40} is not supported. "
            "Send text, an image_url with a data URL, or a file with file_data.",
        )


class RequestMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[OpenAIToolCall] | None = None
    tool_call_id: str | None = None

    @cached_property
    def text(self) -> str:
        text = self.content or ""
        if isinstance(text, list):
            text = "\n".join(part.text for part in text if part.type == "text")
        return _REPLY_PREFIX.sub("", text) if self.role == "assistant" else text

    @cached_property
    def unwrapped(self) -> UnwrappedText:
        return unwrap_documents(self.text)

    @property
    def non_text_parts(self) -> list[ContentPart]:
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if part.type != "text"]


@dataclass(frozen=True, slots=True)
class RequestDialogue:
    """A request's messages, divided at the user's message that starts the current turn."""

    system: Sequence[RequestMessage]
    history: Sequence[RequestMessage]
    request: RequestMessage
    tool_messages: Sequence[RequestMessage]

    @classmethod
    def from_messages(cls, messages: Sequence[RequestMessage]) -> Self:
        system = [m for m in messages if m.role in ("system", "developer")]
        dialogue = [m for m in messages if m.role not in ("system", "developer")]
        starts = [index for index in range(len(dialogue)) if _starts_turn(dialogue, index)]
        if not starts or dialogue[-1].role not in ("user", "tool"):
            raise InvalidParameter(
                "messages", "The messages must end with one from the user, or with tool results."
            )
        start = starts[-1]
        history = [
            m
            for i, m in enumerate(dialogue[:start])
            if m.role != "user" or _starts_turn(dialogue, i)
        ]
        return cls(system, history, dialogue[start], dialogue[start + 1 :])

    def parse_request(self, *, unwrap: bool) -> UnwrappedText:
        """Return the new message. `template` has the system messages and the client's template."""
        supplements = [message for message in self.tool_messages if message.role == "user"]
        system = [_read_text(message, unwrap) for message in self.system]
        request = _read_text(self.request, unwrap)
        attachments = [
            *(item for text in (*system, request) for item in text.attachments),
            *(part.to_attachment() for part in self.request.non_text_parts),
            *(item for message in supplements[-1:] for item in message.unwrapped.attachments),
        ]
        texts = [
            *(text for item in system for text in (item.template, item.text)),
            request.template,
        ]
        instructions = "\n\n".join(filter(None, texts)).strip()
        return replace(
            request,
            text=validate_text(_get_user_text(self.request, unwrap)),
            attachments=attachments,
            template=instructions and validate_text(instructions, "system prompt"),
        )

    def parse_history(self) -> list[ClientMessage]:
        """Return the earlier turns' messages and replies, without their tool rounds."""
        history = []
        for message in self.history:
            if message.role == "user" and (text := _get_user_text(message, unwrap=True)).strip():
                documents = message.unwrapped.attachments
                history.append(ClientMessage("user", validate_text(text), documents))
            elif message.role == "assistant" and not message.tool_calls and message.text.strip():
                history.append(ClientMessage("assistant", validate_text(message.text)))
        return history

    def parse_rounds(self) -> list[ClientRound]:
        """Return the current turn's rounds. Ids can repeat, so they are matched within a round."""
        rounds: list[tuple[RequestMessage, dict[str | None, str]]] = []
        for message in self.tool_messages:
            if message.tool_calls:
                rounds.append((message, {}))
            elif message.role == "tool" and rounds:
                rounds[-1][1][message.tool_call_id] = sanitize_text(message.text)
        if not rounds and self.tool_messages:
            raise InvalidParameter("messages", "A tool result must follow its call. Send both.")
        return [_to_round(response, results) for response, results in rounds]


def _starts_turn(dialogue: Sequence[RequestMessage], index: int) -> bool:
    """Some clients follow tool results with a user message that holds only wrapped documents."""
    message = dialogue[index]
    follows_result = index > 0 and dialogue[index - 1].role == "tool"
    return message.role == "user" and (not follows_result or bool(message.unwrapped.text.strip()))


def _read_text(message: RequestMessage, unwrap: bool) -> UnwrappedText:
    return message.unwrapped if unwrap else UnwrappedText(message.text)


def _get_user_text(message: RequestMessage, unwrap: bool) -> str:
    text = _read_text(message, unwrap).text
    has_attachments = message.non_text_parts or text != message.text
    return ATTACHMENT_ONLY_TEXT if has_attachments and not text.strip() else text


def _to_round(response: RequestMessage, results: dict[str | None, str]) -> ClientRound:
    calls = response.tool_calls or []
    if results.keys() != {call.id for call in calls}:
        raise InvalidParameter(
            "messages", "Each tool call needs one tool message with its id as tool_call_id."
        )
    return ClientRound(
        sanitize_text(response.text),
        [call.to_call() for call in calls],
        [results[call.id] for call in calls],
    )
