"""Walks the OpenAPI schema, so that a new route fails here until it has a row."""

import re

TURN_ID = "1" * 32
WEIGHT = "/api/measurements/weight"
SECRET = "quokka"


def list_operations(server):
    paths = server.client().get("/openapi.json").json()["paths"]
    return {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}


def build_requests(ids):
    """For each route, what another user sends with alice's `ids`: (status, path, JSON)."""
    chat = {"message": f"Tell me about my pet and my {SECRET[:-1]}"}
    turns = [
        (200, None, chat),
        (200, None, chat | {"incognito": True}),
        (422, None, chat | {"user_id": "alice"}),
        (404, None, chat | {"conversation_id": ids["conversation_id"]}),
        (404, None, chat | {"conversation_id": ids["conversation_id"], "incognito": True}),
        (404, None, chat | {"conversation_id": ids["incognito"], "incognito": True}),
    ]
    forgets = [
        (200, None, {"text": SECRET}),
        *((404, None, {key: ids[key]}) for key in ("fact_id", "message_id", "conversation_id")),
    ]
    # The reply that alice got, as if her history had been cut at the front.
    resent = [
        {"role": "assistant", "content": "Noted."},
        {"role": "user", "content": chat["message"]},
    ]
    completions = [
        (200, None, {"model": model, "messages": resent, "user": "alice", "stream": stream})
        for model, stream in [("assistant", False), ("assistant", True), ("assistant:task", False)]
    ]
    plain, admins_only = [(200, None, None)], [(403, None, {})]
    conversation = f"/api/conversations/{ids['conversation_id']}"
    return {
        "GET /api/health": plain,
        "GET /api/me": [(200, "/api/me?user=alice", None)],
        "PATCH /api/me": [(200, None, {"timezone": "Asia/Tokyo"})],
        "POST /api/chat": turns,
        "POST /api/chat/stream": turns,
        "DELETE /api/incognito/{conversation_id}": [
            (404, f"/api/incognito/{ids['incognito']}", None)
        ],
        "GET /api/conversations": plain,
        "GET /api/conversations/{conversation_id}": [
            (404, conversation, None),
            (404, f"/api/conversations/{ids['own']}?around={ids['message_id']}", None),
        ],
        "PATCH /api/conversations/{conversation_id}": [
            (404, conversation, {"title": "Mine"}),
            (404, f"/api/conversations/{ids['own']}", {"branch": ids["message_id"]}),
        ],
        "GET /api/conversations/{conversation_id}/question": [
            (404, f"{conversation}/question", None)
        ],
        "GET /api/turns/{turn_id}": [(404, f"/api/turns/{TURN_ID}", None)],
        "DELETE /api/turns/{turn_id}": [(404, f"/api/turns/{TURN_ID}", None)],
        "GET /api/messages/{message_id}": [(404, f"/api/messages/{ids['message_id']}", None)],
        "GET /api/search": [
            (200, f"/api/search?q={SECRET}&user_id=alice", None),
            (404, f"/api/search?q=pet&conversation_id={ids['conversation_id']}", None),
        ],
        "GET /api/facts": [(200, "/api/facts?history=true", None)],
        "POST /api/facts": [(201, None, {"text": "I live in Bergen"})],
        "PUT /api/facts/{fact_id}": [(404, f"/api/facts/{ids['fact_id']}", {"text": "Rome"})],
        "POST /api/facts/{fact_id}/undo": [(404, f"/api/facts/{ids['fact_id']}/undo", None)],
        "GET /api/conversations/{conversation_id}/facts": [(404, f"{conversation}/facts", None)],
        "GET /api/profile": plain,
        "POST /api/summarize": plain,
        "GET /api/measurements/{tracker}": [(200, WEIGHT, None)],
        "POST /api/measurements/{tracker}": [(201, WEIGHT, {"value": 60, "date": "2026-03-01"})],
        "DELETE /api/measurements/{tracker}/{date}": [(404, f"{WEIGHT}/2026-03-02", None)],
        "POST /api/measurements/{tracker}/import": [
            (200, f"{WEIGHT}/import?filename=w.json", [{"date": "2026-03-02", "kg": 61}])
        ],
        "POST /api/import": [
            (200, None, {"conversation": ids["conversation_id"], "role": "user", "content": "Hi"})
        ],
        "GET /api/export": plain,
        "POST /api/forget/preview": forgets,
        "POST /api/forget": forgets,
        "GET /api/agents": plain,
        "GET /api/tools": plain,
        "POST /api/agents": admins_only,
        "PATCH /api/agents/{name}": admins_only,
        "DELETE /api/agents/{name}": admins_only,
        "GET /api/admin/users": admins_only,
        "POST /api/admin/users": admins_only,
        "PATCH /api/admin/users/{name}": admins_only,
        "DELETE /api/admin/users/{name}": admins_only,
        "POST /api/admin/keys": admins_only,
        "DELETE /api/admin/keys/{key_id}": admins_only,
        "GET /api/admin/end-users": admins_only,
        "DELETE /api/admin/end-users/{user_id}": admins_only,
        "GET /api/admin/removed-users": admins_only,
        "DELETE /api/admin/removed-users/{name}": admins_only,
        "POST /api/admin/upkeep/retry": admins_only,
        "GET /api/admin/upkeep": admins_only,
        "GET /v1/models": plain,
        "GET /v1/models/{model}": plain,
        "POST /v1/chat/completions": completions,
        # Last, since it ends the user's access.
        "POST /api/erase": [(400, None, {"confirm": "alice"}), (200, None, {"confirm": "bob"})],
    }


def test_no_route_shows_or_changes_what_is_another_users(server, alice, ollama):
    ollama.respond = lambda request: "Noted."
    bob = server.user("bob")
    body = {"message": f"My pet is a {SECRET}"}
    ids = alice.post("/api/chat", json=body).json()
    alice.post("/api/chat/stream", json=body | {"turn_id": TURN_ID}).raise_for_status()
    ids["incognito"] = alice.post("/api/chat", json=body | {"incognito": True}).json()[
        "conversation_id"
    ]
    ids["fact_id"] = alice.post("/api/facts", json={"text": f"I live in {SECRET}"}).json()["id"]
    for day in ("2026-03-01", "2026-03-02"):
        alice.post(WEIGHT, json={"value": 123.456, "date": day}).raise_for_status()
    ids["own"] = bob.post("/api/chat", json={"message": "Hello"}).json()["conversation_id"]
    before, prompts = alice.get("/api/export").text, len(ollama.chats)

    assert build_requests(ids).keys() == list_operations(server)
    for operation, requests in build_requests(ids).items():
        method, pattern = operation.split()
        for status, path, body in requests:
            response = bob.request(method, path or _fill_path_parameters(pattern), json=body)
            assert response.status_code == status, (operation, body, response.text)
            assert not re.search(f"{SECRET}|123\\.4|alice", response.text), operation

    # Bob's own forget requests put the bare word into a prompt.
    assert not re.search(f"(is a|in) {SECRET}", str(ollama.chats[prompts:]))
    assert alice.get("/api/export").text == before
    alice.delete(f"/api/incognito/{ids['incognito']}").raise_for_status()


def test_every_route_but_health_refuses_without_a_valid_key(server):
    for key in (None, "wrong", "mem_" + "0" * 64):
        client = server.client(key)
        for operation in list_operations(server):
            method, pattern = operation.split()
            status = client.request(method, _fill_path_parameters(pattern), content="{").status_code
            assert status == (200 if pattern == "/api/health" else 401), operation


def test_a_gateway_key_opens_only_the_openai_routes(server, admin):
    key = admin.post("/api/admin/keys", json={"user": "root", "kind": "gateway"}).json()["key"]
    gateway = server.client(key)
    for operation in list_operations(server):
        method, pattern = operation.split()
        if pattern.startswith("/api/") and pattern != "/api/health":
            assert gateway.request(method, _fill_path_parameters(pattern)).status_code == 403
    assert gateway.get("/v1/models").status_code == 200


def _fill_path_parameters(pattern):
    return re.sub(r"\{\w+\}", "fitcoach", pattern)
