"""Classifies text that the user entered, or asked to have remembered, and loses none of it."""

from dataclasses import replace

from memorist.core.facts import OTHER, Statement
from memorist.core.options import Options
from memorist.memory.account import Account
from memorist.memory.consolidation.completion import UnusableAnswer
from memorist.memory.facts import prompts
from memorist.memory.facts.candidates import Candidate, build_statement, normalize_text
from memorist.memory.facts.judge import FactJudge
from memorist.memory.facts.profile_extraction import add_profile_fields
from memorist.memory.facts.profile_schema import replace_single_value
from memorist.memory.facts.quotes import get_terms
from memorist.memory.facts.statements import add_terms, insert_statements
from memorist.store import facts, users


async def classify_statement(
    account: Account, judge: FactJudge, options: Options, pending: Statement
) -> list[int]:
    """Replace `pending` with one statement per fact, and return their ids. The first has its id."""
    async with account.db.connection() as conn:
        corrected = await facts.fetch_statements_by(
            conn, account.user_id, "id", [pending.replaces or 0]
        )
    context = f"corrects the note: {corrected[0].text}" if corrected else ""
    candidates = await _split_text(judge, prompts.format_message(pending.text, context), pending)
    statements = [_build_entry(account, candidate, pending) for candidate in candidates]
    statements[1:] = [replace(s, replaces=None, fields={}, traits={}) for s in statements[1:]]
    statements = await add_profile_fields(account, judge, options, statements)
    async with account.db.transaction() as conn:
        await users.lock_user(conn, account.user_id)
        await facts.lock_facts(conn, account.user_id)
        stored = await facts.fetch_statements_by(conn, account.user_id, "id", [pending.id])
        if not stored or stored[0].review != "pending":
            return []
        first, *others = [_keep_links(statement, stored[0]) for statement in statements]
        await facts.update_statements(conn, account.user_id, [add_terms(first)])
        return [first.id, *await insert_statements(conn, account.user_id, others)]


async def _split_text(judge: FactJudge, message: str, pending: Statement) -> list[Candidate]:
    """Return the facts in the pending text, and the whole text too if they omit a part of it."""
    text = pending.text
    try:
        proposed = await judge.extract_candidates(message, text)
    except UnusableAnswer:
        proposed = []
    candidates = [c for c in proposed if c.is_anchored or await judge.verify_candidate(message, c)]
    if len(candidates) == 1 and pending.origin == "entered":
        is_bare_value = normalize_text(candidates[0].value) == normalize_text(text)
        candidates = [replace(candidates[0], text=candidates[0].text if is_bare_value else text)]
    elif not candidates:
        candidates = [Candidate(pending.topic, pending.value, text)]
    elif _has_uncovered_terms(text, candidates) and await judge.detect_omission(
        message, [candidate.text for candidate in candidates]
    ):
        candidates.append(Candidate(OTHER, text, text))
    return [await judge.mark_secret(message, candidate) for candidate in candidates]


def _has_uncovered_terms(text: str, candidates: list[Candidate]) -> bool:
    covered_text = " ".join(f"{candidate.text} {candidate.value}" for candidate in candidates)
    return not get_terms(text) <= get_terms(covered_text)


def _build_entry(account: Account, candidate: Candidate, pending: Statement) -> Statement:
    """Return the statement for `candidate`. An entered denial stays current, as it was typed."""
    day = pending.said_at.astimezone(account.zone).date()
    undated = replace(pending, text=candidate.text, topic=candidate.topic, value=candidate.value)
    dated = build_statement(candidate, pending, day) if candidate.date_terms else None
    statement = dated or undated
    expires = None if candidate.is_denial else statement.expires
    return replace(
        statement,
        review="verified",
        denied=candidate.is_denial,
        expires=expires,
        until=expires,
        fields={} if candidate.is_denial else replace_single_value(pending.fields, candidate.value),
        traits={} if candidate.is_denial else replace_single_value(pending.traits, candidate.value),
    )


def _keep_links(statement: Statement, stored: Statement) -> Statement:
    """Apply what changed during the model calls: the turn was stored, or the user corrected it."""
    return replace(
        statement,
        message_id=stored.message_id,
        turn=stored.turn,
        said_at=stored.said_at,
        replaces=statement.replaces and stored.replaces,
        ended_by=stored.ended_by,
        until=statement.until if stored.until == stored.expires else stored.until,
    )
