import threading

from playwright.sync_api import expect

from tests.app.web.page_actions import (
    click_links,
    complete_turn,
    get_button,
    get_field,
    submit_dialog,
    submit_message,
)
from tests.support.scripted_ollama import ScriptedResponse
from tests.support.tool_calls import script_tool_call


def test_a_reply_streams_as_markdown_and_is_unchanged_after_a_reload(page, ollama):
    resume_event = threading.Event()
    table = "| a | b |\n|---|--:|\n| 1 | 2 |"
    ollama.script(ScriptedResponse(f"**A** plan\n\n{table}\n\n```\nx < y\n```", gate=resume_event))
    submit_message(page, "Plan my week")
    reply = page.get_by_role("article", name="Assistant")
    expect(reply.locator("strong")).to_have_text("A")
    expect(reply.locator("table")).to_have_count(0)

    click_links(page, "Memory")  # Leaving must not cancel the turn.
    resume_event.set()
    click_links(page, "Plan my week")
    expect(reply.get_by_role("cell", name="2")).to_have_css("text-align", "right")
    ollama.script(ScriptedResponse("Tuesday.", thinking="Monday is full."))
    complete_turn(page, "Which day?")
    page.reload()

    expect(reply.locator("pre")).to_have_text("x < y")
    expect(page.get_by_text("Monday is full.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Monday is full.")).to_be_visible()


def test_a_stopped_or_failed_turn_is_not_saved_and_can_be_retried(page, ollama, api):
    resume_event = threading.Event()
    ollama.script(
        ScriptedResponse("Never ending", gate=resume_event),
        ScriptedResponse("Again endless", gate=resume_event),
    )
    ollama.script(ScriptedResponse("Half", error="out of memory"), "Whole.")
    submit_message(page, "Hello")
    expect(page.get_by_text("Never")).to_be_visible()
    get_button(page, "Stop").click()
    get_button(page, "Edit").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Again", exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_text("This turn was not saved")).to_be_visible()

    get_button(page, "Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("out of memory")
    resume_event.set()
    assert api.get("/api/conversations").json() == []

    get_button(page, "Try again").click()
    expect(page.get_by_role("link", name="Hello")).to_have_attribute("aria-current", "page")
    expect(page.get_by_role("article")).to_contain_text(["Hello", "Whole."])
    assert [c["messages"] for c in api.get("/api/conversations").json()] == [2]


def test_a_recalled_item_links_to_its_message_in_a_long_conversation(page, import_messages):
    texts = [f"Filler {n}" for n in range(130)]
    texts[60] = "My bicycle is a green Brompton"
    import_messages(*(("old", "user", text) for text in texts))
    reply = complete_turn(page, "Is my Brompton bicycle green?")
    reply.get_by_text("Recalled").click()
    reply.get_by_role("link", name=texts[60]).click()

    expect(page.locator("article:focus")).to_contain_text(texts[60])
    expect(page.locator("article:focus")).to_be_in_viewport()
    get_button(page, "Show earlier messages").click()
    get_button(page, "Show later messages").click()
    expect(page.locator(".bubble")).to_have_text(texts)


def test_the_chosen_agent_answers_and_its_tool_call_is_collapsed(page, ollama):
    script_tool_call(ollama, "I weigh 75.5 kg today", "record_weight", value=75.5, unit="kg")
    expect(get_field(page, "Agent")).to_contain_text("fitcoach")
    get_field(page, "Agent").select_option("fitcoach")
    reply = complete_turn(page, "I weigh 75.5 kg today")

    expect(reply.get_by_role("definition").last).to_be_hidden()
    reply.get_by_text("Used record_weight").click()
    expect(reply.get_by_role("definition").last).to_contain_text("75.5 kg")


def test_an_incognito_chat_survives_navigation_and_stores_nothing(page, ollama, dump, api):
    get_button(page, "Incognito").click()
    expect(page.get_by_text("You are incognito")).to_be_visible()
    complete_turn(page, "The surprise is a xylophone")
    click_links(page, "Memory", "Incognito chat")
    complete_turn(page, "What is it?")
    assert "xylophone" in ollama.prompt() and "xylophone" not in dump()
    assert "xylophone" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")

    with page.expect_response("**/api/incognito/*") as ended:
        get_button(page, "End incognito").click()
    assert ended.value.status == 204
    expect(page.get_by_text("xylophone")).to_have_count(0)


def test_forgetting_in_a_chat_asks_first_and_clears_the_page(page, dump, ollama):
    script_tool_call(ollama, "Forget my locker code", "forget", what="my locker code")
    complete_turn(page, "My locker code is zq7731")
    complete_turn(page, "I like plums")
    complete_turn(page, "Forget my locker code")
    get_button(page, "No, keep it").click()
    expect(page.get_by_role("article").last).to_contain_text("nothing was forgotten")
    assert "zq7731" in dump()

    complete_turn(page, "Forget my locker code")
    get_button(page, "Yes, forget it").click()
    expect(page.get_by_role("article").last).to_contain_text("Forgotten: 2 messages")
    expect(page.get_by_text("zq7731")).to_have_count(0)
    assert "zq7731" not in dump()

    complete_turn(page, "I own a kayak")
    get_button(page.get_by_role("article").filter(has_text="kayak"), "Forget this message").click()
    submit_dialog(page, "Forget")
    expect(page.get_by_text("kayak")).to_have_count(0)
    get_button(page, "Forget this conversation").click()
    submit_dialog(page, "Forget")
    expect(page.get_by_text("Your conversations will appear here")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("plums")).to_have_count(0)


def test_a_long_list_of_conversations_is_paginated(open_page, key, import_messages):
    import_messages(*((f"c{n}", "user", f"Note {n}") for n in range(60)))
    links = open_page(key).get_by_role("navigation", name="Conversations").get_by_role("link")

    expect(links).to_have_count(50)
    links.last.scroll_into_view_if_needed()
    expect(links).to_have_text([f"Note {n}" for n in reversed(range(60))])
