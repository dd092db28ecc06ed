"""The quick form of the fault test: every kind of fault once."""

from dataclasses import replace

import pytest

from tests.faults.harness import KINDS, open_harness
from tests.faults.invariants import collect_state, find_violations

pytestmark = pytest.mark.timeout(300)

LAST_TURN = "(SELECT turn FROM messages WHERE user_id = 'ana' ORDER BY id DESC LIMIT 1)"
CORRUPTIONS = [
    ("check_acknowledged_turns", f"UPDATE messages SET live = false WHERE turn = {LAST_TURN}"),
    (
        "check_acknowledged_turns",
        f"""INSERT INTO messages (at, conversation_id, position, live, user_id, role, content)
            SELECT at, conversation_id, position, false, user_id, role, content
            FROM messages WHERE turn = {LAST_TURN}""",
    ),
    ("check_tool_idempotence", "DELETE FROM measurements WHERE user_id = 'ben'"),
    ("check_conversation_integrity", "UPDATE conversations SET head = head + 1000000"),
    ("check_approvals", "UPDATE messages SET content = '' WHERE content LIKE 'Refund%'"),
    ("check_handoffs", """UPDATE messages SET details = details || '{"agent": "back"}'"""),
    ("check_upkeep_completion", "UPDATE conversations SET watermark = watermark - 2"),
    (
        "check_upkeep_completion",
        "UPDATE conversations SET summary = replace(summary, 'sent ', 'sent 1')",
    ),
    ("check_upkeep_completion", "UPDATE passages SET vector = NULL WHERE user_id = 'cai'"),
    ("check_user_isolation", "UPDATE conversations SET summary = summary || ' zqben'"),
    ("check_user_isolation", "UPDATE checkpoint_blobs SET blob = blob || 'zqben'::bytea"),
]


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with open_harness(tmp_path_factory.mktemp("faults"), faults=len(KINDS), seed=0) as completed:
        completed.inject_faults()
        yield completed


@pytest.fixture
def state(harness):
    with harness.connect() as conn, conn.transaction(force_rollback=True):
        yield collect_state(harness, conn)


def test_every_invariant_holds_after_every_kind_of_fault(harness, state):
    assert set(harness.injected) == set(KINDS)
    assert any(a.reply is None and a.error is None for a in state.attempts), "no turn was killed"
    assert find_violations(state) == {}


@pytest.mark.parametrize(("name", "statement"), CORRUPTIONS, ids=[name for name, _ in CORRUPTIONS])
def test_database_corruption_is_detected(state, name, statement):
    state.conn.execute(statement)
    assert name in find_violations(state)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("check_failed_turns", {"reply": None, "error": "StorageError"}),
        ("check_tool_idempotence", {"tool_runs": 2}),
        ("check_conversation_integrity", {"reply": None}),
    ],
)
def test_a_wrong_client_outcome_is_detected(state, name, change):
    state.attempts[-1] = replace(state.attempts[-1], **change)
    assert name in find_violations(state)


def test_a_prompt_that_mixes_users_is_detected(state):
    state.prompts.append({"messages": [{"content": "zqana"}, {"content": "zqben"}]})
    assert "check_user_isolation" in find_violations(state)
