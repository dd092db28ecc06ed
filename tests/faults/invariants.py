"""The invariants that must hold after any faults. Each check yields one line per violation."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from psycopg import Connection
from psycopg.rows import namedtuple_row

from tests.faults import workload
from tests.faults.journal import Attempt
from tests.support.tool_calls import is_verification


@dataclass
class FinalState:
    conn: Connection
    attempts: list[Attempt]
    prompts: list[dict]
    initial_weights: int
    unpurged_files: list[Path]

    def fetch_rows(self, query, *params):
        return self.conn.cursor(row_factory=namedtuple_row).execute(query, params).fetchall()

    @cached_property
    def conversations(self):
        return self.fetch_rows("SELECT * FROM conversations")

    @cached_property
    def transcripts(self):
        """The live messages, by user and session."""
        transcripts = defaultdict(list)
        for message in self.fetch_rows(
            """SELECT m.*, session_id FROM messages m JOIN conversations c ON c.id = conversation_id
               WHERE live ORDER BY position"""
        ):
            transcripts[message.user_id, message.session_id].append(message)
        return transcripts

    @cached_property
    def stored_turns(self):
        """The number of stored copies of each (user, session, message, reply)."""
        return Counter(
            (*key, request.content, reply.content)
            for key, messages in self.transcripts.items()
            for request, reply in zip(messages[::2], messages[1::2], strict=False)
        )


def find_violations(state):
    """Return the violations of each failed check, by check name."""
    violations = {check.__name__: list(check(state)) for check in CHECKS}
    return {name: lines for name, lines in violations.items() if lines}


def check_acknowledged_turns(state):
    copies = Counter(row.content for row in state.fetch_rows("SELECT content FROM messages"))
    for attempt in state.attempts:
        if (
            attempt.reply is not None
            and state.stored_turns[attempt.user, attempt.session, attempt.message, attempt.reply]
            != 1
        ):
            yield f"{attempt.token} was acknowledged, but is not stored once with its reply"
        if copies[attempt.message] > 1:
            yield f"{attempt.token} is stored {copies[attempt.message]} times"


def check_failed_turns(state):
    stored = {message for _, _, message, _ in state.stored_turns}
    for attempt in state.attempts:
        if attempt.error and attempt.message in stored and not attempt.has_paused:
            yield f"{attempt.token} is stored, although its caller was told {attempt.error}"
        if attempt.error and not attempt.is_expected_error:
            yield f"{attempt.token} failed with an error that is not Memorist's: {attempt.error}"
    if any("HALFWAY" in reply for *_, reply in state.stored_turns):
        yield "half a reply is stored"
    unstored = {attempt.token for attempt in state.attempts if attempt.message not in stored}
    for prompt in state.prompts:
        is_in_turn = workload.is_turn(prompt) or is_verification(prompt)
        current = {workload.get_current_token(prompt)} if is_in_turn else set()
        for token in (
            unstored.intersection(workload.TOKEN.findall(str(prompt["messages"]))) - current
        ):
            yield f"{token} was never stored, and is in a later prompt"


def check_tool_idempotence(state):
    for attempt in state.attempts:
        if attempt.tool_runs > 1 or (
            attempt.action in ("order", "refund") and attempt.reply and not attempt.tool_runs
        ):
            yield f"the order of {attempt.token} was placed {attempt.tool_runs} times"
    for row in state.fetch_rows(
        "SELECT turn FROM measurements WHERE turn IS NOT NULL GROUP BY turn HAVING count(*) > 1"
    ):
        yield f"the turn {row.turn} changed more than one weight"
    for user in workload.MODELS:
        yield from _check_tool_effects(
            state, user, [attempt for attempt in state.attempts if attempt.user == user]
        )


def _check_tool_effects(state, user, attempts):
    attempted = Counter(attempt.action for attempt in attempts)
    completed = Counter(attempt.action for attempt in attempts if attempt.reply)
    query = "SELECT day FROM measurements WHERE user_id = %s AND value IS NOT NULL"
    days = [row.day for row in state.fetch_rows(query, user)]
    deleted = state.initial_weights - sum(day > workload.LAST_RECORDED_DAY for day in days)
    # Two deletions at the same moment may both mean the same weight.
    if not min(completed["delete"], 1) <= deleted <= attempted["delete"]:
        yield f"{user} asked for {attempted['delete']} deletions, and lost {deleted} weights"
    weighings = [attempt for attempt in attempts if attempt.action == "weigh" and attempt.reply]
    # A fault in the tool's verification call fails the write, and the reply then says so.
    confirmed = [each for each in weighings if not each.reply.startswith("Nothing was recorded.")]
    if len(weighings) > 1 and not confirmed:
        yield f"all {len(weighings)} weights of {user} were refused"
    for attempt in confirmed:
        if not any(str(day) in attempt.message for day in days):
            yield f"the weight of {attempt.token} is missing"
    facts = [
        r.fact_id
        for r in state.fetch_rows("SELECT fact_id FROM statements WHERE user_id = %s", user)
    ]
    if (
        not min(completed["remember"], 1) <= len(set(facts)) <= 1
        or len(facts) > attempted["remember"]
    ):
        yield f"{user} gave one fact {attempted['remember']} times, and has the statements {facts}"


def check_conversation_integrity(state):
    last = [attempt for attempt in state.attempts if attempt.action == "last"]
    yield from (
        f"{attempt.token} failed after the faults: {attempt.error}"
        for attempt in last
        if not attempt.reply
    )
    for c in state.conversations:
        key = c.user_id, c.session_id
        messages = state.transcripts[key]
        ids = [None, *(message.id for message in messages)]
        chain = [
            (n + 1, ("user", "assistant")[n % 2], ids[n]) for n in range(c.length) if n < len(ids)
        ]
        if chain != [(m.position, m.role, m.parent) for m in messages] or c.head != ids[-1]:
            yield f"{key} is not one chain of whole turns up to its head"
        if key not in {(attempt.user, attempt.session) for attempt in last}:
            yield f"{key} had no turn after the faults"


def check_approvals(state):
    stored = {message for _, _, message, _ in state.stored_turns}
    for attempt in state.attempts:
        if attempt.has_paused and attempt.message not in stored:
            yield f"{attempt.token} waited for approval, but is not stored"
        if attempt.action == "refund" and attempt.tool_runs and not attempt.has_paused:
            yield f"the refund of {attempt.token} ran without an approval"


def check_handoffs(state):
    for key, messages in state.transcripts.items():
        agent = "front"
        for request, reply in zip(messages[::2], messages[1::2], strict=False):
            transfer = re.match(r"Transfer me to (\w+)", request.content)
            if reply.details["agent"] != (transfer[1] if transfer else agent):
                yield f"in {key}, {reply.details['agent']} follows {agent} at {reply.position}"
            agent = reply.details["agent"]


def check_purge(state):
    yield from (f"{path} holds erased text" for path in state.unpurged_files)


def check_upkeep_completion(state):
    for c in state.conversations:
        key = c.user_id, c.session_id
        if c.due_since or c.upkeep_error or c.watermark != c.length:
            yield f"{key} is consolidated to {c.watermark} of {c.length}: {c.upkeep_error}"
        elif workload.SUMMARY_COUNT.findall(c.summary) != [str(c.length // 2)]:
            yield f"{key} has {c.length // 2} turns, and the summary {c.summary!r}"
    for row in state.fetch_rows(
        """SELECT id FROM messages m WHERE live AND NOT EXISTS (
               SELECT FROM passages WHERE message_id = m.id AND vector IS NOT NULL)"""
    ):
        yield f"message {row.id} has no vector"


def check_user_isolation(state):
    for prompt in state.prompts:
        if len(owners := set(workload.OWNER.findall(str(prompt["messages"])))) > 1:
            yield f"one prompt holds words of {sorted(owners)}"
    for table, user, text in _dump_user_rows(state):
        if others := set(workload.OWNER.findall(text)) - {user}:
            yield f"{user}'s {table} hold words of {sorted(others)}"
    for row in state.fetch_rows("SELECT DISTINCT user_id, value FROM measurements"):
        if row.value not in (None, workload.get_weight(row.user_id)):
            yield f"{row.user_id} has the weight {row.value}"


def _dump_user_rows(state):
    """Yield the table, owner and text of every row that belongs to a user or a thread."""
    for table, column in state.fetch_rows(
        """SELECT table_name, column_name FROM information_schema.columns
           WHERE table_schema = 'memorist' AND column_name IN ('user_id', 'thread_id')"""
    ):
        query = f"SELECT user_id, t::text FROM {table} t"
        if column == "thread_id":
            query = f"""SELECT c.user_id, t::text FROM {table} t
                        JOIN conversations c ON c.id::text = thread_id::text"""
        with state.conn.transaction():
            state.conn.execute("SET LOCAL bytea_output = 'escape'")
            yield from ((table, *row) for row in state.conn.execute(query).fetchall())


CHECKS = [
    check_acknowledged_turns,
    check_failed_turns,
    check_tool_idempotence,
    check_conversation_integrity,
    check_approvals,
    check_handoffs,
    check_purge,
    check_upkeep_completion,
    check_user_isolation,
]


def collect_state(harness, conn):
    attempts = list(harness.journal.read_events().attempts.values())
    unpurged_files = harness.unpurged_files
    return FinalState(conn, attempts, harness.ollama.chats, harness.initial_weights, unpurged_files)
