from playwright.sync_api import expect

from tests.app.web.page_actions import complete_turn, get_button, get_rows, submit_message


def attach_files(page, **contents):
    with page.expect_file_chooser() as chooser:
        get_button(page, "Attach files").click()
    files = [{"name": n, "mimeType": "text/plain", "buffer": data} for n, data in contents.items()]
    chooser.value.set_files(files)
    expect(get_rows(page, "Files to attach")).to_have_count(len(contents))


def test_a_chosen_file_is_sent_and_listed_with_its_message(page, ollama):
    attach_files(page, lease="Notice takes three months, café included.".encode(), draft=b"Unsent")
    get_button(page, "Remove: draft").click()
    complete_turn(page, "Summarize this")
    assert "three months, café included" in ollama.prompt()
    assert "Unsent" not in ollama.prompt()
    expect(get_rows(page, "Files to attach")).to_have_count(0)
    page.reload()
    expect(get_rows(page, "Attachments")).to_have_text(["lease"])


def test_a_refused_image_stays_out_of_browser_storage_and_can_be_omitted(page):
    attach_files(page, photo=b"GIF89a")
    submit_message(page, "What is this?")
    expect(page.get_by_text("can't read images")).to_be_visible()
    expect(get_button(page, "Send")).to_be_visible()
    assert "R0lGODlh" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")

    page.reload()
    get_button(page, "Send without files").click()
    expect(page.locator(".stored .bubble")).to_have_text(["What is this?"])
    expect(get_rows(page, "Attachments")).to_have_count(0)
