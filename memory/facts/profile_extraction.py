"""Asks the model which field of a custom profile schema, or which dynamic trait, a fact fills."""

import json
from dataclasses import replace
from typing import Any

from memorist.core.facts import SECRET, Statement
from memorist.core.options import Options
from memorist.core.schemas import build_object_schema
from memorist.core.text import sanitize_json
from memorist.core.tokens import truncate_to_tokens
from memorist.memory.account import Account
from memorist.memory.facts import prompts
from memorist.memory.facts.candidates import normalize_text
from memorist.memory.facts.judge import FactJudge
from memorist.memory.facts.profile_schema import Schema, coerce_to_schema, simplify_schema
from memorist.memory.facts.profiles import MAX_TRAITS, get_trait_names
from memorist.memory.recall.tokenizer import extract_terms, split_words
from memorist.store import facts

MAX_TRAIT_NAME_CHARS = 40


async def add_profile_fields(
    account: Account, judge: FactJudge, options: Options, statements: list[Statement]
) -> list[Statement]:
    """Return `statements` with their `traits` or `fields`, unless the profile is built in."""
    if statements and options.dynamic_user_profile:
        async with account.db.connection() as conn:
            stored = await facts.fetch_profile_statements(
                conn, account.user_id, account.now().date()
            )
        known_names = get_trait_names(stored)
        active_names = [] if options.user_memory_mode == "replace" else list(known_names)
        return [
            await _add_trait(judge, s, known_names, active_names) if _needs_field(s) else s
            for s in statements
        ]
    if options.user_profile_schema:
        schema = simplify_schema(options.user_profile_schema)
        return [await _add_fields(judge, s, schema) if _needs_field(s) else s for s in statements]
    return statements


def _needs_field(statement: Statement) -> bool:
    is_assigned = bool(statement.fields or statement.traits)
    is_shown = statement.review == "verified" and statement.topic != SECRET
    return is_shown and not statement.denied and not is_assigned


async def _add_fields(judge: FactJudge, statement: Statement, schema: Schema) -> Statement:
    """Keep only the fields whose values occur in the fact, or are booleans or enum members."""
    description = json.dumps(schema.get("properties", {}), ensure_ascii=False)
    description = truncate_to_tokens(description, judge.model.context_tokens // 6)
    proposed: Any = await judge.request_json(
        prompts.format_field_question(description, statement.text), schema
    )
    evidence = normalize_text(f"{statement.text} {statement.value}")
    fields = coerce_to_schema(
        sanitize_json(proposed), schema, lambda text: normalize_text(text) in evidence
    )
    return replace(statement, fields=fields or {})


async def _add_trait(
    judge: FactJudge, statement: Statement, known_names: list[str], active_names: list[str]
) -> Statement:
    """Name the statement's trait. A new name joins `active_names` while there is capacity."""
    names = list(dict.fromkeys([*known_names, *active_names]))
    proposed = await judge.request_json(
        prompts.format_trait_question(names, statement.text),
        build_object_schema(trait={"type": "string", "maxLength": MAX_TRAIT_NAME_CHARS}),
    )
    words = split_words(str(proposed.get("trait") or statement.topic))
    terms = set(extract_terms(words))
    name = next(
        (old for old in names if set(extract_terms(old.split("_"))) == terms),
        "_".join(words)[:MAX_TRAIT_NAME_CHARS],
    )
    if name and name not in active_names and len(active_names) < MAX_TRAITS:
        active_names.append(name)
    return replace(statement, traits={name: statement.value} if name in active_names else {})
