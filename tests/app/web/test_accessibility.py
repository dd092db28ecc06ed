from playwright.sync_api import expect

from tests.app.web.axe import find_violations
from tests.app.web.page_actions import complete_turn, get_button, get_field, submit_dialog
from tests.support.scripted_ollama import ScriptedResponse

# The text that shows that a view has loaded, and a button that opens one of its dialogs.
VIEWS = {
    "chat": ("What's on your mind?", "Settings"),
    "incognito": ("You are incognito", None),
    "memory/search": ("Search all that was said", None),
    "memory/profile": ("Every agent is told this", None),
    "memory/facts": ("Entered by you", None),
    "memory/data": ("Recalled by", "Erase everything…"),
    "weight": ("Trend per week", "Import"),
    "admin/agents": ("New agent", "Edit: fitcoach"),
    "admin/users": ("first key", "New user"),
    "admin/upkeep": ("Conversations waiting", None),
    "nothing": ("There is no such page", None),
}


def test_axe_finds_no_serious_violation_on_any_screen(page, open_page, api, ollama, server):
    api.post("/api/facts", json={"text": "I live in Leeds"}).raise_for_status()
    api.post("/api/measurements/weight", json={"value": 80}).raise_for_status()
    markdown = "[A link](https://example.test)\n\n| a |\n|---|\n| 1 |\n\n```\nx < y\n```"
    ollama.script("No.", ScriptedResponse(markdown, thinking="Hm."), ScriptedResponse(status=500))
    complete_turn(page, "Do I live in Leeds?")
    get_button(page, "Regenerate").click()
    expect(page.get_by_role("group", name="Version 2 of 2")).to_be_visible()
    for summary in page.locator("article summary").all():
        summary.click()
    complete_turn(page, "Thanks")
    get_button(page, "Edit").click()
    violations = {"conversation": find_violations(page)}

    for view, (text, dialog_button) in VIEWS.items():
        page.goto(f"{server.url}/#/{view}")
        expect(page.get_by_text(text)).to_be_visible()
        violations[view] = find_violations(page)
        if dialog_button:
            get_button(page, dialog_button).click()
            violations[dialog_button] = find_violations(page)
            submit_dialog(page, "Cancel")
    signed_out_page = open_page("wrong")
    expect(signed_out_page.get_by_role("alert")).to_be_visible()
    violations["sign-in"] = find_violations(signed_out_page)

    assert {view: found for view, found in violations.items() if found} == {}


def test_the_main_jobs_work_by_keyboard(page, ollama):
    def activate_control(locator, key="Tab"):
        for _ in range(40):
            if locator.evaluate("(element) => element === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press(key)
        raise AssertionError(f"{key} does not reach {locator}.")

    def enter_text(text):
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    activate_control(page.get_by_role("link", name="Skip to the content"), "Shift+Tab")
    expect(get_field(page, "Message")).to_be_focused()
    enter_text("Plums")
    activate_control(get_button(page, "Edit this message"), "Shift+Tab")
    expect(get_button(page, "Send")).to_be_visible()
    enter_text("Pears")
    expect(page.get_by_role("heading", level=1)).to_have_text("Pears")
    expect(get_button(page, "Send")).to_be_visible()
    activate_control(get_button(page, "Rename this conversation"), "Shift+Tab")
    enter_text("Fruit")
    expect(page.get_by_role("link", name="Fruit")).to_be_visible()

    activate_control(page.get_by_role("link", name="Weight"), "Shift+Tab")
    expect(page.get_by_role("heading", name="Weight", exact=True)).to_be_focused()
    activate_control(get_field(page, "Weight"))
    enter_text("80")
    expect(page.get_by_text("Recorded 80.0 kg")).to_be_visible()
