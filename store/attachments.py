"""Attachments: rows of `messages` beside the chain, with their user message as the parent.

Each has that message's position and turn, so indexing, forgetting, export and backup treat it as
a message. An image's content is its name, and its bytes are in `details`.
"""

import base64
from collections import defaultdict
from collections.abc import Sequence

from psycopg.types.json import Jsonb

from memorist.core.attachments import Attachment
from memorist.core.types import Message
from memorist.store.database import Connection, fetch_all
from memorist.store.messages import COLUMNS, MessageWithParent

_INSERT = """
    INSERT INTO messages (conversation_id, position, at, turn, user_id, parent,
                          role, name, content, details)
    SELECT conversation_id, position, at, turn, user_id, id,
           'attachment', %(name)s, %(content)s, %(details)s
    FROM messages request WHERE id = %(request)s AND user_id = %(user)s AND NOT EXISTS (
        SELECT FROM messages
        WHERE conversation_id = request.conversation_id AND role = 'attachment' AND live
          AND name = %(name)s AND content = %(content)s
          AND details IS NOT DISTINCT FROM %(details)s)
    RETURNING id"""


async def insert_attachments(
    conn: Connection, user_id: str, request: Message, attachments: Sequence[Attachment]
) -> list[Message]:
    """Store `attachments` with `request`, except those that the live branch already has."""
    stored = []
    for attachment in attachments:
        name, content, details = attachment.name, attachment.content, None
        if isinstance(content, bytes):
            details = Jsonb({"base64": base64.b64encode(content).decode()})
            content = name
        params = {"name": name, "content": content, "details": details}
        cursor = await conn.execute(_INSERT, params | {"request": request.id, "user": user_id})
        location = request.conversation_id, request.position
        stored += [
            Message(row_id, *location, "attachment", content, request.at, name, turn=request.turn)
            for (row_id,) in await cursor.fetchall()
        ]
    return stored


async def fetch_attachments(
    conn: Connection, user_id: str, messages: Sequence[Message]
) -> dict[int | None, list[Attachment]]:
    """Return the attachments of one conversation's `messages`, by message id."""
    requests = [message for message in messages if message.attachments]
    if not requests:
        return {}
    rows = await fetch_all(
        conn,
        MessageWithParent,
        f"""SELECT {COLUMNS}, parent FROM messages
            WHERE conversation_id = %s AND parent = ANY(%s) AND user_id = %s
              AND role = 'attachment' AND NOT forgotten ORDER BY id""",
        [requests[0].conversation_id, [request.id for request in requests], user_id],
    )
    by_request = defaultdict(list)
    for row in rows:
        name, data = str(row.name), (row.details or {}).get("base64")
        attachment = Attachment.from_base64(name, data) if data else Attachment(name, row.content)
        by_request[row.parent].append(attachment)
    return dict(by_request)
