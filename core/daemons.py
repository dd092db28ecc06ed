"""Background servers that outlive the process that started them."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memorist.core.text import to_single_line


@dataclass(frozen=True, slots=True)
class Daemon:
    """A server whose log and lock files are in `directory`.

    Each of its processes inherits a file lock, which the kernel releases when the last one exits.
    Unlike a process id, the lock can't be stale after a crash, a reboot or a copy of the directory.
    """

    directory: Path

    @property
    def log_file(self) -> Path:
        return self.directory / "server.log"

    @contextmanager
    def lock_control(self) -> Iterator[None]:
        """Hold the lock that serializes starting and stopping, across threads and processes."""
        import fcntl

        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.directory / "control.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def is_running(self) -> bool:
        """Return whether any of the server's processes exists. Requires `lock_control`."""
        import fcntl

        with (self.directory / "alive.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False

    def launch_process(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> int:
        """Run `command` detached from our pipes and terminal, and return its process group id."""
        import fcntl

        with (self.directory / "alive.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.log_file.unlink(missing_ok=True)
            # The shell exits immediately, so no parent has to reap the server.
            with (
                self.log_file.open("ab") as log,
                subprocess.Popen(
                    ["/bin/sh", "-c", '"$@" &', "sh", *command],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=os.sep,
                    env=environment,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                ) as shell,
            ):
                return shell.pid

    def read_log_tail(self) -> str:
        """Return the last three lines of the log as one line."""
        return to_single_line(
            " ".join(self.log_file.read_text(errors="replace").splitlines()[-3:]), 400
        )


def poll_until(condition: Callable[[], bool], timeout: float) -> bool:
    """Poll `condition`, and return False if it is still false after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
