"""Fuzzes the date and measurement parsers with arbitrary user text."""

from datetime import UTC, date, datetime

from hypothesis import example, given
from hypothesis import strategies as st

from memorist.memory.dates.periods import find_periods, parse_period
from memorist.memory.dates.timestamps import parse_datetime, parse_timestamp
from memorist.memory.records import WEIGHT
from memorist.tools.grounding import find_stated_quantity
from tests.fuzz.strategies import allow_clean_error, configure_examples, splice_fragments

NOW = datetime(2026, 3, 18, 9, tzinfo=UTC)
DATES = [
    "on Friday, the 3rd of May last year",
    "a couple of weeks ago and over the past 999 years",
    "the last week of February 2024, since 03/04/26",
    "2026-03-18T08:45:51.5+02:00",
    "Wed, 18 Mar 2026 8:45 pm GMT+2",
    "the day before yesterday, this coming winter",
    "1772400000.5",
]
MEASUREMENTS = [
    "I'm 11 st 7 lb this morning, down from 75,5 kg on Monday",
    "yesterday 76 today 75 and a half kilos, not 1,234.5 g",
    "体重は七十五キロ, ٧٥٫٥ كغ, fünfundsiebzig Kilo",
]
WORDS = "0 31 999 0000 9999 1e9 ² ٣ ½ İ ı ſ K ß # \x01 \x02 \xa0 \u2028 st lb kg last next ago may"
FRAGMENTS = [
    *WORDS.split(" "),
    *" \n,.:;/-+?'\"|",
    "",
    "9" * 5000,
    " of ",
    " to ",
    " and ",
    " not ",
]


def assert_valid_dates(text, today):
    for period in find_periods(text, today):
        assert period.first <= period.last and 0 <= period.start < period.end <= len(text)
        assert period.day is None or period.first <= period.day <= period.last
    with allow_clean_error():
        parse_period(text, today)
    with allow_clean_error():
        parse_datetime(text)
    if timestamp := parse_timestamp(text):
        assert all(timestamp.to_local_datetime(order, UTC) for order in timestamp.dates)


@configure_examples(200)
@given(splice_fragments(DATES, FRAGMENTS), st.just(NOW.date()) | st.dates())
def test_any_text_gives_valid_dates_or_none(text, today):
    assert_valid_dates(text, today)


@configure_examples(100)
@given(
    st.dates(date(1900, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%A, %b %d, %Y", "%d.%m.%Y"]),
)
def test_a_full_date_is_read_as_itself(day, date_format):
    period = parse_period(f"{day:{date_format}}", NOW.date())
    assert (period.first, period.last) == (day, day)


@configure_examples(100)
@given(splice_fragments(MEASUREMENTS, FRAGMENTS), st.sampled_from([-1, 0, 11, 75, 75.5, 1e300]))
@example("I'm 0,234.5 g", 234.5)
@example("I'm 1'234,567.5 g", 75)
async def test_any_text_gives_a_quantity_that_converts_or_none(text, value):
    if quantity := await find_stated_quantity(WEIGHT, value, "kg", text, text):
        assert quantity.to_base_unit(WEIGHT, quantity.unit or "kg") >= 0
