from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from memorist.core.errors import InvalidInput
from memorist.memory.dates.timestamps import infer_date_orders, parse_datetime, parse_timestamp


@pytest.mark.parametrize(
    "text",
    [
        "2026-05-18T13:00:00Z",
        "18.05.2026 13:00 UTC",
        "5/18/2026 1:00 P.M. GMT",
        "Mon, 18th May 2026 at 1pm UTC",
        "Mon May 18 13:00:00 +0000 2026",
        "2026年5月18日 13:00Z",
        "1779109200",
        "1779109200000",
    ],
)
def test_cells_and_message_times_accept_the_same_formats(text):
    expected = datetime(2026, 5, 18, 13, tzinfo=UTC)
    timestamp = parse_timestamp(text)
    [order] = infer_date_orders([timestamp])
    assert timestamp.to_local_datetime(order, UTC) == parse_datetime(text) == expected


def test_an_offset_is_applied_to_a_message_time_but_not_to_a_cell():
    text, zone = "Mon May 18 2026 00:30:00 GMT+0200 (CEST)", ZoneInfo("America/Denver")
    assert parse_datetime(text) == datetime(2026, 5, 17, 22, 30, tzinfo=UTC)
    assert parse_timestamp(text).to_local_datetime("dmy", zone).date() == date(2026, 5, 18)


@pytest.mark.parametrize("text", ["46160", "18-May-26", "7:00", "03/04/2026"])
def test_a_message_time_needs_a_full_unambiguous_date(text):
    assert parse_timestamp(text)
    with pytest.raises(InvalidInput, match="year first"):
        parse_datetime(text)


@pytest.mark.parametrize("text", ["81.4", "7h30", "May 2026", "2026-02-01,12", "1/2/26 25:00"])
def test_other_cells_are_not_timestamps(text):
    assert parse_timestamp(text) is None
