from playwright.sync_api import expect

from tests.app.web.axe import find_violations
from tests.app.web.page_actions import click_links, get_button, get_field, get_rows, submit_dialog

TEXTS = ["My gym code is 5821, from 2027-02-11", "5821 <b>failed</b>", "Rent is due 2027-02-11"]


def test_the_preview_marks_each_match_and_removes_the_checked_items(page, import_messages, sql):
    import_messages(*(("notes", "user", text) for text in TEXTS))
    click_links(page, "Memory", "Your data")
    get_field(page, "Words that you used").fill("gym code")
    get_button(page, "Preview").click()
    certain, doubtful = get_rows(page, "What would go"), get_rows(page, "Doubtful matches")
    expect(certain.locator("mark")).to_have_text(["gym code", "5821"])
    expect(certain).to_contain_text(["contains the phrase", "repeats its value"])
    assert find_violations(page) == []
    certain.last.get_by_role("checkbox").uncheck()
    doubtful.get_by_role("checkbox").check()
    submit_dialog(page, "Forget")
    assert sql("SELECT content FROM messages WHERE NOT forgotten") == [(TEXTS[1],)]
