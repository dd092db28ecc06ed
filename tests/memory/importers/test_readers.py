import copy
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.errors import InvalidInput
from memorist.core.text import sanitize_text
from memorist.memory.importers import chatgpt, claude, native
from memorist.memory.importers.entries import ParsedMessage, SkippedItem, prefix_errors
from memorist.memory.importers.message_tree import ATTACHMENTS, OTHER_BRANCHES
from tests.support import histories
from tests.support.histories import MAY_8, build_chatgpt_message, make_uuid

AT = datetime(2026, 5, 8, 13, 56, tzinfo=UTC)
LINE = {"conversation": "trip", "id": "1", "role": "user", "content": "Hi", "at": AT.isoformat()}


def parse_record(reader, record):
    entries, skipped = [], Counter()
    for item in reader.parse_record(record):
        if isinstance(item, SkippedItem):
            skipped[item.reason] += item.count
        else:
            entries.append(item)
    return entries, +skipped


@pytest.mark.parametrize(
    "change",
    [
        {"role": " Human"},
        {"id": 1},
        {"name": None},
        {"at": "2026-05-08 15:56+02:00"},
        {"at": "2026/05/08 13:56:00 UTC"},
        {"at": "2026-05-08t13:56:00.000z"},
        {"at": "8 May 2026, 1:56 pm UTC"},
        {"at": "Fri May 08 2026 15:56:00 GMT+0200"},
        {"at": MAY_8},
        {"at": f"{MAY_8}000"},
        {"at": MAY_8 * 1000},
        {"at": AT},
        {"content": [{"type": "text", "text": "Hi"}]},
    ],
)
def test_a_native_message_may_be_spelled_in_several_ways(change):
    assert native.parse_message(LINE | change) == ParsedMessage(
        "trip", "user", "Hi", AT, source_id="1"
    )


def test_field_names_may_have_any_case_and_unknown_ones_are_counted():
    line = {name.title(): value for name, value in LINE.items()} | {"timestamp": 5}
    entries, skipped = parse_record(native, line)
    assert entries == [native.parse_message(LINE)]
    assert skipped == {"values of the unknown field 'timestamp'": 1}


@pytest.mark.parametrize(
    ("change", "expected_error"),
    [
        ({"at": "05/08/2026"}, "year first"),
        ({"at": "0001-01-01T00:00:00+14:00"}, "year first"),
        ({"at": "May 2026"}, "year first"),
        ({"at": "8 May 2026 13:56 IST"}, "year first"),
        ({"at": 20260508}, "year first"),
        ({"role": "Ana"}, "'Ana' is unknown"),
        ({"conversation": None}, "conversation must be"),
        ({"content": {"a": 1}}, "must be a string"),
        ({"content": "x" * 1_000_001}, "the limit is"),
        ({"Role": "assistant"}, "twice"),
    ],
)
def test_an_invalid_or_ambiguous_native_message_is_rejected(change, expected_error):
    with pytest.raises(InvalidInput, match=expected_error):
        native.parse_message(LINE | change)


@given(
    st.datetimes(), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%b %d %Y"])
)
def test_a_date_is_parsed_correctly_or_rejected(at, date_format):
    at = at.replace(year=2024, microsecond=0)
    line = LINE | {"at": at.strftime(date_format + " %H:%M:%S")}
    if date_format[1] in "dm" and at.month != at.day <= 12:
        with pytest.raises(InvalidInput, match="two ways"):
            native.parse_message(line)
    else:
        assert native.parse_message(line).at == at


def build_chatgpt_record():
    conversation = histories.build_chatgpt_conversation(
        7,
        build_chatgpt_message("system", ""),
        build_chatgpt_message(
            "user", "About me", metadata={"is_visually_hidden_from_conversation": True}
        ),
        build_chatgpt_message(
            "user", {"asset_pointer": "file-1"}, "Where is this?", kind="multimodal_text"
        ),
        build_chatgpt_message("assistant", "Hmm", kind="thoughts"),
        build_chatgpt_message("assistant", "Thought for 2s", kind="reasoning_recap"),
        build_chatgpt_message("assistant", "search('tram')", recipient="web"),
        build_chatgpt_message("tool", "results"),
        build_chatgpt_message(
            "assistant",
            'In \ue200entity\ue202["city","Lisbon",0]\ue201.\ue200cite\ue202turn0search1\ue201',
            at=MAY_8 + 60.5,
        ),
        build_chatgpt_message(
            "user", {"content_type": "audio_transcription", "text": "Thanks \ud83d\x00"}
        ),
    )
    conversation["mapping"]["retry"] = {
        "parent": make_uuid(3),
        "message": build_chatgpt_message("assistant", "Porto"),
    }
    return conversation


def test_chatgpt_yields_the_visible_messages_of_the_current_branch():
    entries, skipped = parse_record(chatgpt, build_chatgpt_record())
    assert [(e.role, e.content, e.at.timestamp(), e.source_id) for e in entries] == [
        ("user", "Where is this?", MAY_8, make_uuid(3)),
        ("assistant", "In Lisbon.", MAY_8 + 60.5, make_uuid(8)),
        ("user", "Thanks \ufffd\ufffd", MAY_8 + 60.5, make_uuid(9)),
    ]
    assert {entry.conversation for entry in entries} == {f"chatgpt-2026-05-08-{make_uuid(7)}"}
    assert skipped == {
        "hidden messages and reasoning": 3,
        "system or tool messages": 3,
        OTHER_BRANCHES: 1,
        ATTACHMENTS: 1,
    }


def test_chatgpt_without_a_current_node_gives_the_newest_branch():
    conversation = histories.build_chatgpt_conversation(
        1,
        build_chatgpt_message("user", "Hi"),
        build_chatgpt_message("assistant", "New", at=MAY_8 + 9),
    )
    conversation["mapping"]["x"] = {
        "parent": make_uuid(1),
        "message": build_chatgpt_message("assistant", "Old", at=MAY_8),
    }
    entries, _ = parse_record(chatgpt, conversation | {"current_node": None})
    assert [entry.content for entry in entries] == ["Hi", "New"]


def test_a_message_that_is_its_own_ancestor_is_refused():
    conversation = histories.build_chatgpt_conversation(1, build_chatgpt_message("user", "Hi"))
    conversation["mapping"][make_uuid(0)]["parent"] = make_uuid(1)
    with pytest.raises(InvalidInput, match="own ancestor"):
        parse_record(chatgpt, conversation)


def build_claude_record():
    blocks = [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Take the 28."}]
    return histories.build_claude_conversation(
        7,
        ("human", "Which tram?", {"parent_message_uuid": make_uuid(99), "attachments": [{}]}),
        ("assistant", "The 12.", {"parent_message_uuid": make_uuid(1)}),
        ("assistant", "", {"parent_message_uuid": make_uuid(1), "content": blocks}),
        ("human", "", {"parent_message_uuid": make_uuid(3)}),
    )


def test_claude_gives_the_last_retry_and_reads_content_blocks():
    entries, skipped = parse_record(claude, build_claude_record())
    assert [(e.role, e.content, e.at.minute) for e in entries] == [
        ("user", "Which tram?", 1),
        ("assistant", "Take the 28.", 3),
    ]
    assert skipped == {OTHER_BRANCHES: 1, ATTACHMENTS: 1, "messages without text": 1}


def test_claude_without_parents_is_read_in_order():
    entries, _ = parse_record(
        claude, histories.build_claude_conversation(1, ("human", "A"), ("assistant", "B"))
    )
    assert [entry.content for entry in entries] == ["A", "B"]


def iter_slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_slots(value[key])


@pytest.mark.parametrize(
    ("reader", "valid_record"),
    [(native, LINE), (chatgpt, build_chatgpt_record()), (claude, build_claude_record())],
)
@given(data=st.data())
def test_a_damaged_record_gives_storable_entries_or_a_clear_error(reader, valid_record, data):
    record = copy.deepcopy(valid_record)
    invalid_values = st.sampled_from(
        [None, "", "\x00\ud83d", 0, -1e300, 10**30, True, [], [[]], {}, make_uuid(1)]
    )
    for container, key in data.draw(
        st.lists(st.sampled_from(list(iter_slots(record))), max_size=3)
    ):
        container[key] = data.draw(invalid_values)
    with suppress(InvalidInput):
        with prefix_errors("here"):
            entries, _ = parse_record(reader, record)
        for entry in entries:
            texts = entry.conversation + entry.content + (entry.source_id or "")
            assert entry.content.strip()
            assert sanitize_text(texts) == texts
