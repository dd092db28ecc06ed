"""Loads benchmark histories from a directory of JSON Lines pairs or from `locomo10.json`."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from memorist.core.errors import InvalidInput

_MESSAGES_SUFFIX, _QUESTIONS_SUFFIX = ".messages.jsonl", ".questions.jsonl"
_FILE_PAIRS = f"NAME{_MESSAGES_SUFFIX} and NAME{_QUESTIONS_SUFFIX} files"
_UNANSWERABLE_CATEGORY = 5


class Question(BaseModel):
    """A question whose `evidence` lists the ids of the messages that answer it."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    question: str
    evidence: list[str]
    answer: str | None = None
    kind: str = "any"


class History(BaseModel):
    """One user's `messages`, in the native import format, and the questions about them."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: str
    messages: list[dict[str, Any]]
    questions: list[Question]


def load_histories(path: Path) -> list[History]:
    """Return the histories at `path`, or raise `InvalidInput` with the cause."""
    if not path.exists():
        raise InvalidInput(f"{path} does not exist. Pass a directory or locomo10.json.")
    try:
        histories = list(_read_directory(path) if path.is_dir() else _read_locomo(path))
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))
        raise InvalidInput(f"{path} is not a data set: {location}: {problem['msg']}.") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        if isinstance(error, InvalidInput):
            raise
        raise InvalidInput(
            f"{path} is not in LoCoMo's format ({type(error).__name__}: {error}). "
            f"Pass locomo10.json, or a directory of {_FILE_PAIRS}."
        ) from None
    if not histories:
        raise InvalidInput(f"{path} has no histories. Add {_FILE_PAIRS}.")
    return histories


def _read_directory(directory: Path) -> Iterator[History]:
    for file in sorted(directory.glob(f"*{_MESSAGES_SUFFIX}")):
        name = file.name.removesuffix(_MESSAGES_SUFFIX)
        questions = file.with_name(name + _QUESTIONS_SUFFIX)
        if not questions.exists():
            raise InvalidInput(f"{file} has no {questions.name} beside it. Add that file.")
        yield History(
            name=name, messages=_read_json_lines(file), questions=_read_json_lines(questions)
        )


def _read_json_lines(file: Path) -> list[Any]:
    values = []
    for line_number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                values.append(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{file}, line {line_number}, is not UTF-8 JSON: {error}.") from None
    return values


def _read_locomo(file: Path) -> Iterator[History]:
    for sample in json.loads(file.read_bytes()):
        questions = [
            Question(
                question=entry["question"],
                answer=entry.get("answer"),
                # A few entries hold several ids, as in "D8:6; D9:17".
                evidence=re.findall(r"D\d+:\d+", " ".join(entry["evidence"])),
                kind=entry["category"],
            )
            for entry in sample["qa"]
            if entry["category"] != _UNANSWERABLE_CATEGORY
        ]
        messages = list(_convert_locomo_messages(sample["conversation"]))
        yield History(name=sample["sample_id"], messages=messages, questions=questions)


def _convert_locomo_messages(conversation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    sessions = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    for session in sorted(sessions, key=lambda key: int(key.removeprefix("session_"))):
        start_time = conversation[f"{session}_date_time"]
        at = datetime.strptime(start_time, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[session]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield {
                "conversation": session,
                "id": turn["dia_id"],
                "role": "user",
                "name": turn["speaker"],
                "content": turn["text"] + photo,
                "at": at.isoformat(),
            }
