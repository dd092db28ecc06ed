"""Documents and images that accompany a user's message. They are data, never the user's words."""

import base64
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

from memorist.core.errors import InvalidInput, TooLarge
from memorist.core.limits import MAX_MESSAGE_CHARS, validate_name, validate_text

MAX_ATTACHMENTS = 20
MAX_ATTACHMENT_BYTES = 20 * 10**6
"""The maximum total size of one message's attachments."""

ATTACHMENT_ONLY_TEXT = "(See the attachment.)"
"""The text of a message that has attachments and no words."""

TEXT_MEDIA_TYPE = "text/plain"
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
}


@dataclass(frozen=True, slots=True)
class Attachment:
    """A document or an image. `content` is text, or a file's bytes.

    Bytes that are not a PNG, JPEG, GIF or WebP image are decoded as UTF-8 text.
    """

    name: str
    content: str | bytes = field(repr=False)
    media_type: str = field(init=False)

    def __post_init__(self) -> None:
        validate_name(self.name, "attachment name")
        content, media_type = self.content, None
        if isinstance(content, bytes):
            _validate_size(len(content))
            media_type = _detect_image_type(content)
            content = content if media_type else _decode_text(self.name, content)
        if media_type is None:
            content = validate_text(content, f"attachment {self.name}")  # type: ignore[arg-type]
        object.__setattr__(self, "content", content)
        object.__setattr__(self, "media_type", media_type or TEXT_MEDIA_TYPE)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        """Read the file at `path`. The attachment's name is the file's, without its directory."""
        try:
            with Path(path).open("rb") as file:
                return cls(Path(path).name, file.read(MAX_ATTACHMENT_BYTES + 1))
        except OSError as error:
            raise InvalidInput(
                f"The attachment {os.fspath(path)!r:.200} can't be read: {error.strerror}. "
                "Check the path."
            ) from None

    @classmethod
    def from_base64(cls, name: str, data: str) -> Self:
        try:
            content = base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise InvalidInput(
                f"The attachment {name!r:.80} is not valid base64. Encode it again."
            ) from None
        return cls(name, content)

    @classmethod
    def from_data_url(cls, name: str, url: str) -> Self:
        """Decode a `data:` URL. No other URL is ever fetched."""
        header, _, data = url.partition(",")
        if not (header.startswith("data:") and header.endswith(";base64")):
            raise InvalidInput(
                f"The attachment {name!r:.80} is a link, and Memorist fetches no URL. "
                "Send its content as a base64 data URL."
            )
        return cls.from_base64(name, data)

    @property
    def byte_count(self) -> int:
        return len(self.content.encode() if isinstance(self.content, str) else self.content)


AttachmentLike: TypeAlias = Attachment | str | os.PathLike[str]
"""An attachment, or the path of a file."""


def load_attachments(items: Iterable[AttachmentLike] | AttachmentLike) -> list[Attachment]:
    """Read the paths among `items`, and enforce the limits of one message."""
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        items = [items]
    attachments: list[Attachment] = []
    for item in items:
        if not isinstance(item, Attachment | str | os.PathLike):
            raise InvalidInput(
                "Each item of attachments must be a path or an Attachment(name, content), "
                f"not {type(item).__name__}."
            )
        if len(attachments) == MAX_ATTACHMENTS:
            raise TooLarge(f"A message can have {MAX_ATTACHMENTS} attachments. Send fewer.")
        attachments.append(item if isinstance(item, Attachment) else Attachment.from_path(item))
        _validate_size(sum(attachment.byte_count for attachment in attachments))
    char_count = sum(len(item.content) for item in attachments if isinstance(item.content, str))
    if char_count > MAX_MESSAGE_CHARS:
        raise TooLarge(
            f"The attached documents have {char_count:,} characters; the limit is "
            f"{MAX_MESSAGE_CHARS:,} for one message. Send them in several."
        )
    return list(dict.fromkeys(attachments))


def _validate_size(byte_count: int) -> None:
    if byte_count > MAX_ATTACHMENT_BYTES:
        raise TooLarge(
            f"The attachments exceed {MAX_ATTACHMENT_BYTES:,} bytes, the limit for one message. "
            "Send less."
        )


def _detect_image_type(data: bytes) -> str | None:
    return next((kind for kind, start in _IMAGE_SIGNATURES.items() if re.match(start, data)), None)


def _decode_text(name: str, data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    # A PDF, or UTF-16 without a byte order mark, can be valid UTF-8.
    if text is None or text.count("\0") * 10 > len(text) or text.startswith("%PDF-"):
        raise InvalidInput(
            f"The attachment {name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image. "
            "Save it as UTF-8 text or Markdown, or as one of those images."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")
