"""Attempts turns through any interface, and writes their outcomes to the journal."""

import itertools
import random

from langgraph.types import Command

from memorist.core.errors import MemoristError
from tests.faults import workload


class UnknownOutcome(Exception):
    """The server was killed, or can't say whether the turn was stored."""


class JournalingClient:
    """A subclass defines `send_input(user, session, input)`: the reply, and whether it paused."""

    def __init__(self, client_id, seed, journal):
        self.client_id, self.journal = client_id, journal
        self.rng = random.Random(f"{seed} {client_id}")
        self._count = itertools.count()

    async def attempt_turn(self, user, session, action):
        """Return whether the turn was acknowledged. A paused one is approved."""
        token = f"zq{user}x{self.client_id}x{next(self._count)}"
        message = workload.build_message(action.replace("last", "talk"), user, token, self.rng)
        write_event = self.journal.write_event
        write_event(token=token, user=user, session=session, action=action, message=message)
        try:
            reply, is_paused = await self.send_input(user, session, message)
            if is_paused:
                write_event(token=token, has_paused=True)
                reply, _ = await self.send_input(user, session, Command(resume=token))
            write_event(token=token, reply=reply)
        except UnknownOutcome:
            return False
        except Exception as error:  # noqa: BLE001 - other errors are violations
            is_expected_error = isinstance(error, MemoristError)
            error_text = f"{type(error).__name__}: {error}"
            write_event(token=token, error=error_text, is_expected_error=is_expected_error)
            return False
        return True
