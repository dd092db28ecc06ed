"""Builds the plan for a forget target from a snapshot, without a model or any I/O."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from uuid import UUID

from memorist.core.errors import NotFound
from memorist.core.facts import Fact
from memorist.core.types import Message
from memorist.memory.forgetting.matches import (
    Matches,
    create_item,
    create_message_item,
    get_full_text,
)
from memorist.memory.forgetting.phrase import MIN_SEPARABLE_CHARS, Phrase, TextMatch
from memorist.memory.forgetting.plan import ForgetItem, ForgetPlan, ForgetTarget, Reason, Selection
from memorist.memory.forgetting.repetitions import (
    add_repetitions,
    extract_key_terms,
    extract_signature,
)
from memorist.memory.forgetting.snapshot import Snapshot
from memorist.memory.forgetting.values import (
    Value,
    is_date_or_quantity,
    iter_codes,
    iter_stated_values,
    iter_values,
    parse_value,
)
from memorist.memory.words import SENTENCE_END, get_sentence, normalize_digits
from memorist.store.forgetting import ConversationTexts

_MAX_ANSWER_CHARS = 200
_MAX_CERTAIN_ANSWER_WORDS = 4
_MAX_MATCHES_PER_MESSAGE = 20
_MAX_VALUES = 100
_MAX_SHORT_VALUE_REPETITIONS = 10
"""A short value that occurs in more messages than this is a common number."""
_GENERATED_NAME = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-|-[0-9a-f]{32}")


def build_plan(snapshot: Snapshot, target: ForgetTarget, selection: Selection) -> ForgetPlan:
    """Return the data that matches or repeats `target`. It is CPU-bound: call it in a thread."""
    planner = _Planner(snapshot, target)
    planner.match_facts()
    planner.match_messages()
    planner.match_values()
    planner.include_items(selection.include)
    planner.match_dependents()
    planner.include_items(selection.include)
    return planner.to_plan(selection.keep)


class _Planner:
    def __init__(self, snapshot: Snapshot, target: ForgetTarget) -> None:
        self._snapshot, self._target = snapshot, target
        self._phrase = Phrase(target.text) if target.text else None
        # A phrase or fact is deleted wherever it occurs; a message or conversation is not.
        self._is_global = target.message is None and target.conversation is None
        self._conversation_id = _resolve_conversation_id(snapshot, target)
        self._messages = {message.id: message for message in snapshot.messages}
        self._matches = Matches()
        self._values: dict[str, Value] = {}
        self._terms: set[str] = set()
        self._key_terms: set[str] = set()

    def match_facts(self) -> None:
        """Add the facts that are named or contain the phrase, and take their values."""
        for fact in self._snapshot.facts:
            if fact.id == self._target.fact:
                self._matches.add_item(_create_fact_item(fact, Reason.NAMED))
        if self._target.fact is not None and not self._matches.certain:
            raise NotFound(
                f"There is no fact {self._target.fact}. `memorist facts --history` lists them."
            )
        for statement in self._snapshot.statements:
            text = f"{statement.text} ({statement.topic}: {statement.value})"
            if self._phrase and (match := self._phrase.find_match(text)):
                shown = statement.text if match.end <= len(statement.text) else text
                reason = Reason.PHRASE if match.is_certain else Reason.SIMILAR
                item = create_item(f"fact:{statement.fact_id}", "fact", shown, reason, match)
                self._matches.add_item(item, is_certain=match.is_certain)
        for statement in self._snapshot.statements:
            if not self._matches.has_fact(statement.fact_id):
                continue
            if self._phrase is None:
                self._add_values(iter_stated_values(statement.text))
            elif match := self._phrase.find_match(statement.text):
                self._add_values(iter_values(statement.text, match))
            if not (self._phrase and self._phrase.is_in(statement.value)):
                self._add_values(parse_value(statement.value, statement.text))

    def match_messages(self) -> None:
        """Add the messages that are named, contain the phrase, or answer a question about it."""
        named = self._messages.get(self._target.message or 0)
        if self._target.message is not None and named is None:
            raise NotFound(
                f"There is no message {self._target.message}. `memorist search` shows the ids."
            )
        question_ids: set[int | None] = set()
        for message in self._snapshot.messages:
            if message.conversation_id == self._conversation_id or _is_copy(message, named):
                self._matches.add_item(create_message_item(message, Reason.NAMED))
                if message.role == "user" or (named and message.role == "assistant"):
                    self._terms |= extract_signature(message.content)
                    self._key_terms |= extract_key_terms(message.content)
                    self._add_values(iter_stated_values(message.content) if named else [])
            elif self._phrase:
                self._match_phrase(self._phrase, message)
                if message.role == "user" and message.parent in question_ids:
                    self._add_answer(message, self._messages[message.parent or 0])
                if self._matches.has_message(message.id) and _asks_about(self._phrase, message):
                    question_ids.add(message.id)

    def match_values(self) -> None:
        """Add the messages and facts that repeat one of the target's values."""
        values = sorted(self._values.values(), key=lambda value: not value.is_stated)
        first_id = min(filter(self._matches.has_message, self._messages), default=0)
        texts = [
            (message, normalize_digits(get_full_text(message)))
            for message in self._snapshot.messages
            if values and not self._matches.has_message(message.id)
            if self._is_global or (message.role == "assistant" and message.id > first_id)
        ]
        for value in values[:_MAX_VALUES]:
            found = [(m, match) for m, text in texts if (match := value.find_match(text))]
            items = [create_message_item(message, Reason.VALUE, match) for message, match in found]
            items += [
                _create_fact_item(fact, Reason.VALUE, match)
                for fact in self._snapshot.facts
                if self._is_global and not self._matches.has_fact(fact.id)
                if (match := value.find_match(fact.text))
            ]
            is_common = len(value.text) < MIN_SEPARABLE_CHARS and (
                len(found) > _MAX_SHORT_VALUE_REPETITIONS
            )
            is_certain = bool(items) and not is_common and value.is_certain
            for item in items:
                reason = Reason.VALUE if is_certain else Reason.POSSIBLE_VALUE
                item = replace(item, reason=reason, context=value.context)
                self._matches.add_item(item, is_certain=is_certain)

    def include_items(self, keys: frozenset[str]) -> None:
        """Make the items in `keys` certain. One that no rule has matched is a match by meaning."""
        for key in keys & self._matches.doubtful.keys():
            self._matches.add_item(self._matches.doubtful[key])
        for message in self._snapshot.messages if keys else []:
            if f"message:{message.id}" in keys:
                self._matches.add_item(create_message_item(message, Reason.MEANING))
        for fact in self._snapshot.facts:
            if f"fact:{fact.id}" in keys:
                self._matches.add_item(_create_fact_item(fact, Reason.MEANING))

    def match_dependents(self) -> None:
        """Add the sources of removed facts, the rest of removed turns, and later repetitions."""
        matches, snapshot = self._matches, self._snapshot
        for statement in snapshot.statements:
            source = self._messages.get(statement.message_id or 0)
            if source and matches.has_fact(statement.fact_id):
                matches.add_item(create_message_item(source, Reason.SOURCE))
        for message in snapshot.messages:
            parent = self._messages.get(message.parent or 0)
            if parent and message.role == "attachment" and matches.has_message(message.id):
                matches.add_item(create_message_item(parent, Reason.SAME_TURN))
            # A resent attachment has no row of its own, but its message stores the name.
            if self._phrase and any(map(self._phrase.is_in, message.attachments)):
                matches.add_item(create_message_item(message, Reason.SAME_TURN))
        for message in snapshot.messages:
            parent = self._messages.get(message.parent or 0)
            if parent and parent.role == "user" != message.role and matches.has_message(parent.id):
                matches.add_item(create_message_item(message, Reason.SAME_TURN))
        if self._terms:
            terms = self._terms - extract_signature(self._target.text or "")
            add_repetitions(matches, snapshot.messages, snapshot.statements, terms, self._key_terms)
        for fact in snapshot.facts:
            if fact.message_id and all(map(matches.has_message, fact.message_ids)):
                matches.add_item(_create_fact_item(fact, Reason.DERIVED))
        for conversation in snapshot.conversations:
            self._match_name(conversation)

    def to_plan(self, keep: frozenset[str]) -> ForgetPlan:
        snapshot, matches = self._snapshot, self._matches
        turns = {
            m.turn for m in snapshot.messages if m.role == "user" and matches.has_message(m.id)
        }
        measurements = {
            f"measurement:{m.tracker}:{m.day}": m for m in snapshot.measurements if m.turn in turns
        }
        for key, measurement in measurements.items():
            label = f"{measurement.tracker} on {measurement.day}"
            matches.add_item(
                ForgetItem(key, label, snapshot.format_measurement(measurement), Reason.DERIVED)
            )
        for key in keep:
            matches.certain.pop(key, None)
        messages = [message for message in snapshot.messages if matches.has_message(message.id)]
        first_positions: dict[UUID, int] = {}
        for message in sorted(messages, key=lambda message: message.position):
            first_positions.setdefault(message.conversation_id, message.position)
        return ForgetPlan(
            messages=list(messages),
            facts=[fact for fact in snapshot.facts if matches.has_fact(fact.id)],
            measurements=[m for key, m in measurements.items() if key in matches.certain],
            summaries=[
                c.id
                for c in snapshot.conversations
                if c.summary
                if first_positions.get(c.id, c.watermark + 1) <= c.watermark
                or self._find_target(c.summary)
            ],
            names=[c.id for c in snapshot.conversations if f"name:{c.id}" in matches.certain],
            items=sorted(matches.certain.values(), key=_get_sort_key),
            doubtful=sorted(matches.doubtful.values(), key=_get_sort_key),
        )

    def _match_phrase(self, phrase: Phrase, message: Message) -> None:
        text = get_full_text(message)
        if (match := phrase.find_match(text)) is None:
            return
        reason = Reason.PHRASE if match.is_certain else Reason.SIMILAR
        item = create_message_item(message, reason, match)
        self._matches.add_item(item, is_certain=match.is_certain)
        if match.is_certain and message.role != "assistant":
            certain_matches = (m for m in phrase.iter_matches(message.content) if m.is_certain)
            for match in islice(certain_matches, _MAX_MATCHES_PER_MESSAGE):
                self._add_values(iter_values(message.content, match))
                sentence = get_sentence(message.content, match.start, match.end)
                self._terms |= extract_signature(sentence)

    def _add_answer(self, answer: Message, question: Message) -> None:
        if len(answer.content) > _MAX_ANSWER_CHARS:
            return
        context = f"{question.content[-_MAX_ANSWER_CHARS:]} {answer.content}"
        values = [*iter_stated_values(answer.content), *parse_value(answer.content, context)]
        is_certain = len(answer.content.split()) <= _MAX_CERTAIN_ANSWER_WORDS or any(
            value.is_certain for value in values
        )
        reason = Reason.ANSWER if is_certain else Reason.POSSIBLE_ANSWER
        self._matches.add_item(create_message_item(answer, reason), is_certain=is_certain)
        if is_certain:
            self._add_values([*values, *iter_codes(answer.content)])

    def _add_values(self, values: Iterable[Value]) -> None:
        for value in values:
            known = self._values.get(value.text.casefold())
            if known is None or value.is_stated > known.is_stated:
                self._values[value.text.casefold()] = value
            if value.is_stated:
                self._terms |= extract_signature(value.text)
                if not is_date_or_quantity(value.text) and " " not in value.text:
                    self._key_terms |= extract_signature(value.text)

    def _match_name(self, conversation: ConversationTexts) -> None:
        """Add the conversation's name if it is the target or contains it."""
        text = " ".join(get_chosen_names(conversation))
        match = self._find_target(text) if text else None
        if text and (match or conversation.id == self._conversation_id):
            reason = Reason.PHRASE if match else Reason.NAMED
            key = f"name:{conversation.id}"
            self._matches.add_item(create_item(key, "conversation name", text, reason, match))

    def _find_target(self, text: str) -> TextMatch | None:
        """Return a certain match of the phrase, or of a certain value, in `text`."""
        if self._phrase and (match := self._phrase.find_match(text)) and match.is_certain:
            return match
        for value in islice(self._values.values(), _MAX_VALUES):
            if (match := value.find_match(normalize_digits(text))) and value.is_certain:
                return match
        return None


def has_generated_name(conversation: ConversationTexts) -> bool:
    return bool(_GENERATED_NAME.search(conversation.session_id))


def get_chosen_names(conversation: ConversationTexts) -> list[str]:
    """Return the title, and the `session_id` unless it is a random one."""
    names = [
        conversation.title,
        "" if has_generated_name(conversation) else conversation.session_id,
    ]
    return list(filter(None, names))


def _resolve_conversation_id(snapshot: Snapshot, target: ForgetTarget) -> UUID | None:
    ids = (c.id for c in snapshot.conversations if c.session_id == target.conversation)
    if (conversation_id := next(ids, None)) is None and target.conversation is not None:
        raise NotFound(
            f"There is no conversation {target.conversation}. `memorist conversations` lists them."
        )
    return conversation_id


def _create_fact_item(fact: Fact, reason: Reason, match: TextMatch | None = None) -> ForgetItem:
    return create_item(f"fact:{fact.id}", "fact", fact.text, reason, match)


def _is_copy(message: Message, original: Message | None) -> bool:
    """Return whether `message` is `original`, or its copy in a client's cloned chat."""
    if original is None or message.conversation_id == original.conversation_id:
        return message is original
    return (message.at, message.content) == (original.at, original.content)


def _asks_about(phrase: Phrase, message: Message) -> bool:
    question = message.content.rstrip()[-2 * _MAX_ANSWER_CHARS :]
    return question.endswith(("?", "？", "؟")) and phrase.is_in(
        SENTENCE_END.split(question[:-1])[-1]
    )


def _get_sort_key(item: ForgetItem) -> tuple[str, int, str]:
    """Order by kind, then by id."""
    return item.key.partition(":")[0], len(item.key), item.key
