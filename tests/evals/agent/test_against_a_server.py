import pytest


@pytest.fixture
def simulate(run_eval, server):
    return lambda key, *args, **options: run_eval(
        "simulate", *args, "--scripted", "--url", server.url, "--key", key, **options
    )


def test_an_admin_key_runs_scenarios_on_temporary_users(server, simulate, sql):
    key = server.key("boss", admin=True)
    admin = server.client(key)
    admin.post("/api/chat", json={"message": "My gym locker code is 1234."})
    admin.post("/api/measurements/weight", json={"value": 90})
    tables = "SELECT (SELECT array_agg(id) FROM users), (SELECT array_agg(content) FROM messages)"
    before = sql(tables)

    scenarios = ["users", "forgetting", "weights", "pruning", "dates"]
    [summary] = simulate(key, *scenarios, "--concurrency", 3, "--fail-under", 0.8, "--json")[
        "summaries"
    ]

    assert summary["scores"]["private"] | {"low": 0} == {"mean": 1, "low": 0, "high": 1, "count": 4}
    assert summary["scores"]["rows"]["mean"] == 1
    assert summary["void"] == {
        "A server's context size can't be set.": 2,
        "A server has no simulated calendar.": 4,
    }
    assert sql(tables) == before
    assert admin.get("/api/measurements/weight").json()["mean"] == 90


def test_a_non_admin_user_has_no_data_after_the_run(server, simulate, dump):
    key = server.key("tester")
    report = simulate(key, "weights", "users", "recall", "--json")
    [summary] = report["summaries"]
    assert summary["kinds"]["window"]["mean"] == summary["scores"]["rows"]["mean"] == 1
    assert summary["unscored"] == {"A server does not show the window.": 2}
    assert summary["void"]["A second user takes an admin's key."] == 2
    database_text = dump()
    for result in report["results"]:
        assert not any(turn["message"].lower() in database_text for turn in result["transcript"])
    simulate(key, "weights")


def test_a_user_with_memories_is_refused(server, simulate, sql):
    key = server.key("alice")
    server.client(key).post("/api/measurements/weight", json={"value": 61})
    simulate(key, "weights", expected_error="has memories")
    assert sql("SELECT value FROM measurements") == [(61,)]


def test_a_wrong_key_is_one_error(simulate):
    simulate("wrong", expected_error="401")
