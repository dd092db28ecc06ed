"""Typed text and running turns survive navigation and a reload."""

import asyncio
import threading

from playwright.sync_api import expect

from memorist.nodes import turn_storage
from tests.app.web.page_actions import (
    click_links,
    complete_turn,
    get_button,
    get_field,
    submit_dialog,
    submit_message,
)
from tests.support.scripted_ollama import ScriptedResponse


def get_message_counts(api):
    return [conversation["messages"] for conversation in api.get("/api/conversations").json()]


def test_a_draft_and_a_failed_turn_survive_a_reload_until_sign_out(page, ollama):
    ollama.script(ScriptedResponse(status=500))
    submit_message(page, "First plums")
    expect(page.get_by_role("alert")).to_contain_text("under Admin")
    expect(page.get_by_role("alert")).not_to_contain_text("memorist")
    get_field(page, "Message").fill("Draft plums")
    get_button(page, "Edit").click()
    get_field(page, "Edited message").fill("Edited plums")
    click_links(page, "Memory", "First plums")
    page.reload()

    expect(get_field(page, "Edited message")).to_have_value("Edited plums")
    get_button(page, "Resend").click()
    expect(page.get_by_role("article")).to_contain_text(["Edited plums", "Noted."])
    expect(get_field(page, "Message")).to_have_value("Draft plums")
    expect(page.get_by_role("navigation", name="Conversations").get_by_role("link")).to_have_text(
        ["Edited plums"]
    )

    get_button(page, "New chat").click()
    expect(get_field(page, "Message")).to_have_value("")
    get_button(page, "Incognito").click()
    expect(page.get_by_text("You are incognito")).to_be_visible()
    get_field(page, "Message").fill("Secret")
    assert "Secret" not in page.evaluate("JSON.stringify(localStorage)")
    get_button(page, "Sign out").click()
    submit_dialog(page, "Sign out")
    expect(get_field(page, "API key")).to_be_visible()
    assert "plums" not in page.evaluate("JSON.stringify(localStorage)")


def test_a_first_reply_keeps_running_after_back_and_a_reload(page, ollama, api):
    resume_event = threading.Event()
    ollama.script(ScriptedResponse("Never ending", gate=resume_event))
    get_field(page, "Message").fill("Hello")
    get_button(page, "Send").dblclick()
    click_links(page, "Memory")
    page.go_back()
    expect(page.get_by_text("Never")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Never")).to_be_visible()
    resume_event.set()

    expect(get_button(page, "Regenerate")).to_be_attached()
    expect(page.get_by_role("article")).to_contain_text(["Hello", "Never ending"])
    assert get_message_counts(api) == [2] and len(ollama.chats) == 1


def test_a_turn_that_is_stopped_after_its_commit_is_shown_as_stored(page, api, monkeypatch):
    async def wait_after_commit(account):
        commit_event.set()
        await asyncio.Event().wait()

    commit_event = threading.Event()
    monkeypatch.setattr(turn_storage, "request_embedding", wait_after_commit)
    submit_message(page, "Hello")
    expect(page.get_by_role("article").last).to_contain_text("Noted.")
    assert commit_event.wait(30)
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("Escape")

    expect(get_button(page, "Regenerate")).to_be_attached()
    expect(page.get_by_role("article")).to_have_count(2)
    expect(get_button(page, "Try again")).to_have_count(0)
    assert get_message_counts(api) == [2]


def test_trying_again_after_a_lost_connection_stores_the_turn_once(page, api):
    def drop_response(route):
        route.fetch()
        page.route("**/api/conversations/*", lambda route: route.abort())
        route.abort()

    complete_turn(page, "Hello")
    page.route("**/api/chat/stream", drop_response)
    submit_message(page, "Again")
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.unroute_all()
    get_button(page, "Try again").click()

    expect(get_button(page, "Regenerate")).to_have_count(2)
    expect(page.get_by_role("article")).to_have_count(4)
    assert get_message_counts(api) == [4]


def test_an_open_question_survives_navigation_and_a_reload(page, ollama, dump):
    complete_turn(page, "My locker code is zq7731")
    ollama.script(ScriptedResponse(calls=[("forget", {"what": "my locker code"})]))
    complete_turn(page, "Forget my locker code")
    click_links(page, "Memory", "My locker code is zq7731")
    expect(get_button(page, "Yes, forget it")).to_be_visible()
    page.reload()
    get_button(page, "Yes, forget it").click()

    expect(page.get_by_role("article").last).to_contain_text("Forgotten")
    assert "zq7731" not in dump() + page.evaluate("JSON.stringify(localStorage)")
