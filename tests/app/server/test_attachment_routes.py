import base64

import pytest

LEASE = {"name": "lease.md", "text": "Notice takes three months."}


def test_attachments_reach_the_model_the_transcript_and_search(alice, ollama):
    annex = {"name": "annex.txt", "base64": base64.b64encode(b"Pets are allowed.").decode()}
    body = {"message": "Summarize these", "attachments": [LEASE, annex]}
    reply = alice.post("/api/chat", json=body).raise_for_status().json()
    assert LEASE["text"] in ollama.prompt() and "Pets are allowed." in ollama.prompt()
    request, _ = alice.get(f"/api/conversations/{reply['conversation_id']}").json()["messages"]
    assert request["attachments"] == ["lease.md", "annex.txt"]
    hit = alice.get("/api/search", params={"q": "notice months"}).json()[0]
    message = alice.get(f"/api/messages/{hit['id']}").json()
    assert (message["role"], message["name"]) == ("attachment", "lease.md")


@pytest.mark.parametrize("path", ["/api/chat", "/api/chat/stream"])
def test_a_path_or_invalid_content_is_refused_before_the_turn(alice, ollama, tmp_path, path):
    (tmp_path / "private.txt").write_text("A file on the server")
    name = str(tmp_path / "private.txt")
    for attachment in name, {"name": name}, {"path": name}, {"name": "a", "base64": "not base64!"}:
        response = alice.post(path, json={"message": "Read", "attachments": [attachment]})
        assert response.status_code in (400, 422)
    assert not ollama.chats
