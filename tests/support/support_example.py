"""A scripted model for examples/support."""

import re
from pathlib import Path

from tests.support.scripted_ollama import ScriptedResponse

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "support"
APP_VARIABLES = {"MEMORIST_APP": "support:agents", "MEMORIST_APP_DIR": str(EXAMPLE_DIRECTORY)}
REFUND_VALUE = {"action": "refund", "order_id": "12", "amount": "49.00 EUR"}


def respond_as_support(request):
    """Hand off or refund when asked for a refund, and repeat a tool's result as the reply."""
    last_message = request["messages"][-1]
    names = [tool["function"]["name"] for tool in request.get("tools", [])]
    if last_message["role"] == "tool":
        return last_message["content"]
    match = re.search(r"refund order (\d+)\.$", last_message["content"])
    if match and "refund_order" in names:
        return ScriptedResponse(calls=[("refund_order", {"order_id": match[1]})])
    if match and names:
        return ScriptedResponse(calls=[("transfer_to_billing", {})])
    return "Noted."
