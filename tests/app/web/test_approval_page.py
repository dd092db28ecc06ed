import sys

from playwright.sync_api import expect

from tests.app.web.axe import find_violations
from tests.app.web.page_actions import get_button, submit_message
from tests.support.support_example import APP_VARIABLES, respond_as_support


def test_a_refund_is_approved_or_declined_on_the_page(open_page, server, ollama, monkeypatch):
    ollama.respond = respond_as_support
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, value in APP_VARIABLES.items():
        monkeypatch.setenv(name, value)
    page = open_page(server.key("page-user"))
    card, replies = page.get_by_role("group", name="Approval"), page.locator("article.assistant")
    submit_message(page, "Please refund order 12.")
    expect(card).to_contain_text("amount: 49.00 EUR")
    expect(get_button(page, "Send")).to_be_visible()
    page.reload()
    expect(replies.locator(".speaker")).to_have_text("billing")
    card.get_by_text("Another answer").click()
    assert find_violations(page) == []
    get_button(card, "Approve").click()
    expect(replies.locator(".prose")).to_have_text(["Refunded 49.00 EUR for order 12."])
    expect(get_button(page, "Send")).to_be_visible()

    submit_message(page, "Please refund order 13.")
    expect(get_button(card, "Decline")).to_be_visible()
    expect(get_button(page, "Send")).to_be_visible()
    submit_message(page, "yes")
    expect(replies.nth(1)).to_contain_text("refund_order: Declined")
    expect(card).to_have_count(0)
    expect(replies).to_have_count(3)
