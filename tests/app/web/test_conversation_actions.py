from playwright.sync_api import expect

from tests.app.web.page_actions import (
    click_links,
    complete_turn,
    get_button,
    get_field,
    get_rows,
    submit_dialog,
)
from tests.support.scripted_ollama import ScriptedResponse


def test_a_message_is_edited_and_a_reply_regenerated_with_a_way_back(page, ollama):
    texts = page.locator(".bubble:visible, .prose:visible")
    ollama.script("Paris.", "Big.", "Rome.", ScriptedResponse(status=500), "Roma.")
    complete_turn(page, "France?")
    complete_turn(page, "Size?")
    get_button(page, "Edit this message").first.click()
    get_field(page, "Edited message").fill("Italy?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Version 2 of 2")).to_be_visible()
    expect(texts).to_have_text(["Italy?", "Rome."])

    expect(get_button(page, "Send")).to_be_visible()
    get_button(page, "Regenerate").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator(".stored .prose")).to_have_text("Rome.")
    expect(get_button(page, "Send")).to_be_visible()
    get_button(page, "Try again").click()
    expect(page.get_by_role("group", name="Version 3 of 3")).to_be_visible()
    expect(texts).to_have_text(["Italy?", "Roma."])

    page.reload()
    for expected in (["Italy?", "Rome."], ["France?", "Paris.", "Size?", "Big."]):
        get_button(page, "Previous version").click()
        expect(texts).to_have_text(expected)


def test_a_conversation_is_renamed_and_found_by_the_filter(open_page, key, import_messages):
    import_messages(("a", "user", "Plan my week"), ("b", "user", "Fix my bike"))
    page = open_page(key)
    links = page.get_by_role("navigation", name="Conversations").get_by_role("link")
    click_links(page, "Plan my week")
    expect(page.get_by_role("heading", level=1)).to_have_text("Plan my week")
    get_button(page, "Rename this conversation").click()
    get_field(page, "Title").fill("Holiday")
    submit_dialog(page, "Save")

    expect(page.get_by_role("heading", level=1)).to_have_text("Holiday")
    expect(links).to_have_text(["Fix my bike", "Holiday"])
    get_field(page, "Filter conversations").fill("holi")
    expect(links).to_have_text(["Holiday"])


def test_another_agent_continues_a_removed_agents_conversation(page, api, ollama):
    body = {"message": "Hello coach", "agent": "fitcoach"}
    conversation_id = api.post("/api/chat", json=body).json()["conversation_id"]
    path = f"/api/conversations/{conversation_id}"
    assert api.patch(path, json={"agent": "assistant"}).status_code == 409
    api.delete("/api/agents/fitcoach?force=true").raise_for_status()
    page.evaluate(f"location.hash = '/chat/{conversation_id}'")

    expect(page.get_by_text("The agent fitcoach was removed")).to_be_visible()
    expect(get_field(page, "Message")).to_be_hidden()
    get_button(page, "Continue").click()
    expect(complete_turn(page, "Still there?")).to_contain_text("Noted.")
    assert "Hello coach" in ollama.prompt() and "FitCoach" not in ollama.prompt()


def test_recalled_items_and_snippets_are_plain_text(page, import_messages, ollama):
    import_messages(
        ("old", "user", "Which Brompton bicycle is 2*3 gears?"),
        ("old", "assistant", "## Brompton\n\nThe **green** Brompton `bicycle`."),
    )
    reply = complete_turn(page, "Is the Brompton bicycle green?")
    reply.get_by_text("Recalled").click()
    expect(reply.locator(".recalled")).to_contain_text("The green Brompton bicycle.")

    ollama.embed_status = 500
    click_links(page, "Memory")
    get_field(page, "Search your messages").fill("Brompton")
    get_button(page, "Search").click()
    expect(page.get_by_text("matched by keyword only")).to_be_visible()
    for text in ("Brompton The green Brompton bicycle.", "2*3 gears"):
        expect(get_rows(page, "Results").filter(has_text=text)).to_have_count(1)


def test_a_conversation_shows_the_facts_that_it_changed_and_undoes_one(page, api):
    api.post("/api/facts", json={"text": "I live in Leeds"}).raise_for_status()
    complete_turn(page, "I moved to Porto")
    click_links(page, "Memory", "Facts")
    get_button(page, "Update now").click()
    expect(get_rows(page, "Facts")).to_contain_text(["Porto"])
    page.go_back()
    page.go_back()

    change = get_rows(page, "Changes to your facts")
    expect(change).to_contain_text("Ended: I live in Leeds")
    change.get_by_role("link").click()
    expect(page.locator("article:focus")).to_contain_text("I moved to Porto")
    get_button(page, "Undo: Lives in Porto").click()
    expect(change).to_have_count(0)
    api.post("/api/summarize").raise_for_status()
    assert [fact["value"] for fact in api.get("/api/facts").json()] == ["Leeds"]
