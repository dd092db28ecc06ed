"""Locators and user actions, by accessible name."""

from playwright.sync_api import expect


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_field(scope, name):
    return scope.get_by_label(name, exact=True)


def click_links(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).click()


def submit_message(page, text):
    get_field(page, "Message").fill(text)
    get_button(page, "Send").click()


def complete_turn(page, text):
    """Send a message, and wait for the turn to end. Returns the reply."""
    submit_message(page, text)
    expect(get_button(page, "Send")).to_be_visible()
    return page.get_by_role("article", name="Assistant").last


def get_rows(page, name):
    return page.get_by_role("list", name=name).locator("> li")


def submit_dialog(page, button_name):
    dialog = page.get_by_role("dialog")
    get_button(dialog, button_name).click()
    expect(dialog).to_have_count(0)


def choose_file(scope, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    get_field(scope, "File").set_input_files(file)
