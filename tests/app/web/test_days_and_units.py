import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.app.web.page_actions import (
    choose_file,
    click_links,
    get_button,
    get_field,
    get_rows,
    submit_dialog,
)

WEIGHT = "/api/measurements/weight"


def add_weight(page, value):
    get_field(page, "Weight").fill(value)
    get_button(page, "Add").click()


def test_a_weight_is_saved_on_the_day_shown_also_after_midnight(open_page, key, api):
    # At any time, one of these zones has another date than the server's UTC.
    now = datetime.now(UTC)
    zone = "Pacific/Kiritimati" if now.hour >= 10 else "Pacific/Pago_Pago"
    today = now.astimezone(ZoneInfo(zone)).date()
    days = [str(today - timedelta(days=1)), str(today)]
    page = open_page(key, timezone_id=zone)
    page.clock.set_fixed_time(now - timedelta(days=1))
    click_links(page, "Weight")
    expect(get_field(page, "Date")).to_have_value(days[0])
    add_weight(page, "80")
    expect(get_rows(page, "Measurements")).to_have_count(1)
    page.clock.set_fixed_time(now)
    add_weight(page, "79")

    expect(get_rows(page, "Measurements")).to_have_count(2)
    assert [row["date"] for row in api.get(WEIGHT).json()["measurements"]] == days


def test_a_message_is_found_on_the_day_that_it_shows(open_page, key, api):
    line = {"conversation": "c", "role": "user", "content": "Plums", "at": "2026-03-02T02:00:00Z"}
    api.post("/api/import", json=line).raise_for_status()
    page = open_page(key, timezone_id="America/New_York")
    click_links(page, "Memory")
    for name, value in [("Search your messages", "plums"), ("From", "2026-03-01")]:
        get_field(page, name).fill(value)
    get_field(page, "To").fill("2026-03-01")
    get_button(page, "Search").click()
    expect(get_rows(page, "Results")).to_contain_text(["1 Mar 2026, 21:00"])

    get_button(page, "Settings").click()
    get_field(page, "Time zone").select_option("Asia/Tokyo")
    submit_dialog(page, "Save")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.reload()
    click_links(page, "Plums")
    expect(page.locator("time")).to_have_text("2 Mar 2026, 11:00")


def test_the_chosen_unit_applies_to_the_table_errors_and_the_import_report(page, api):
    api.post(WEIGHT, json={"value": 80, "date": "2026-03-01"}).raise_for_status()
    click_links(page, "Weight")
    get_field(page, "Unit").select_option("lb")
    expect(get_rows(page, "Measurements")).to_contain_text(["176.4 lb"])
    expect(page.get_by_role("definition").first).to_have_text("176.4 lb")
    add_weight(page, "1700")
    expect(page.get_by_role("alert")).to_contain_text("1700 lb is not")

    get_button(page, "Import").click()
    choose_file(page.get_by_role("dialog"), "scale.csv", "Date,Weight (kg)\n2026-03-01,79\n")
    submit_dialog(page, "Import")
    click_links(page, "Memory", "Weight")
    expect(get_rows(page, "Replaced weights")).to_have_text(
        ["1 Mar 2026: 174.2 lb replaced 176.4 lb"]
    )
    expect(page.get_by_role("main")).not_to_contain_text(re.compile(r"\d kg"))
