"""Builds synthetic histories in each format that `memorist import` reads."""

import json
from uuid import UUID

MAY_8 = 1778248560  # 2026-05-08 13:56 UTC


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def build_native_lines(*texts, conversation="trip", ids=False, times=False, day=8):
    """Return one line per text, alternating between the user and the assistant."""
    return [
        {"conversation": conversation, "role": ("user", "assistant")[index % 2], "content": text}
        | ({"id": f"m{index}"} if ids else {})
        | ({"at": f"2026-05-{day:02}T13:{index // 2:02}:00"} if times else {})
        for index, text in enumerate(texts)
    ]


def make_uuid(number):
    return str(UUID(int=number))


def build_chatgpt_message(role, *parts, kind="text", at=None, **fields):
    content = {"content_type": kind, "parts": list(parts)}
    return {"author": {"role": role}, "content": content, "create_time": at, **fields}


def build_chatgpt_conversation(number, *messages, title="Lisbon"):
    """Return a one-branch conversation whose node ids are `make_uuid(0)`, `make_uuid(1)`, ..."""
    mapping = {make_uuid(0): {"message": None, "parent": None}}
    for index, message in enumerate(messages, 1):
        mapping[make_uuid(index)] = {"message": message, "parent": make_uuid(index - 1)}
    return {
        "id": make_uuid(number),
        "title": title,
        "create_time": MAY_8,
        "mapping": mapping,
        "current_node": make_uuid(len(messages)),
    }


def build_claude_conversation(number, *messages):
    """Each message is a sender, a text and any other fields."""
    return {
        "uuid": make_uuid(number),
        "name": "Lisbon",
        "created_at": "2026-05-08T13:56:00.000000Z",
        "chat_messages": [
            {
                "uuid": make_uuid(index),
                "sender": sender,
                "text": text,
                "created_at": f"2026-05-08T14:0{index}Z",
            }
            | dict(*fields)
            for index, (sender, text, *fields) in enumerate(messages, 1)
        ],
    }
