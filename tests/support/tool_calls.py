"""Scripts the tool calls that a model would make, with or without native tool calling."""

from memorist.tools.verification import CLAIM_PROMPT, OWNER_QUESTION, SUBJECT_PROMPT
from tests.support.scripted_ollama import ScriptedResponse


def is_verification(request):
    """Return whether `request` is a tool's second judgement."""
    return request["messages"][0]["content"].startswith((CLAIM_PROMPT, SUBJECT_PROMPT))


def build_verdict(request, verdict, owner="I"):
    """Return the answer to a verification. A float is P(yes), and a text describes the subject."""
    if OWNER_QUESTION.partition("{")[0] in request["messages"][-1]["content"]:
        return owner
    if request["messages"][0]["content"] == CLAIM_PROMPT or isinstance(verdict, str):
        return verdict
    measure = request["messages"][0]["content"].rpartition(" is ")[2].rstrip(".")
    return f"user | {measure if verdict >= 0.5 else 'load'} | real"


def build_call_response(request, name, **arguments):
    if request.get("format"):
        return {"tool": name, "arguments": arguments}
    return ScriptedResponse(calls=[(name, arguments)])


def script_tool_call(ollama, message, name, **arguments):
    """Make the model call the tool `name` whenever a turn's user message is `message`."""
    respond_otherwise = ollama.respond

    def respond(request):
        last_content = request["messages"][-1]["content"]
        if is_verification(request):
            return build_verdict(request, 1.0)
        if last_content.startswith("[Today") and last_content.endswith(f"\n{message}"):
            return build_call_response(request, name, **arguments)
        return respond_otherwise(request)

    ollama.respond = respond
