import asyncio
import json

from playwright.sync_api import expect

from memorist.server.routes import transfer
from tests.app.web.page_actions import (
    choose_file,
    click_links,
    complete_turn,
    get_button,
    get_field,
    get_rows,
    submit_dialog,
)


def test_a_fact_is_traced_corrected_and_forgotten(page, ollama, dump):
    complete_turn(page, "I work at Acme")
    ollama.respond = lambda request: "They talked."
    click_links(page, "Memory", "Profile")
    get_button(page, "Update now").click()
    expect(get_rows(page, "Profile")).to_contain_text(["Acme"])
    click_links(page, "1 fact")
    get_rows(page, "Facts").get_by_role("link").click()
    expect(page.locator("article:focus")).to_contain_text("I work at Acme")

    get_button(page, "New chat").click()
    get_field(page, "Agent").select_option("fitcoach")
    reply = complete_turn(page, "Do I work at Acme?")
    reply.get_by_text("Recalled 1 fact").click()
    reply.get_by_role("link").click()
    expect(page.locator("article:focus")).to_contain_text("I work at Acme")

    click_links(page, "Memory", "Facts")
    page.get_by_role("button", name="Correct").click()
    get_field(page, "What is true now").fill("I work at Initech")
    submit_dialog(page, "Save")
    expect(get_rows(page, "Facts")).to_contain_text(["Initech"])
    page.get_by_role("button", name="History").click()
    expect(get_rows(page, "History")).to_contain_text(["Initech", "Acme"])
    page.keyboard.press("Escape")

    get_field(page, "Add a fact").fill("My locker code is zq7731")
    get_button(page, "Add").click()
    expect(get_rows(page, "Facts")).to_have_count(2)
    get_field(page, "Filter the facts").fill("locker")
    page.get_by_role("button", name="Forget").click()
    expect(get_rows(page, "What would go")).to_contain_text(["zq7731"])
    assert "zq7731" in dump()
    submit_dialog(page, "Forget")
    expect(page.get_by_text("No fact matches")).to_be_visible()
    assert "zq7731" not in dump()


def test_a_history_is_imported_searched_exported_forgotten_and_erased(open_page, server, dump):
    page = open_page(server.key("bob"))
    click_links(page, "Import your history")
    choose_file(page, "notes.jsonl", "{broken")
    get_button(page, "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("notes.jsonl")

    texts = ["We fly to Lisbon", *(f"Filler {n}" for n in range(59))]
    lines = [json.dumps({"conversation": "c", "role": "user", "content": t}) for t in texts]
    choose_file(page, "notes.jsonl", "\n".join(lines))
    get_button(page, "Import").click()
    expect(page.get_by_text("Imported 60 messages in 1 conversation.")).to_be_visible()
    with page.expect_download() as download:
        get_button(page, "Download everything").click()
    assert "We fly to Lisbon" in download.value.path().read_text()

    click_links(page, "Search")
    get_field(page, "Search your messages").fill("lisbon (")
    get_button(page, "Search").click()
    expect(get_rows(page, "Results").first.locator("mark")).to_have_text("Lisbon")
    get_field(page, "Search your messages").fill("zxqv wkkjh")
    get_button(page, "Search").click()
    expect(page.get_by_text("Nothing found")).to_be_visible()
    get_field(page, "Search your messages").fill("filler")
    get_button(page, "Search").click()
    expect(get_rows(page, "Results")).to_have_count(50)
    page.get_by_role("button", name="Show more").click()
    expect(get_rows(page, "Results").nth(58)).to_be_visible()

    click_links(page, "Your data")
    get_field(page, "Words that you used").fill("Lisbon")
    get_button(page, "Preview").click()
    submit_dialog(page, "Forget")
    expect(page.get_by_text("Lisbon")).to_have_count(0)
    get_button(page, "Erase everything…").click()
    get_field(page, "Type bob to confirm").fill("bob")
    submit_dialog(page, "Erase")
    expect(page.get_by_text("Everything of yours was erased")).to_be_visible()
    assert "filler" not in dump()


def test_an_import_shows_its_progress_and_can_be_stopped(page, monkeypatch):
    async def embed_forever(account, report, progress):
        progress(1, 4)
        await asyncio.Event().wait()

    monkeypatch.setattr(transfer, "embed_imported_data", embed_forever)
    click_links(page, "Import your history")
    choose_file(page, "notes.jsonl", '{"conversation": "c", "role": "user", "content": "Plums"}')
    get_button(page, "Import").click()
    click_links(page, "Facts", "Your data")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25")

    get_button(page, "Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("Import the same file again")
    expect(page.get_by_role("link", name="Plums")).to_be_visible()


def test_weights_are_imported_added_charted_and_deleted(page):
    click_links(page, "Weight")
    expect(page.get_by_text("No weights yet")).to_be_visible()
    get_button(page, "Import").click()
    dialog = page.get_by_role("dialog")
    choose_file(dialog, "scale.csv", "Date;Weight (kg)\n01/03/2026;80\n08/03/2026;79\n")
    get_button(dialog, "Import").click()
    expect(dialog.get_by_role("alert")).to_contain_text("“Date order: Day first”")
    get_field(dialog, "Date order").select_option("dmy")
    submit_dialog(page, "Import")

    get_field(page, "Date").fill("2026-03-15")
    get_field(page, "Weight").fill("7800")
    get_button(page, "Add").click()
    expect(page.get_by_role("alert")).to_contain_text("450")
    get_field(page, "Weight").fill("78")
    get_button(page, "Add").click()
    expect(page.get_by_role("definition")).to_have_text(
        ["78.0 kg", "-2.0 kg", "-1.0 kg", "79.0 kg"]
    )
    last, trend = page.locator(".dot").last, page.locator(".trend")
    assert abs(float(last.get_attribute("cy")) - float(trend.get_attribute("y2"))) < 0.01
    page.get_by_role("img", name="Chart").press("Home")
    expect(page.locator("figcaption")).to_contain_text("1 Mar 2026: 80.0 kg")

    get_button(page, "Delete: 15 Mar 2026").click()
    submit_dialog(page, "Delete")
    get_field(page, "Unit").select_option("lb")
    expect(page.get_by_role("definition").first).to_have_text("174.2 lb")


def test_an_admin_manages_agents_users_and_keys_and_sees_upkeep(page, open_page, ollama, api):
    click_links(page, "Admin")
    get_button(page, "New agent").click()
    get_field(page, "Name").fill("a/chef?")
    get_field(page, "System prompt").fill("You cook.")
    submit_dialog(page, "Save")
    get_button(page, "Edit: a/chef?").click()
    get_field(page, "System prompt").fill("You bake.")
    get_field(page, "record_weight").check()
    submit_dialog(page, "Save")
    [chef] = [agent for agent in api.get("/api/agents").json() if agent["name"] == "a/chef?"]
    assert (chef["system_prompt"], chef["tools"]) == ("You bake.", ["record_weight"])
    get_button(page, "Remove: a/chef?").click()
    submit_dialog(page, "Remove")
    expect(get_rows(page, "Agents")).to_have_count(2)

    click_links(page, "Users and keys")
    get_button(page, "New user").click()
    get_field(page, "Name").fill("bob")
    get_button(page, "Add").click()
    bob = open_page(get_field(page, "Key").input_value())
    submit_dialog(page, "Done")
    complete_turn(bob, "I work at Acme")
    expect(bob.get_by_role("link", name="Admin")).to_have_count(0)

    ollama.respond = lambda request: ""
    click_links(bob, "Memory", "Profile")
    get_button(bob, "Update now").click()
    expect(bob.get_by_text("1 conversation failed")).to_be_visible()
    get_button(page, "Revoke: first key of bob").click()
    submit_dialog(page, "Revoke")
    click_links(bob, "Facts")
    expect(bob.get_by_text("Your key no longer works")).to_be_visible()
    click_links(page, "Upkeep")
    expect(get_rows(page, "Failures")).to_contain_text(["bob"])


def test_future_and_expired_facts_are_listed_apart(page, api, ollama):
    ollama.fact_model.facts = {
        "Next: Globex": "employer | Globex | Works at Globex | starts in 2 months",
        "Was in Rome": "events | Rome | Stayed in Rome | started 9 days ago, ended 2 days ago",
    }
    for text in ("I work at Acme", *ollama.fact_model.facts):
        api.post("/api/facts", json={"text": text}).raise_for_status()
    click_links(page, "Memory", "Facts")
    for state, text in {"Current": "Acme", "Upcoming": "Globex", "Past": "Rome"}.items():
        page.get_by_role("radio", name=state).check()
        expect(get_rows(page, "Facts")).to_have_count(1)
        expect(get_rows(page, "Facts")).to_contain_text([text])
