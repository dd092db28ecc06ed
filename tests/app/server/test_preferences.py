import json
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from memorist import Chat, Memory
from memorist.core.types import RecallReference
from memorist.memory.recall.rendering import load_quotes
from memorist.store.preferences import Preferences
from tests.support.consolidation import store_and_consolidate
from tests.support.tool_calls import script_tool_call

WEIGHT = "/api/measurements/weight"


def test_a_time_zone_decides_the_days_of_its_user_only(server, alice, cli):
    bob = server.user("bob")
    assert alice.get("/api/me").json()["timezone"] == "UTC"
    line = {"conversation": "c", "role": "user", "content": "Plums", "at": "2026-03-02T02:00:00Z"}
    for client in (alice, bob):
        client.post("/api/import", json=line).raise_for_status()
    me = alice.patch("/api/me", json={"timezone": "America/New_York"}).json()

    assert me == alice.get("/api/me").json() and me["timezone"] == "America/New_York"
    query = "/api/search?q=plums&since=2026-03-01&until=2026-03-01"
    assert [len(client.get(query).json()) for client in (alice, bob)] == [1, 0]
    assert "2026-03-01 21:00" in cli("conversations", "--user", "alice").stdout

    # These zones are 25 hours apart, so they never share a date.
    for client, zone in [(alice, "Pacific/Kiritimati"), (bob, "Pacific/Pago_Pago")]:
        client.patch("/api/me", json={"timezone": zone}).raise_for_status()
        day = client.post(WEIGHT, json={"value": 70}).json()["date"]
        assert day == datetime.now(ZoneInfo(zone)).date().isoformat()


async def test_the_prompt_has_the_users_date(settings, ollama):
    await Memory("alice").set_preferences(timezone="Asia/Tokyo")
    await Chat("a", "alice", clock=lambda: datetime(2026, 3, 1, 20, tzinfo=UTC)).invoke("Hi")
    assert "2 March 2026" in ollama.prompt()


async def test_a_quote_is_outdated_from_the_users_own_day(account, sql):
    said_at = datetime(2026, 1, 5, tzinfo=UTC)
    [message] = await store_and_consolidate(account, "a", "I work at Acme.", at=said_at)
    sql("UPDATE statements SET until = '2026-03-02'")
    account = replace(account, clock=lambda: datetime(2026, 3, 1, 20, tzinfo=UTC))
    references = [
        RecallReference("message", str(message.id), 1),
        RecallReference("summary", str(message.conversation_id), 1, 0, 6),
    ]
    for zone, is_outdated in [("Asia/Tokyo", True), ("UTC", False)]:
        quotes = await load_quotes(replace(account, preferences=Preferences(zone)), references)
        assert ["outdated" in quote.text for quote in quotes] == [is_outdated] * 2


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "../../etc/passwd", "Europe", "a\0"])
def test_an_unknown_time_zone_is_refused(alice, zone):
    response = alice.patch("/api/me", json={"timezone": zone})
    assert response.status_code == 400 and "IANA" in response.text


def test_the_chosen_unit_applies_to_every_weight_and_error(alice, cli):
    alice.post(WEIGHT, json={"value": 80}).raise_for_status()
    result = cli("preferences", "--user", "alice", "--weight-unit", "lb", "--json")
    assert json.loads(result.stdout) == {"timezone": "UTC", "weight_unit": "lb"}

    stored = alice.post(WEIGHT, json={"value": 79}).json()
    assert (stored["shown"], stored["replaced"]["shown"]) == ("174.2 lb", "176.4 lb")
    error = alice.post(WEIGHT, json={"value": 1700, "unit": "lb"}).json()["detail"]
    assert error.startswith("1700 lb is not a plausible weight (44.1 to 992.1 lb)")
    listing = cli("weight", "list", "--user", "alice")
    assert "174.2 lb" in listing.stdout and "kg" not in listing.stdout + listing.stderr


def test_the_forget_preview_uses_the_zone_and_the_unit(alice, ollama, sql):
    script_tool_call(ollama, "I weigh 80 kg", "record_weight", value=80, unit="kg")
    turn = alice.post("/api/chat", json={"message": "I weigh 80 kg", "agent": "fitcoach"}).json()
    sql("UPDATE messages SET at = '2026-03-02T02:00:00Z'")
    alice.patch("/api/me", json={"timezone": "America/New_York", "weight_unit": "lb"})
    preview = alice.post("/api/forget/preview", json={"conversation_id": turn["conversation_id"]})

    assert "2026-03-01 user" in preview.text and "176.4 lb" in preview.text
