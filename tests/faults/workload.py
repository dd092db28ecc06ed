"""The users' messages and the scripted model's replies.

Each message contains a token that identifies its user and attempt, so any copy can be traced.
"""

import re
from datetime import date, timedelta

from tests.support.tool_calls import build_call_response, build_verdict, is_verification

MODELS = {"ana": "chat", "ben": "chat", "cai": "chat", "dee": "plain"}
SESSIONS = ("one", "two")
"""The session ids, which all users and workers share."""
SYSTEM_PROMPT = "You are under test."
CONTEXT_TOKENS = 2400
"""Small, so that windows are summarized and pruned every few turns."""

TOKEN = re.compile(r"zq[a-z]{3}x\d+x\d+")
OWNER = re.compile(f"zq({'|'.join(MODELS)})")
SUMMARY_COUNT = re.compile(r"sent (\d+) messages")
LAST_INITIAL_DAY = date(2024, 12, 31)
"""Each user starts with a weight for every day up to this one. Deletions take from these."""
LAST_RECORDED_DAY = date(1999, 12, 31)

_FILLER = "That is good to know, and here are some more words to fill the window with. " * 4


def choose_action(user, rng, *, may_pause):
    """A conversation that two clients share may not pause, or one would answer for the other."""
    # No user both records and deletes, since "my last weight" would be the one just recorded.
    weights = "weigh" if user in ("ana", "dee") else "delete"
    actions = ["talk", "order", "remember", weights, "transfer", "refund"]
    return rng.choices(actions, [4, 2, 1, 2, 2, 5 * may_pause])[0]


def get_weight(user):
    return 60.5 + 10 * list(MODELS).index(user)


def get_fact(user):
    return f"my parrot is called zq{user}"


def build_message(action, user, token, rng):
    day = LAST_RECORDED_DAY - timedelta(rng.randrange(40))
    words = {
        "talk": "What did I tell you about my parrot and my garden?",
        "order": "Order some seeds.",
        "refund": "Refund my seeds.",
        "transfer": f"Transfer me to {rng.choice(['front', 'back'])}.",
        "remember": f"Please remember that {get_fact(user)}.",
        "weigh": f"I weighed {get_weight(user)} kg on {day}.",
        "delete": "Delete my last weight.",
    }
    return f"{words[action]} Reference {token}."


def is_turn(request):
    """Return whether a chat request belongs to a turn rather than to upkeep."""
    return SYSTEM_PROMPT in request["messages"][0]["content"]


def get_current_token(request):
    """Return the last token in the prompt, since recalled text precedes the user's message."""
    user_messages = [
        message["content"] for message in request["messages"] if message["role"] == "user"
    ]
    return TOKEN.findall("\n".join(user_messages))[-1]


def generate_reply(request):
    if is_verification(request):
        return build_verdict(request, 1.0)
    if not is_turn(request):
        return _generate_summary(request)
    token, last = get_current_token(request), request["messages"][-1]
    words = last["content"].partition(f" Reference {token}")[0].rpartition("\n")[2]
    is_answered = last["role"] == "tool" or " result: " in last["content"].rpartition(token)[2]
    offered_tools = str(request.get("format") or request.get("tools"))
    call = None if is_answered else _get_tool_call(words, token)
    if call and f"'{call[0]}'" in offered_tools:
        return build_call_response(request, call[0], **call[1])
    reply = f"Heard {token}. {_FILLER}".strip()
    return {"tool": "none", "reply": reply} if request.get("format") else reply


def _get_tool_call(words, token):
    calls = {
        "Refund": ("refund", {"reference": token}),
        "Transfer": (f"transfer_to_{words.rpartition(' ')[2].rstrip('.')}", {}),
        "Order": ("order", {"reference": token}),
        "Please": ("remember", {"fact": get_fact(OWNER.match(token)[1])}),
        "I": ("record_weight", {"value": get_weight(OWNER.match(token)[1]), "date": "other"}),
        "Delete": ("delete_weight", {}),
    }
    return calls.get(words.partition(" ")[0])


def _generate_summary(request):
    """Return a running message count, which exposes turns that upkeep skips or reads twice."""
    prompt = "\n".join(message["content"] for message in request["messages"])
    count = sum(map(int, SUMMARY_COUNT.findall(prompt))) + prompt.count("Reference zq")
    return f"The user {OWNER.search(prompt)[0]} sent {count} messages."
