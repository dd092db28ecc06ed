import threading
from uuid import uuid4

from tests.support.scripted_ollama import ScriptedResponse
from tests.support.server import parse_sse_events


def send_message(client, message, **fields):
    return client.post("/api/chat", json={"message": message, **fields}).raise_for_status().json()


def get_messages(client, conversation_id):
    return client.get(f"/api/conversations/{conversation_id}").json()["messages"]


def get_texts(client, conversation_id):
    return [message["content"] for message in get_messages(client, conversation_id)]


def test_an_edit_starts_a_branch_and_the_old_one_can_be_restored(alice, ollama):
    ollama.script("Paris.", "Two million.", "Rome.", ScriptedResponse(status=500))
    conversation_id = send_message(alice, "Capital of France?")["conversation_id"]
    send_message(alice, "Its size?", conversation_id=conversation_id)
    first_id = get_messages(alice, conversation_id)[0]["id"]
    send_message(alice, "Capital of Italy?", conversation_id=conversation_id, replaces=first_id)

    assert "France" not in ollama.prompt()
    edited, reply = get_messages(alice, conversation_id)
    assert (edited["branches"], reply["branches"]) == ([first_id, edited["id"]], [])

    body = {"message": "Spain?", "conversation_id": conversation_id, "replaces": edited["id"]}
    assert alice.post("/api/chat", json=body).status_code == 502
    assert alice.post("/api/chat", json=body | {"replaces": reply["id"]}).status_code == 404
    assert get_texts(alice, conversation_id) == ["Capital of Italy?", "Rome."]

    alice.patch(f"/api/conversations/{conversation_id}", json={"branch": first_id})
    assert get_texts(alice, conversation_id)[1:] == ["Paris.", "Its size?", "Two million."]


def test_a_turn_with_an_id_survives_a_disconnect_and_replies_once(alice, ollama):
    resume_event = threading.Event()
    ollama.script(ScriptedResponse("A long answer.", gate=resume_event))
    body = {"message": "Hello", "turn_id": str(uuid4())}
    with alice.stream("POST", "/api/chat/stream", json=body) as response:
        conversation_id = next(parse_sse_events(response))[1]["conversation_id"]
    with alice.stream("GET", f"/api/turns/{body['turn_id']}") as response:
        resume_event.set()
        events = list(parse_sse_events(response))

    assert "".join(data["text"] for name, data in events if name == "text") == "A long answer."
    assert (events[0][0], events[-1][0]) == ("start", "reply")
    repeated = alice.post("/api/chat/stream", json=body)
    assert '"status":410' in repeated.text and "answer" not in repeated.text
    assert get_texts(alice, conversation_id) == ["Hello", "A long answer."]
    assert len(ollama.chats) == 1


def test_upkeep_titles_a_conversation_unless_the_user_has(alice, ollama):
    def summarize_as(title):
        summary = f'The user asked about tides.\n**Title:** "{title}"'
        ollama.respond = lambda request: summary
        assert alice.post("/api/summarize").json()["failures"] == []
        return alice.get(path).json()

    conversation_id = send_message(alice, "How do tides work?")["conversation_id"]
    path = f"/api/conversations/{conversation_id}"
    page = summarize_as("Ocean tides")
    assert (page["title"], page["summary"]) == ("Ocean tides", "The user asked about tides.")

    assert alice.patch(path, json={"title": " Étude\n100% "}).json()["title"] == "Étude 100%"
    send_message(alice, "And waves?", conversation_id=conversation_id)
    assert summarize_as("Waves")["title"] == "Étude 100%"
    assert alice.patch(path, json={"title": "x" * 201}).status_code == 422

    send_message(alice, "Another topic")
    for text, count in [("étude", 1), ("TIDES WORK", 1), ("%", 1), ("o", 2), ("\0kayak", 0)]:
        assert len(alice.get("/api/conversations", params={"q": text}).json()) == count, text


def test_forgetting_reaches_generated_and_custom_titles(alice, ollama, dump):
    ollama.script("Noted.", "Noted.", "Noted.")
    texts = ["The safe opens with zq7731", "Hello", "Good morning"]
    first, second, third = (send_message(alice, text)["conversation_id"] for text in texts)
    ollama.respond = lambda request: "The user chatted.\nTitle: Vault secrets"
    alice.post("/api/summarize").raise_for_status()
    for conversation_id, title in [(second, "About zq7731"), (third, "Vault plans")]:
        alice.patch(f"/api/conversations/{conversation_id}", json={"title": title})
    assert alice.get(f"/api/conversations/{first}").json()["title"] == "Vault secrets"

    for target in ({"text": "zq7731"}, {"conversation_id": third}):
        alice.post("/api/forget", json=target).raise_for_status()
    assert "zq7731" not in dump() and "vault" not in dump()
