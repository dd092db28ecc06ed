"""A support assistant: a triage agent, and a billing agent whose refunds need approval.

From this directory: memorist chat --app support:agents
"""

from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from memorist import Agent

ORDER_TOTALS = {"12": "49.00 EUR", "13": "15.50 EUR"}
refunds: set[tuple[str, str]] = set()
"""Pairs of a user id and an order id. A real app would call its payment service."""


def refund_order(order_id: str, runtime: ToolRuntime) -> str:
    """Refund one of the user's orders."""
    if order_id not in ORDER_TOTALS:
        raise ValueError(f"There is no order {order_id}.")
    refund, total = (runtime.context.user_id, order_id), ORDER_TOTALS[order_id]
    if refund in refunds:
        return f"Order {order_id} has already been refunded."
    # A resume runs this function again from its start, so the side effect comes after this call.
    if interrupt({"action": "refund", "order_id": order_id, "amount": total}) is not True:
        return "The refund was declined. No money was sent."
    refunds.add(refund)
    return f"Refunded {total} for order {order_id}."


billing = Agent(
    name="billing",
    system_prompt="You are a shop's billing agent. Reply briefly.",
    tools=[refund_order],
    handoffs=["triage"],
)
triage = Agent(
    name="triage",
    system_prompt="You answer general questions for a shop that opens from 9 to 5. Reply briefly.",
    handoffs=[billing],
)
agents = [triage, billing]
