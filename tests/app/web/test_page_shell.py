import json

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

VIEWS = {
    "memory/search": "Search all that was said",
    "memory/profile": "Every agent is told this",
    "memory/facts": "Entered by you",
    "memory/data": "Recalled by",
    "weight": "Trend per week",
    "admin/agents": "New agent",
    "admin/users": "first key",
    "admin/upkeep": "Conversations waiting",
    "chat/nothing": "There is no such conversation",
    "nothing": "There is no such page",
}

FIND_UNNAMED_CONTROLS = """[...document.querySelectorAll("a, button, input, select, textarea")]
    .filter((e) => !(e.ariaLabel || e.labels?.length || e.matches("a, button") && e.textContent))
    .map((e) => e.outerHTML)"""

FIND_OVERFLOWING_ELEMENTS = """[...document.querySelectorAll("html, .bar, .scroll")]
    .filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.className)"""


def test_signing_in_removes_the_key_from_the_url_and_confirms_a_user_switch(open_page, server, key):
    page = open_page("wrong")
    expect(page.get_by_role("alert")).to_contain_text("wrong or has been revoked")
    get_field(page, "API key").fill(key)
    get_button(page, "Sign in").click()
    expect(page.get_by_title("alice")).to_be_visible()

    page.goto(f"{server.url}/#key={server.key('bob')}")
    submit_dialog(page, "Cancel")
    expect(page.get_by_title("alice")).to_be_visible()
    assert "key" not in page.url

    get_button(page, "Sign out").click()
    submit_dialog(page, "Sign out")
    expect(get_field(page, "API key")).to_be_visible()
    assert key not in page.evaluate("JSON.stringify(localStorage)")


def test_markup_in_any_text_is_escaped(open_page, server, ollama):
    # Another origin than the page's, so that `open_page` would report a request for it.
    markup = f"<img src={ollama.url}/a onerror=x=1><u>u</u>"
    key = server.key(markup, admin=True)
    api = server.client(key)
    line = {"conversation": markup, "role": "user", "name": markup, "content": f"{markup} Brompton"}
    api.post("/api/import", content=json.dumps(line)).raise_for_status()
    for path, body in [
        ("facts", {"text": f"I live in {markup}"}),
        ("agents", {"name": markup, "system_prompt": markup, "model": markup}),
        ("admin/keys", {"user": markup, "label": markup}),
    ]:
        api.post(f"/api/{path}", json=body).raise_for_status()
    markdown = f"{markup}\n\n![pic]({ollama.url}/b) [run](javascript:x=1) [in](#key=k)"
    ollama.script(
        ScriptedResponse(calls=[("search_memory", {"query": markup})]),
        ScriptedResponse(markdown, thinking=markup),
    )
    page = open_page(key)

    def assert_escaped(scope):
        expect(scope).to_contain_text("<u>u</u>")
        expect(page.locator("u, img:not([src='icon.svg'])")).to_have_count(0)

    reply = complete_turn(page, f"Is my Brompton {markup}?")
    for summary in reply.locator("summary").all():
        summary.click()
    for part in (".prose", ".reasoning", "dl", ".recalled"):
        assert_escaped(reply.locator(part))
    expect(reply.locator(".prose a")).to_have_text(["Image: pic"])
    get_button(page, "Forget this conversation").click()
    assert_escaped(page.get_by_role("dialog"))
    for view in ("memory/profile", "memory/facts", "admin/agents", "admin/users"):
        page.goto(f"{server.url}/#/{view}")
        assert_escaped(page.locator(".rows"))
    click_links(page, "Memory")
    get_field(page, "Search your messages").fill("Brompton")
    get_button(page, "Search").click()
    assert_escaped(get_rows(page, "Results").first)
    assert page.evaluate("window.x") is None


def test_every_view_fits_a_phone_and_names_its_controls(open_page, key, api, server, ollama):
    api.post("/api/facts", json={"text": f"I live in {'Llanfair' * 9}"}).raise_for_status()
    api.post("/api/measurements/weight", json={"value": 80}).raise_for_status()
    ollama.script(f"```\n{'wide ' * 60}\n```\n\n{'| column ' * 12}|\n{'|-' * 12}|")
    page = open_page(key, viewport={"width": 340, "height": 640}, is_mobile=True, has_touch=True)
    complete_turn(page, "x" * 200)
    assert page.evaluate(FIND_OVERFLOWING_ELEMENTS) == page.evaluate(FIND_UNNAMED_CONTROLS) == []

    for view, text in VIEWS.items():
        page.goto(f"{server.url}/#/{view}")
        expect(page.get_by_text(text)).to_be_visible()
        assert (
            page.evaluate(FIND_OVERFLOWING_ELEMENTS) == page.evaluate(FIND_UNNAMED_CONTROLS) == []
        ), view

    get_button(page, "Menu").tap()
    click_links(page, "Weight")
    expect(page.get_by_role("heading", name="Weight", exact=True)).to_be_focused()
    expect(page.get_by_role("complementary")).to_be_hidden()


def test_the_keyboard_alone_chats_and_chooses_a_persistent_theme(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0]) < 128

    for key in ("a", "Shift+Enter", "b", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[aria-live]")).to_have_text("Noted.")
    assert page.locator(".bubble").text_content() == "a\nb"

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        if page.locator("[aria-label^=Theme]:focus").count():
            page.keyboard.press("Enter")
            break
    page.reload()
    assert not is_dark()


def test_an_unreachable_server_is_reported_and_can_be_retried(page):
    page.route("**/api/**", lambda route: route.abort())
    click_links(page, "Weight")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("can't be reached")

    page.unroute("**/api/**")
    get_button(page.get_by_role("main"), "Try again").click()
    expect(page.get_by_text("No weights yet")).to_be_visible()
