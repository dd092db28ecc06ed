"""The agents under test. A server loads them with `--app tests.faults.agents:agents`."""

import asyncio
import os
from pathlib import Path

from langgraph.types import interrupt

from memorist import Agent
from memorist.memory.records import WEIGHT
from tests.faults import workload
from tests.faults.journal import Journal

JOURNAL_VARIABLE = "FAULT_TEST_JOURNAL"


def create_agent(model, journal):
    """Return the agent `front`. It and `back` hand off to each other."""

    async def order(reference: str) -> str:
        """Place an order."""
        await asyncio.to_thread(journal.write_event, token=reference, tool_ran=True)
        await asyncio.sleep(0.01)
        return "Ordered."

    async def refund(reference: str) -> str:
        """Refund an order, once that is approved."""
        return await order(reference) if interrupt(reference) == reference else "Declined."

    options = {
        "system_prompt": workload.SYSTEM_PROMPT,
        "max_context_tokens": workload.CONTEXT_TOKENS,
        "tools": [order, refund, WEIGHT],
    }
    back = Agent(model, name="back", handoffs=["front"], **options)
    return Agent(model, name="front", handoffs=[back], **options)


agents = [create_agent("chat", Journal(Path(os.environ.get(JOURNAL_VARIABLE, os.devnull))))]
