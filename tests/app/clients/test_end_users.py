"""A client that serves several people names each of them, and no two share a memory."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tool_calls import script_tool_call

HEADER = "X-OpenWebUI-User-Id"


@pytest.fixture
def admin(server):
    return server.user("root", admin=True)


@pytest.fixture
def create_client(server, admin):
    def create(kind, user="root"):
        response = admin.post("/api/admin/keys", json={"user": user, "kind": kind})
        return server.client(response.json()["key"])

    return create


def send_message(client, text, headers=None, **parameters):
    body = {"model": "assistant", "messages": [{"role": "user", "content": text}], **parameters}
    return client.post("/v1/chat/completions", json=body, headers=headers)


@pytest.fixture
def recalls_hint(ollama):
    def check_recall(client, **parameters):
        send_message(client, "What is my garden gate hint?", **parameters).raise_for_status()
        return "quokka" in ollama.prompt()

    return check_recall


def test_a_gateway_key_keeps_a_memory_for_each_end_user(create_client, recalls_hint, server):
    gateway = create_client("gateway")
    send_message(gateway, "My garden gate hint is quokka", user="ana").raise_for_status()

    assert recalls_hint(gateway, safety_identifier="ana")
    assert recalls_hint(create_client("gateway"), headers={HEADER: "ana"})
    assert not recalls_hint(gateway, user="Ana")
    assert not recalls_hint(gateway, user="ana", headers={HEADER: "ben"})
    assert not recalls_hint(gateway, user="ana", safety_identifier="ben")
    assert not recalls_hint(server.user("ana"))
    assert not recalls_hint(create_client("gateway", "ana"), user="ana")
    for parameters in ({}, {"user": " "}):
        response = send_message(gateway, "Hi", **parameters)
        assert response.status_code == 400 and HEADER in response.text


def test_no_name_reaches_another_account(create_client, recalls_hint, admin):
    gateway = create_client("gateway")
    send_message(admin, "My garden gate hint is quokka")
    send_message(gateway, "My garden gate hint is quokka", user="a", safety_identifier="b")
    [end_user] = admin.get("/api/admin/end-users").json()
    for name in ("root", end_user["user_id"], end_user["name"]):
        assert not recalls_hint(gateway, user=name)


def test_concurrent_first_requests_create_one_account(create_client, sql):
    gateway = create_client("gateway")
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda text: send_message(gateway, text, user="ana"), "abcd"))
    assert [response.status_code for response in responses] == [200] * 4
    assert sql("SELECT count(*) FROM users WHERE id <> 'root'") == [(1,)]


def test_an_admin_lists_and_erases_end_users(create_client, admin, dump, cli):
    gateway = create_client("gateway")
    send_message(gateway, "My pet is a quokka", user="ana@example.test")
    send_message(gateway, "My pet is a wombat", user="ben")
    ana, ben = json.loads(cli("users", "end-users", "--json").stdout)

    assert (ana["gateway"], ana["name"], ben["name"]) == ("root", "ana@example.test", "ben")
    assert admin.delete("/api/admin/end-users/root").status_code == 404
    admin.delete(f"/api/admin/end-users/{ana['user_id']}").raise_for_status()
    stored = dump()
    assert "quokka" not in stored and "ana@example" not in stored and "wombat" in stored


def test_an_end_user_forgets_only_in_their_own_memory(create_client, ollama, dump):
    gateway, request = create_client("gateway"), "Forget my garden gate hint"
    send_message(gateway, "My garden gate hint is quokka", user="ana").raise_for_status()
    send_message(gateway, "My garden gate hint is wombat", user="ben").raise_for_status()
    script_tool_call(ollama, request, "forget", what="garden gate hint")
    question = send_message(gateway, request, user="ana").json()["choices"][0]["message"]["content"]
    assert "quokka" in question and "wombat" not in question

    history = [("user", request), ("assistant", question), ("user", "yes")]
    messages = [{"role": role, "content": content} for role, content in history]
    assert "Forgotten" in send_message(gateway, "", user="ana", messages=messages).text
    assert "quokka" not in dump() and "wombat" in dump()


def test_a_new_user_with_an_erased_gateways_name_reaches_none_of_its_end_users(
    server, admin, create_client, recalls_hint
):
    owner = server.user("app")
    send_message(create_client("gateway", "app"), "My garden gate hint is quokka", user="1")
    owner.post("/api/erase", json={"confirm": "app"}).raise_for_status()
    server.key("app")
    assert not recalls_hint(create_client("gateway", "app"), user="1")
    assert [user["gateway"] for user in admin.get("/api/admin/end-users").json()] == ["app", None]


def test_adding_a_removed_gateway_again_needs_a_choice_and_can_restore_its_end_users(
    server, admin, create_client, recalls_hint
):
    server.key("app")
    send_message(create_client("gateway", "app"), "My garden gate hint is quokka", user="1")
    admin.delete("/api/admin/users/app").raise_for_status()

    assert [user["name"] for user in admin.get("/api/admin/removed-users").json()] == ["app"]
    assert admin.post("/api/admin/users", json={"name": "app"}).status_code == 409
    body = {"name": "app", "existing_memory": "restore"}
    admin.post("/api/admin/users", json=body).raise_for_status()
    assert recalls_hint(create_client("gateway", "app"), user="1")


def test_an_ordinary_key_refuses_a_second_end_user_unless_they_are_one_person(
    server, admin, recalls_hint, ollama, cli
):
    send_message(admin, "My garden gate hint is quokka", user="ana").raise_for_status()
    for parameters in ({"user": "ben"}, {"headers": {HEADER: "ben"}}):
        response = send_message(admin, "What is my garden gate hint?", **parameters)
        assert response.status_code == 403
        assert "--gateway" in response.text and "--one-person" in response.text
    assert len(ollama.chats) == 1
    assert recalls_hint(admin, user="ana") and recalls_hint(admin)

    one_person = server.client(cli("users", "key", "root", "--one-person").stdout.strip())
    assert recalls_hint(one_person, user="laptop") and recalls_hint(one_person, user="phone")
