from playwright.sync_api import expect

from tests.app.web.page_actions import click_links, get_button, get_field, get_rows, submit_dialog


def test_a_removed_users_memory_is_listed_and_not_passed_on(page, server, api, dump):
    for name in ("bob", "cara"):
        line = {"conversation": "c", "role": "user", "content": f"The diary of {name}"}
        server.user(name).post("/api/import", json=line).raise_for_status()
        api.delete(f"/api/admin/users/{name}").raise_for_status()
    click_links(page, "Admin", "Users and keys")
    expect(get_rows(page, "Removed users")).to_contain_text(["bob", "cara"])

    get_button(page, "New user").click()
    get_field(page, "Name").fill("bob")
    get_button(page, "Add").click()
    get_button(page, "Add the user").click()
    new_bob = server.client(get_field(page, "Key").input_value())
    submit_dialog(page, "Done")
    assert new_bob.get("/api/conversations").json() == []

    get_button(page, "Erase: cara").click()
    submit_dialog(page, "Erase")
    expect(get_rows(page, "Removed users")).to_have_count(0)
    assert "diary" not in dump()


def test_upkeep_that_gave_up_recovers_once_its_agent_is_fixed(page, api, ollama, sql):
    ollama.models["old"] = ollama.models["chat"]
    api.patch("/api/agents/fitcoach", json={"model": "old"}).raise_for_status()
    api.post("/api/chat", json={"message": "Hello", "agent": "fitcoach"}).raise_for_status()
    del ollama.models["old"]
    for _ in range(5):
        assert api.post("/api/summarize").json()["failures"]
    click_links(page, "Admin", "Upkeep")
    expect(page.get_by_role("definition")).to_have_text(["0", "0", "1"])
    expect(get_rows(page, "Failures")).to_contain_text(["given up"])
    expect(get_rows(page, "Failures")).not_to_contain_text(["ollama pull"])

    api.patch("/api/agents/fitcoach", json={"model": "chat"}).raise_for_status()
    get_button(page, "Retry failed").click()
    expect(page.get_by_text("Everything is up to date")).to_be_visible()
    assert sql("SELECT summary <> '' FROM conversations") == [(True,)]


def test_an_agent_name_of_only_dots_is_refused(page):
    click_links(page, "Admin")
    get_button(page, "New agent").click()
    get_field(page, "Name").fill("..")
    get_field(page, "System prompt").fill("You cook.")
    get_button(page, "Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("dots")
