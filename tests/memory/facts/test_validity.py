from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.memory.facts.validity import Validity, resolve_validity

WEDNESDAY = date(2026, 3, 18)


@pytest.mark.parametrize(
    ("terms", "since", "expires"),
    [
        ("", WEDNESDAY, None),
        ("started 2 years ago", date(2024, 3, 18), None),
        ("started last month", date(2026, 2, 18), None),
        ("since Monday", date(2026, 3, 16), None),
        ("started June", date(2025, 6, 1), None),
        ("starts 2031-06-01", date(2031, 6, 1), None),
        ("starts 1 June 2031", date(2031, 6, 1), None),
        ("starts 2023-02-01", date(2027, 2, 1), None),
        ("starts in six months", date(2026, 9, 18), None),
        ("starts tomorrow", date(2026, 3, 19), None),
        ("ends Friday", WEDNESDAY, date(2026, 3, 21)),
        ("starts tomorrow, for 2 weeks", date(2026, 3, 19), date(2026, 4, 3)),
        ("ended 1 year ago", date(2025, 3, 18), date(2025, 3, 18)),
    ],
)
def test_code_counts_from_the_day_of_the_message(terms, since, expires):
    assert resolve_validity(terms, "in 2031", WEDNESDAY) == Validity(since, expires)


def test_a_future_start_without_a_date_is_unknown():
    assert resolve_validity("starts soon", "", WEDNESDAY) is None


WORDS = "starts ended for since 0 9999 99999999999 9999-12-31 0000 2031-13-45 feb 30 days years ²"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join))
def test_no_terms_give_an_error_or_an_end_before_the_start(terms):
    validity = resolve_validity(terms, terms, WEDNESDAY)
    assert validity is None or validity.since <= (validity.expires or date.max)
