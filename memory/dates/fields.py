"""Month and weekday names, and the order of day, month and year in a numeric date."""

from collections.abc import Sequence
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# The names in `calendar` depend on the process locale.
_MONTHS = "january february march april may june july august september october november december"
MONTHS = _MONTHS.split()
MONTH_PATTERN = "|".join([*MONTHS, "sept", *(month[:3] for month in MONTHS)])
WEEKDAY_PATTERN = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
WEEKDAYS = WEEKDAY_PATTERN.split("|")


def get_month_number(name: str) -> int:
    """Return 1 to 12 for a full or abbreviated month `name`."""
    return [month[:3] for month in MONTHS].index(name[:3].lower()) + 1


def assign_date_fields(numbers: Sequence[str], order: DateOrder) -> dict[str, str]:
    """Map "d", "m" and "y" to `numbers` in `order`. A leading four-digit number is the year."""
    return dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=False))
