import os

from playwright.sync_api import expect

from tests.app.web.page_actions import (
    choose_file,
    click_links,
    get_button,
    get_field,
    submit_dialog,
)

LINE = '{"conversation": "c", "role": "user", "content": "Plums"}'


def test_a_toast_does_not_dim_the_page(page):
    click_links(page, "Weight")
    get_field(page, "Weight").fill("80")
    get_button(page, "Add").click()
    expect(page.get_by_text("Recorded 80.0 kg")).to_be_visible()

    script = "getComputedStyle(document.getElementById('toasts'), '::backdrop').backgroundColor"
    assert page.evaluate(script) == "rgba(0, 0, 0, 0)"


def test_escape_asks_before_it_discards_typed_text(page):
    click_links(page, "Admin")
    get_button(page, "Edit: fitcoach").click()
    get_field(page, "System prompt").fill("A long new prompt.")
    for _ in range(2):  # The second one dismisses the question.
        page.keyboard.press("Escape")
    expect(get_field(page, "System prompt")).to_have_value("A long new prompt.")

    page.keyboard.press("Escape")
    get_button(page, "Discard").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_running_forget_cant_be_cancelled_and_is_reported(page, import_messages):
    import_messages(("c", "user", "Plums"))
    held_routes = []
    page.route("**/api/forget", lambda route: held_routes.append(route))
    click_links(page, "Import your history")
    get_field(page, "Words that you used").fill("Plums")
    get_button(page, "Preview").click()
    get_button(page.get_by_role("dialog"), "Forget").click()
    expect(get_button(page, "Cancel")).to_be_disabled()
    page.keyboard.press("Escape")
    get_button(page, "Close").click()

    expect(page.get_by_role("dialog")).to_be_visible()
    held_routes[0].continue_()
    expect(page.get_by_text("Forgotten: 1 message")).to_be_visible()


def test_a_running_weight_import_cant_be_cancelled_and_is_reported(page):
    held_routes = []
    page.route("**/weight/import?*", lambda route: held_routes.append(route))
    click_links(page, "Weight")
    get_button(page, "Import").click()
    dialog = page.get_by_role("dialog")
    choose_file(dialog, "scale.csv", "Date,Weight (kg)\n2026-03-01,80\n")
    with page.expect_request("**/weight/import?*"):
        get_button(dialog, "Import").click()
    expect(get_button(dialog, "Cancel")).to_be_disabled()
    page.keyboard.press("Escape")
    get_button(dialog, "Close").click()

    expect(dialog).to_be_visible()
    held_routes[0].continue_()
    expect(page.get_by_text("Imported 1 new weight.")).to_be_visible()


def test_a_corrected_file_is_asked_for_and_its_report_survives_navigation(page, tmp_path):
    path = tmp_path / "notes.jsonl"
    path.write_text("{broken")
    os.utime(path, (0, 10**9))
    click_links(page, "Import your history")
    get_field(page, "File").set_input_files(path)
    get_button(page, "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("notes.jsonl")
    path.write_text(LINE)
    get_button(page, "Import").click()
    expect(page.get_by_text("Choose it again")).to_be_visible()

    held_routes = []
    page.route("**/api/import?*", lambda route: held_routes.append(route))
    get_field(page, "File").set_input_files(path)
    with page.expect_request("**/api/import?*"):
        get_button(page, "Import").click()
    click_links(page, "Facts")
    expect(get_field(page, "Add a fact")).to_be_visible()
    held_routes[0].continue_()
    expect(page.get_by_text("The import has finished")).to_be_visible()
    click_links(page, "Your data")
    expect(page.get_by_text("Imported 1 message in 1 conversation.")).to_be_visible()


def test_the_import_button_stays_in_view_on_a_phone(open_page, key):
    page = open_page(key, viewport={"width": 340, "height": 560}, is_mobile=True, has_touch=True)
    get_button(page, "Menu").tap()
    click_links(page, "Weight")
    get_button(page, "Import").click()
    dialog = page.get_by_role("dialog")
    choose_file(dialog, "scale.csv", "Date;Weight (kg)\n01/03/2026;80\n08/03/2026;79\n")
    get_button(dialog, "Import").click()

    expect(dialog.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    expect(get_button(dialog, "Import")).to_be_in_viewport(ratio=0.99)


def test_a_sign_in_link_works_on_the_sign_in_screen_and_erase_says_what_goes(open_page, server):
    page = open_page()
    expect(get_field(page, "API key")).to_be_visible()
    page.goto(f"{server.url}/#key={server.key('bob')}")
    get_field(page, "Message").fill("Draft plums")
    click_links(page, "Import your history")
    get_button(page, "Erase everything…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Your account and its keys are deleted")
    get_field(page, "Type bob to confirm").fill("bob")
    submit_dialog(page, "Erase")

    expect(page.get_by_text("ask an admin to add you as a new user")).to_be_visible()
    assert "plums" not in page.evaluate("JSON.stringify(localStorage)")
    page.goto(f"{server.url}/#key={server.key('bob')}")
    expect(get_field(page, "Message")).to_have_value("")
