import subprocess
import sys
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.memory.dates.periods import find_periods
from memorist.memory.dates.vocabulary import ANCHORS, load_vocabularies

TODAY = date(2026, 3, 18)  # A Wednesday.


def format_periods(text, **options):
    return [
        str(p.first) if p.first == p.last else f"{p.first}..{p.last}"
        for p in find_periods(text, TODAY, **options)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("75.5kg today", "2026-03-18"),
        ("This morning", "2026-03-18"),
        ("last night", "2026-03-17"),
        ("the day before yesterday", "2026-03-16"),
        ("tomorrow", "2026-03-19"),
        ("on Monday", "2026-03-16"),
        ("last Wednesday", "2026-03-11"),
        ("next Friday", "2026-03-20"),
        ("last week", "2026-03-09..2026-03-15"),
        ("last weekend", "2026-03-14..2026-03-15"),
        ("this month", "2026-03-01..2026-03-31"),
        ("last year", "2025-01-01..2025-12-31"),
        ("the past 30 days", "2026-02-16..2026-03-18"),
        ("last two months", "2026-01-18..2026-03-18"),
        ("3 days ago", "2026-03-15"),
        ("two weeks ago", "2026-03-02..2026-03-08"),
        ("in May", "2025-05-01..2025-05-31"),
        ("in may 2023", "2023-05-01..2023-05-31"),
        ("the last week of August 2023", "2023-08-01..2023-08-31"),
        ("3 March", "2026-03-03"),
        ("on Friday the 3rd of May, 2024", "2024-05-03"),
        ("since Oct. 13, 2023", "2023-10-13"),
        ("on may 8", "2025-05-08"),
        ("29 February", "2024-02-29"),
        ("in 2022", "2022-01-01..2022-12-31"),
        ("2023-05-08T10:00", "2023-05-08"),
        ("13/04/2026", "2026-04-13"),
        ("4/13/26", "2026-04-13"),
        ("01.02.2026", "2026-02-01"),
        ("Que s'est-il passé le 3 mai ?", "2025-05-03"),
        ("il y a deux jours", "2026-03-16"),
        ("Was war am 3. März?", "2026-03-03"),
        ("¿Qué hice la semana pasada?", "2026-03-09..2026-03-15"),
        ("что было 3 мая", "2025-05-03"),
        ("昨日何をした", "2026-03-17"),
        ("2025年5月3日发生了什么", "2025-05-03"),
    ],
)
def test_parses_date_expressions(text, expected):
    assert format_periods(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "you may go, and this may help",
        "May I ask? All 3 may come",
        "we march on, we march 5 miles",
        "75.5 kg, 11 st 4 lb",
        "a bad fall, a spring in my step",
        "my last year of college, and the next day",
        "I lost 5 kg in 3 weeks",
        "on the 3rd floor",
        "version 1.2.3, on 1/2 of it",
        "2026-02-30",
        "a set of 3 out of 5, long ago",
    ],
)
def test_finds_no_date_in_ordinary_words(text):
    assert format_periods(text) == []


def test_returns_both_interpretations_of_an_ambiguous_date():
    assert format_periods("03/04/2026") == ["2026-04-03", "2026-03-04"]
    assert format_periods("04/04/2026") == ["2026-04-04"]


def test_a_floating_period_is_the_latest_that_has_begun():
    assert format_periods("on Friday, in May, in 3 days") == [
        "2026-03-13",
        "2025-05-01..2025-05-31",
    ]
    assert [p.is_floating for p in find_periods("in May or May 2023", TODAY)] == [True, False]


def test_offsets_and_the_day_meant():
    text = "İ was 77 two weeks ago and 76 yesterday"
    assert [(text[p.start : p.end], p.day) for p in find_periods(text, TODAY)] == [
        ("two weeks ago", date(2026, 3, 4)),
        ("yesterday", date(2026, 3, 17)),
    ]


WORDS = (
    "last this next past the in on of ago a few 3 31st 0 999 2024 13/13/2020 May feb Friday week "
    "weekend month years days winter yesterday day before , . é"
)


@given(st.lists(st.sampled_from(WORDS.split())).map(" ".join), st.dates())
def test_any_words_give_ordered_periods(text, today):
    periods = find_periods(text, today)
    assert all(p.first <= p.last and 0 <= p.start < p.end <= len(text) for p in periods)
    assert [p.start for p in periods] == sorted(p.start for p in periods)


def test_the_stored_anchors_match_dateparsers_data():
    assert {word for each in load_vocabularies() for word in each.anchors} == ANCHORS


def test_a_text_without_a_date_word_does_not_load_dateparser():
    code = (
        "import datetime, sys; from memorist.memory.dates.periods import find_periods; "
        "find_periods('Where is my locker, number 12?', datetime.date.today()); "
        "sys.exit('dateparser' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
