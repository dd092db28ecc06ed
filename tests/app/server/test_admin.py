from tests.support.scripted_ollama import ScriptedResponse


def test_an_admin_adds_edits_and_removes_an_agent(admin, alice, ollama):
    chef = {"name": "team/chef", "system_prompt": "You cook.", "tools": ["record_weight"]}
    assert [admin.post("/api/agents", json=chef).status_code for _ in range(2)] == [201, 409]
    edited = admin.patch("/api/agents/team%2Fchef", json={"system_prompt": "You bake."}).json()
    alice.post("/api/chat", json={"message": "Hi", "agent": "team/chef"}).raise_for_status()

    assert edited["tools"] == ["record_weight"] and edited in alice.get("/api/agents").json()
    assert "You bake." in ollama.prompt()
    assert admin.patch("/api/agents/team/chef", json={"tools": ["shell"]}).status_code == 400
    assert admin.delete("/api/agents/team/chef").status_code == 409
    assert admin.delete("/api/agents/team/chef?force=true").status_code == 204


def test_a_key_is_shown_once_stored_hashed_and_revoked_at_once(server, admin, dump):
    first = admin.post("/api/admin/users", json={"name": "bob"}).json()
    second = admin.post("/api/admin/keys", json={"user": "bob", "label": "phone"}).json()
    laptop, phone = server.client(first["key"]), server.client(second["key"])

    assert phone.get("/api/me").json().items() >= {"name": "bob", "admin": False}.items()
    assert first["key"][4:] not in dump() + admin.get("/api/admin/users").text
    admin.delete(f"/api/admin/keys/{second['id']}").raise_for_status()
    assert [client.get("/api/me").status_code for client in (laptop, phone)] == [200, 401]


def test_a_removed_users_memory_stays_and_passes_on_only_by_choice(
    server, admin, alice, import_messages, cli
):
    def add_alice(**fields):
        return admin.post("/api/admin/users", json={"name": "alice", **fields})

    def count_conversations(response):
        return len(server.client(response.json()["key"]).get("/api/conversations").json())

    import_messages(alice, ("trip", "We fly to Lisbon"))
    assert add_alice(existing_memory="erase").status_code == 409
    assert admin.delete("/api/admin/removed-users/alice").status_code == 404
    admin.delete("/api/admin/users/alice").raise_for_status()

    assert alice.get("/api/me").status_code == 401
    assert add_alice().status_code == 409
    assert "--existing-memory" in cli("users", "add", "alice", ok=False).stderr
    assert count_conversations(add_alice(existing_memory="restore")) == 1
    admin.delete("/api/admin/users/alice").raise_for_status()
    assert count_conversations(add_alice(existing_memory="erase")) == 0


def test_a_name_that_no_url_can_hold_is_refused(admin):
    for path in ("/api/agents", "/api/admin/users"):
        assert admin.post(path, json={"name": ".."}).status_code == 400


def test_the_last_admin_cant_lock_everyone_out(admin, alice):
    _, root = admin.get("/api/admin/users").json()
    own_key = f"/api/admin/keys/{root['keys'][0]['id']}"

    assert admin.delete(own_key).status_code == 409
    assert admin.delete("/api/admin/users/root").status_code == 409
    assert admin.patch("/api/admin/users/root", json={"admin": False}).status_code == 409
    admin.patch("/api/admin/users/alice", json={"admin": True}).raise_for_status()
    assert admin.delete(own_key).status_code == 204


def test_upkeep_status_shows_failures_without_titles(admin, alice, ollama, import_messages):
    import_messages(
        alice, ("My diagnosis", "I saw the doctor today, and we talked for a long time.")
    )
    ollama.respond = lambda request: ScriptedResponse(status=500)
    alice.post("/api/summarize")
    status = admin.get("/api/admin/upkeep")

    assert (status.json()["pending"], status.json()["failed"]) == (1, 1)
    assert "diagnosis" not in status.text
