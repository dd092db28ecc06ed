"""Real Chromium on a real server. Any script error, CSP violation or external request fails."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import server, start_server  # noqa: F401

CHROMIUM_FLAGS = [
    "--no-sandbox",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

expect.set_options(timeout=20_000)


# Not for the whole session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser(postgres):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("The page's tests need `chromium` on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser, server):  # noqa: F811
    """Opens the page in a new browser profile, through the sign-in link of `key`."""
    contexts, violations = [], []

    def check_request(request):
        if not request.url.removeprefix("blob:").startswith(f"{server.url}/"):
            violations.append(request.url)

    def check_console_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            violations.append(message.text)

    def open_in_new_context(key=None, **options):
        defaults = {"locale": "en-GB", "timezone_id": "UTC", "reduced_motion": "reduce"}
        contexts.append(context := browser.new_context(**defaults | options))
        context.on("request", check_request)
        context.on("console", check_console_message)
        context.on("weberror", lambda event: violations.append(event.error))
        page = context.new_page()
        page.goto(f"{server.url}/#key={key}" if key else server.url)
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
    assert not violations


@pytest.fixture
def key(server):  # noqa: F811
    return server.key("alice", admin=True)


@pytest.fixture
def api(server, key):  # noqa: F811
    return server.client(key)


@pytest.fixture
def page(open_page, key):
    page = open_page(key)
    expect(page.get_by_label("Message", exact=True)).to_be_visible()
    return page


@pytest.fixture
def import_messages(api):
    """Imports messages, given as (conversation, role, text)."""

    def import_lines(*messages):
        lines = [dict(zip(("conversation", "role", "content"), s, strict=True)) for s in messages]
        api.post("/api/import", content="\n".join(map(json.dumps, lines))).raise_for_status()

    return import_lines
