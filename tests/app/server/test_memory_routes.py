import asyncio
import io
import json
import zipfile

import pytest

from memorist.server.routes import transfer
from tests.support.server import parse_sse_events
from tests.support.waiting import wait_until

WEIGHT = "/api/measurements/weight"


def test_conversations_come_in_pages(alice, import_messages):
    import_messages(alice, *((f"c{n}", f"Note {n}") for n in range(5)))
    pages = [alice.get("/api/conversations", params={"limit": 2, "offset": n}) for n in (0, 2, 4)]

    assert [c["session_id"] for page in pages for c in page.json()] == [
        f"c{n}" for n in (4, 3, 2, 1, 0)
    ]


def test_messages_come_in_pages_that_skip_the_forgotten(alice, import_messages):
    import_messages(alice, *(("long", f"word{n}") for n in range(1, 11)))
    url = f"/api/conversations/{alice.get('/api/conversations').json()[0]['id']}"
    ids = {m["position"]: m["id"] for m in alice.get(url).json()["messages"]}
    alice.post("/api/forget", json={"message_id": ids[5]}).raise_for_status()

    def get_page(**params):
        found = alice.get(url, params={"limit": 4, **params}).json()
        return found["earlier"], [m["position"] for m in found["messages"]], found["later"]

    assert get_page() == (True, [7, 8, 9, 10], False)
    assert get_page(before=7) == (True, [2, 3, 4, 6], True)
    assert get_page(before=2) == (False, [1], True)
    assert get_page(after=0) == (False, [1, 2, 3, 4], True)
    assert get_page(after=6) == (True, [7, 8, 9, 10], False)
    assert get_page(around=ids[6]) == (True, [3, 4, 6, 7], True)
    assert alice.get(url, params={"around": ids[5]}).status_code == 404
    assert alice.get(url, params={"before": 3, "after": 1}).status_code == 400


def test_search_filters_by_conversation_agent_and_day(alice):
    for name, at in [("spring", "2026-03-01T23:00:00Z"), ("autumn", "2026-10-01T08:00:00Z")]:
        line = {"conversation": name, "role": "user", "content": "I sowed beans", "at": at}
        alice.post("/api/import", content=json.dumps(line)).raise_for_status()
    autumn = alice.get("/api/conversations").json()[0]["id"]

    def search_conversations(**params):
        hits = alice.get("/api/search", params={"q": "beans", **params}).json()
        return {hit["conversation"] for hit in hits}

    assert search_conversations() == {"spring", "autumn"}
    assert (
        search_conversations(conversation_id=autumn)
        == search_conversations(since="2026-03-02")
        == {"autumn"}
    )
    assert search_conversations(until="2026-03-01") == {"spring"}
    assert search_conversations(agent="fitcoach") == set()


def test_a_fact_shows_its_source_and_keeps_its_history(alice, ollama):
    turn = alice.post("/api/chat", json={"message": "I work at Acme"}).json()
    ollama.respond = lambda request: "They talked."
    assert alice.post("/api/summarize").json() == {"summarized": 1, "failures": []}
    [old] = alice.get("/api/facts").json()
    assert old["conversation_id"] == turn["conversation_id"] and "Acme" in old["quote"]

    new = alice.put(f"/api/facts/{old['id']}", json={"text": "I work at Initech"}).json()

    assert alice.get("/api/facts").json() == [new]
    assert [bool(f["until"]) for f in alice.get("/api/facts?history=true").json()] == [True, False]
    assert alice.get("/api/profile").json() == {
        "profile": {"employer": "Initech"},
        "sources": {"employer": [new["id"]]},
    }


def test_measurements_have_a_trend_and_can_be_corrected(alice):
    alice.post(WEIGHT, json={"value": 80, "date": "2026-03-01"})
    alice.post(WEIGHT, json={"value": 170, "unit": "lb", "date": "2026-03-15"})
    corrected = alice.post(WEIGHT, json={"value": 78, "date": "2026-03-15"}).json()

    assert corrected["replaced"]["shown"].startswith("170 lb")
    assert alice.get(WEIGHT).json()["weekly_trend"] == pytest.approx(-1)
    assert alice.post(WEIGHT, json={"value": 8000}).status_code == 400
    assert [alice.delete(f"{WEIGHT}/2026-03-01").status_code for _ in range(2)] == [204, 404]
    assert [m["value"] for m in alice.get(WEIGHT).json()["measurements"]] == [78]


def test_a_weight_file_is_imported_once_its_dates_are_clear(alice):
    file = "Date;Weight (kg)\n03/04/2026;75,5\n04/05/2026;75,1\n"
    assert alice.post(f"{WEIGHT}/import", content=file).status_code == 400
    assert alice.post(f"{WEIGHT}/import?date_order=dmy", content=file).json()["new"] == 2
    assert alice.get(WEIGHT).json()["measurements"][0]["date"] == "2026-04-03"


def test_an_export_restores_under_another_user(server, alice, import_messages):
    import_messages(alice, ("trip", "We fly to Lisbon"))
    alice.post("/api/facts", json={"text": "I live in Oslo"})
    alice.post(WEIGHT, json={"value": 80})
    exported = alice.get("/api/export")
    report = server.user("bob").post("/api/import", content=exported.content).json()

    assert "attachment" in exported.headers["content-disposition"]
    assert (report["messages"], report["facts"], report["measurements"]) == (1, 1, 1)


def test_transfers_leave_no_file_and_name_no_path(alice, tmp_path, home):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zip_file:
        zip_file.writestr("a.jsonl", '{"conversation": "c", "role": "user", "content": "Hi"}')

    good = alice.post("/api/import?filename=../../x.zip", content=archive.getvalue())
    bad = alice.post("/api/import?filename=notes.jsonl", content="{broken")
    alice.get("/api/export")

    assert good.json()["messages"] == 1
    assert bad.status_code == 400 and bad.json()["detail"].startswith("notes.jsonl")
    assert alice.post("/api/import", files={"file": b"{}"}).status_code == 415
    assert not list((home / "transfers").iterdir()) and not list(tmp_path.rglob("x.zip"))


@pytest.mark.parametrize("by", ["text", "fact_id", "message_id", "conversation_id"])
def test_forgetting_leaves_no_trace_in_the_dump(alice, ollama, dump, by):
    ollama.script("I will remember zq7731.")
    turn = alice.post("/api/chat", json={"message": "My locker code is zq7731"}).json()
    ollama.respond = lambda request: "The code is zq7731."
    alice.post("/api/summarize").raise_for_status()
    [fact] = alice.get("/api/facts").json()
    targets = {"text": "zq7731", "fact_id": fact["id"], "message_id": fact["message_id"]}
    target = {by: (turn | targets)[by]}

    preview = alice.post("/api/forget/preview", json=target).json()
    assert (preview["messages"], preview["facts"]) == (2, 1) and "zq7731" in dump()
    assert alice.post("/api/forget", json=target).json() == preview
    assert "zq7731" not in dump()


def test_erase_needs_the_name_and_takes_the_keys_too(alice, admin, dump):
    alice.post("/api/chat", json={"message": "My locker code is zq7731"})
    assert alice.post("/api/erase", json={"confirm": "root"}).status_code == 400

    assert alice.post("/api/erase", json={"confirm": "alice"}).json() == {"signed_out": True}
    assert alice.get("/api/me").status_code == 401
    assert "zq7731" not in (left := dump()) and "alice" not in left


def test_only_the_last_admin_keeps_a_key_through_erase(server, admin, import_messages):
    other = server.user("other", admin=True)
    import_messages(admin, ("trip", "We fly to Lisbon"))

    assert other.post("/api/erase", json={"confirm": "other"}).json() == {"signed_out": True}
    assert admin.post("/api/erase", json={"confirm": "root"}).json() == {"signed_out": False}
    assert admin.get("/api/me").json().items() >= {"name": "root", "admin": True}.items()
    assert admin.get("/api/conversations").json() == []


def test_an_import_can_stream_its_progress(alice):
    def stream_import(content, **params):
        options = {"content": content, "params": params, "headers": {"Accept": "text/event-stream"}}
        with alice.stream("POST", "/api/import", **options) as response:
            return response.status_code, list(parse_sse_events(response))

    assert stream_import("{}", agent="nobody") == (404, [])
    name, error = stream_import("{broken", filename="notes.jsonl")[1][-1]
    assert (name, error["status"]) == ("error", 400) and error["detail"].startswith("notes.jsonl")

    first, *_, (name, report) = stream_import(
        '{"conversation": "c", "role": "user", "content": "Hi"}'
    )[1]
    assert first == ("progress", {"stage": "storing", "done": 0, "total": None})
    assert (name, report["messages"]) == ("report", 1)


async def test_disconnecting_stops_an_import_and_allows_the_next_transfer(alice, monkeypatch):
    async def block_forever(*args, **options):
        await asyncio.Event().wait()

    monkeypatch.setattr(transfer, "store_file", block_forever)
    headers = {"Accept": "text/event-stream"}
    with alice.stream("POST", "/api/import", content="{}", headers=headers) as response:
        progress = parse_sse_events(response)
        next(progress)
        assert alice.get("/api/export").status_code == 409

    await wait_until(lambda: alice.get("/api/export").status_code == 200)


def test_a_recalled_fact_names_the_message_that_it_came_from(alice, ollama):
    alice.post("/api/chat", json={"message": "I work at Acme"})
    ollama.respond = lambda request: "They talked."
    alice.post("/api/summarize").raise_for_status()
    # Another agent recalls the user's facts, but not this conversation.
    body = {"message": "Do I work at Acme?", "agent": "fitcoach"}
    [fact] = alice.post("/api/chat", json=body).json()["recalled"]

    assert fact["kind"] == "fact"
    assert alice.get(f"/api/messages/{fact['message_id']}").json()["content"] == "I work at Acme"
