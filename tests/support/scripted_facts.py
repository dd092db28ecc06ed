"""Answers Memorist's questions about facts, for the scripted Ollama.

It understands a few plain English sentences. A test overrides any answer through its dicts.
"""

import re

PATTERNS = [
    (r"my name is (\w+)", "name", "Name is {0}"),
    (r"i (?:now )?(?:live in|moved to) (\w+)", "location", "Lives in {0}"),
    (r"i (?:now |also )?work at (\w+)", "employer", "Works at {0}"),
    (r"i no longer work at (\w+)", "employer", "No longer works at {0}"),
    (r"i(?: am|'m) allergic to (\w+)", "allergies", "Is allergic to {0}"),
    (r"i(?: am|'m) (vegan|vegetarian)", "diet", "Is {0}"),
    (r"i (?:like|love) ([\w ]+)", "likes", "Likes {0}"),
    (r"i hate (\w+)", "dislikes", "Dislikes {0}"),
    (r"i prefer ([\w ]+)", "preferences", "Prefers {0}"),
    (r"i have ([\w ]+)", "other", "Has {0}"),
    (r"my (?!name)([\w ]+?) is ([\w+-]+)$", "other", "The {0} is {1}"),
]
SINGLE_VALUE_PREFIX = re.compile(
    r"name is|live|moved|work|(?:the|my) ([\w ]+) is|vegan|vegetarian|single|married", re.IGNORECASE
)


def is_fact_request(request):
    return request["messages"][0].get("content", "").startswith("You keep notes on a user")


class ScriptedFactModel:
    """A value is any scripted response, or a list of them that is consumed in order."""

    def __init__(self):
        self.kinds = {}  # by message
        self.facts = {}  # by message: lines of "topic | value | text | dates"
        self.claims = {"Has a twin brother": "no"}  # by fact text
        self.guesses = set()  # fact texts that no message states outright
        self.relations = {}  # by (earlier text, later text)
        self.fields = {}  # by fact text: the schema fields, or {"trait": name}
        self.omission = "no"
        self.rewrite_request = None  # the answer to a second question on the kind
        self.override = None  # a response to every question

    def respond(self, request):
        response = self.override or self._answer_question(request["messages"][-1]["content"])
        return response.pop(0) if isinstance(response, list) else response

    def _answer_question(self, question):
        if match := re.match(r"Before: (.*)\nNow: (.*?)(?: «(.*)»)?\n", question):
            earlier, later, quote = match.groups("")
            return self.relations.get((earlier, later)) or compare_texts(earlier, later, quote)
        if match := re.search(r"\nNote: (.*)", question):
            return self.fields.get(match[1], {})
        message, request = re.search(r"Message: «(.*)»\n(.*)", question, re.DOTALL).groups()
        lines = self.facts.get(message) or extract_lines(message)
        if request.startswith("Kind"):
            return self.kinds.get(message, "personal" if lines else "general")
        if request.startswith("Facts"):
            return lines or "none"
        if match := re.match(r"Note on the user: (.*)", request):
            is_guess = "stated outright" in request and match[1] in self.guesses
            return "no" if is_guess else self.claims.get(match[1], "yes")
        if request.startswith("Does the message contain a request"):
            return self.rewrite_request or ("yes" if message in self.kinds else "no")
        if request.startswith("Does it contain a word"):
            return "yes" if "also" in message else "no"
        if request.startswith("Notes"):
            return self.omission
        return "yes" if re.search(r"(?i)\b(password|pin|code)\b", message) else "no"


def extract_lines(message):
    return "\n".join(
        f"{topic} | {match.groups()[-1]} | {text.format(*match.groups())}"
        for clause in re.split(r"[,.!]| and ", message)
        for pattern, topic, text in PATTERNS
        if "?" not in clause and (match := re.search(rf"(?i)\b{pattern}", clause))
    )


def compare_texts(earlier, later, quote):
    earlier_key, later_key = map(get_attribute, (earlier, later))
    is_same_value = earlier.lower().split()[-1] == later.lower().split()[-1]
    is_opposite = bool(re.match("No longer|Dislikes", later)) != earlier.startswith("Dislikes")
    if is_opposite:
        return "changed" if is_same_value else "both"
    if is_same_value:
        return "same"
    is_changed = earlier_key and earlier_key == later_key and "also" not in f"{later} {quote}"
    return "changed" if is_changed else "both"


def get_attribute(text):
    match = SINGLE_VALUE_PREFIX.search(text)
    key = match and (match[1] or match[0]).lower()
    return {"moved": "live", "vegan": "vegetarian", "single": "married"}.get(key, key)
