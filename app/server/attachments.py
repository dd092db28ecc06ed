"""The attachments of a chat request. They carry their content, and never name a server's file."""

from pydantic import Field

from memorist.core.attachments import Attachment
from memorist.core.errors import InvalidInput
from memorist.server.schemas import RequestBody


class AttachmentBody(RequestBody):
    """A document or an image, with its content in either `text` or `base64`."""

    name: str = Field(description="The name under which it is searched and recalled.")
    text: str | None = None
    base64: str | None = Field(None, description="UTF-8 text, or a PNG, JPEG, GIF or WebP image.")

    def to_attachment(self) -> Attachment:
        if self.text is not None and self.base64 is None:
            return Attachment(self.name, self.text)
        if self.base64 is not None and self.text is None:
            return Attachment.from_base64(self.name, self.base64)
        raise InvalidInput(f"Give the attachment {self.name!r:.80} either text or base64.")
