"""Derives the user's profile from the current facts on each read. It is never stored."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from memorist.core.facts import MULTIPLE_VALUE_TOPICS, OTHER, SINGLE_VALUE_TOPICS, TOPICS
from memorist.core.options import Options
from memorist.core.text import to_single_line
from memorist.core.tokens import count_tokens
from memorist.memory.account import Account
from memorist.memory.facts.profile_schema import (
    Schema,
    coerce_to_schema,
    merge_values,
    simplify_schema,
)
from memorist.store import conversations, facts
from memorist.store.facts import ProfileStatement

MAX_TRAITS = 5
HEADING = "What you know about the user:"

Profile = dict[str, Any]

_FAVORITE_PREFIX = "favorite "
"""Begins the free-form topics of release 0.1.0 that have a profile field."""
_SCHEMA_FIELD_NAMES = {
    "name": ("first_name", "full_name", "user_name"),
    "birthday": ("date_of_birth", "birthdate"),
    "location": ("city", "home", "residence"),
    "employer": ("company", "workplace"),
    "occupation": ("job", "job_title", "profession", "role"),
    "likes": ("interests",),
}
"""The schema fields that a topic fills if the model assigned the fact to none."""


async def get_profile(account: Account, options: Options | None = None) -> Profile:
    """Return the profile under `options`, which default to those of the user's latest chat."""
    return _merge_parts(await _load_profile_parts(account, options))


async def get_profile_sources(
    account: Account, options: Options | None = None
) -> dict[str, list[int]]:
    """Return the ids of the facts that support each field of the profile."""
    sources: dict[str, dict[int, None]] = {}
    for statement, part in await _load_profile_parts(account, options):
        for name in part:
            sources.setdefault(name, {})[statement.fact_id] = None
    return {name: list(ids) for name, ids in sources.items()}


async def render_profile(account: Account, options: Options, max_tokens: int) -> str:
    """Return the profile for the system message within `max_tokens`, or "" if it is empty."""
    if not options.user_analysis_memory:
        return ""
    parts = await _load_profile_parts(account, options)
    fields = list(flatten_profile(_merge_parts([p for p in parts if not _may_be_secret(p[0])])))
    remaining_tokens = max_tokens - count_tokens(HEADING)
    selected: dict[str, list[str]] = {name: [] for name, _ in fields}
    # Every field gets its newest value before any gets a second, so no long list crowds one out.
    ranked = [
        (age, name, value) for name, values in fields for age, value in enumerate(values[::-1])
    ]
    for _, name, value in sorted(ranked, key=lambda entry: entry[0]):
        cost = count_tokens(f"; {value}" if selected[name] else f"\n- {name}: {value}")
        if cost > remaining_tokens and selected[name]:
            break
        if cost <= remaining_tokens:
            remaining_tokens -= cost
            selected[name].insert(0, value)
    lines = [f"- {name}: {'; '.join(values)}" for name, values in selected.items() if values]
    return "\n".join([HEADING, *lines]) if lines else ""


def get_trait_names(statements: Sequence[ProfileStatement]) -> list[str]:
    """Return the first `MAX_TRAITS` dynamic trait names that a current statement supports."""
    names = (name for s in statements if s.is_current for name in s.traits or ())
    return list(dict.fromkeys(names))[:MAX_TRAITS]


async def _load_profile_parts(
    account: Account, options: Options | None
) -> list[tuple[ProfileStatement, Profile]]:
    async with account.db.connection() as conn:
        options = options or Options.from_arguments(
            **await conversations.fetch_latest_options(conn, account.user_id)
        )
        statements = await facts.fetch_profile_statements(
            conn, account.user_id, account.now().date()
        )
    start = max((index for index, s in enumerate(statements) if s.restarts_profile), default=0)
    current = [s for s in statements[start:] if s.is_current]
    if options.dynamic_user_profile:
        names = get_trait_names(current)
        return [(s, {k: v for k, v in (s.traits or {}).items() if k in names}) for s in current]
    if options.user_profile_schema:
        schema = simplify_schema(options.user_profile_schema)
        return [(s, _build_schema_part(schema, s)) for s in current]
    return _build_default_parts(current)


def _merge_parts(parts: Sequence[tuple[ProfileStatement, Profile]]) -> Profile:
    profile: Profile = merge_values([{}, *(part for _, part in parts)])
    return profile


def _may_be_secret(statement: ProfileStatement) -> bool:
    """Return whether no model has yet ruled out that the statement holds a secret."""
    is_unclassified = statement.topic == OTHER or statement.topic not in TOPICS
    is_favorite = statement.topic.startswith(_FAVORITE_PREFIX)
    return statement.review != "verified" and is_unclassified and not is_favorite


def _build_default_parts(
    statements: Sequence[ProfileStatement],
) -> list[tuple[ProfileStatement, Profile]]:
    """Return one part per fact. Simultaneous values of a single-value topic are joined."""
    parts = [(s, _build_default_part(s)) for s in {s.fact_id: s for s in statements}.values()]
    for topic in SINGLE_VALUE_TOPICS:
        topic_parts = [part for _, part in parts if topic in part]
        joined = "; ".join(dict.fromkeys(part[topic] for part in topic_parts))
        for part in topic_parts:
            part[topic] = joined
    return parts


def _build_default_part(statement: ProfileStatement) -> Profile:
    topic, value = statement.topic, statement.value
    if statement.denied:
        return {OTHER: [statement.text]} if statement.review == "verified" else {}
    if topic.startswith(_FAVORITE_PREFIX):
        return {"favorites": {topic.removeprefix(_FAVORITE_PREFIX): value}}
    if topic in SINGLE_VALUE_TOPICS:
        return {topic: value}
    if topic in MULTIPLE_VALUE_TOPICS:
        return {topic: [value]}
    return {topic if topic in TOPICS else OTHER: [statement.text]}


def _build_schema_part(schema: Schema, statement: ProfileStatement) -> Profile:
    """Return the statement's extracted `schema` fields, or else the field named for its topic."""
    part: Profile | None = coerce_to_schema(statement.fields, schema)
    if part or statement.denied:
        return part or {}
    topic, fields = statement.topic, schema.get("properties", {})
    names = [topic.replace(" ", "_"), *_SCHEMA_FIELD_NAMES.get(topic, ())]
    name = next((key for key in names if key in fields), None)
    if name and fields[name].get("type") != "object":
        return coerce_to_schema({name: statement.value}, schema) or {}
    if topic in ("likes", "dislikes", "preferences") or topic.startswith(_FAVORITE_PREFIX):
        return coerce_to_schema({"preferences": _build_default_part(statement)}, schema) or {}
    return {}


def flatten_profile(values: Profile, prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """Yield each leaf of `values` as a dotted name and its formatted values."""
    for key, value in values.items():
        name = to_single_line(f"{prefix}{key}")
        if isinstance(value, dict):
            yield from flatten_profile(value, f"{name}.")
        else:
            items = value if isinstance(value, list) else [value]
            yield name, [_format_value(item) for item in items]


def _format_value(value: Any) -> str:
    return to_single_line(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
