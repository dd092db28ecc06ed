"""An append-only log of the clients' outcomes, which survives killed workers."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Attempt:
    """One turn. With neither a reply nor an error, its process was killed."""

    token: str
    user: str
    session: str
    action: str
    message: str
    reply: str | None = None
    error: str | None = None
    is_expected_error: bool = True
    """Whether the error was a `MemoristError`."""
    tool_runs: int = 0
    has_paused: bool = False


@dataclass
class Journal:
    path: Path
    attempts: dict[str, Attempt] = field(default_factory=dict)
    notes: list[dict] = field(default_factory=list)
    acknowledged: int = 0
    _offset: int = 0

    def write_event(self, **event):
        """Append `event` in one unbuffered write, which is atomic and survives SIGKILL."""
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(file, json.dumps(event).encode() + b"\n")
        os.close(file)

    def read_events(self):
        with self.path.open("a+b") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for event in map(json.loads, lines):
            if "token" not in event:
                self.notes.append(event)
            elif "message" in event:
                self.attempts[event["token"]] = Attempt(**event)
            elif "tool_ran" in event:
                self.attempts[event["token"]].tool_runs += 1
            else:
                vars(self.attempts[event["token"]]).update(event)
                self.acknowledged += "reply" in event
        return self
