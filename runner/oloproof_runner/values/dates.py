"""Rewrites dates in the forms that spreadsheets and people use as ISO 8601."""

import contextlib
import re
from datetime import date, timedelta
from functools import partial
from typing import Literal

DateOrder = Literal["day_first", "month_first"]

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {name[:n]: number for number, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, 9)}
_DATE = re.compile(
    r"""(?<![\w./-])(?:
        (?P<y1>\d{4}) (?P<s1>[-/.]) (?P<m1>\d\d?) (?P=s1) (?P<d1>\d\d?)
      | (?P<first>\d\d?) (?P<s2>[-/.]) (?P<second>\d\d?) (?P=s2) (?P<y2>\d{4}|(?<=/)\d\d)
      | (?P<d3>\d\d?) (?:st|nd|rd|th|\.)? [ -] (?P<m3>[a-z]{3,9}) \.?,? [ -]
        (?P<y3>\d{4}|(?<=-)\d\d)
      | (?P<m4>[a-z]{3,9}) \.?\  (?P<d4>\d\d?) (?:st|nd|rd|th)? ,?\  (?P<y4>\d{4})
    )(?:[ T]0?0:00(?::00)?(?![:+-]))?(?!\w|[./-]\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Much quicker to rule out than `_DATE`.
_DAY_AND_YEAR = re.compile(r"\d\D{1,16}\d")
# Spreadsheets count days from this date. Five digits span the years 1927 to 2173.
_SERIAL = re.compile(r"\s*([1-9][0-9]{4})(?:\.0)?\s*")
_SERIAL_EPOCH = date(1899, 12, 30)
_FIRST_SHORT_YEAR = 1969


def may_hold_date(text: str) -> bool:
    return bool(_SERIAL.fullmatch(text) or (_DAY_AND_YEAR.search(text) and _DATE.search(text)))


def iso_dates(text: str, order: DateOrder | None = None) -> str:
    """Return the text with its dates as YYYY-MM-DD. Without `order`, 04/03/2026 is left as it is.

    A text that is only a number of five digits is read as a spreadsheet's serial date.
    """
    if serial := _SERIAL.fullmatch(text):
        return (_SERIAL_EPOCH + timedelta(int(serial[1]))).isoformat()
    return _DATE.sub(partial(_iso_date, order), text)


def _iso_date(order: DateOrder | None, found: re.Match[str]) -> str:
    year = int(found["y1"] or found["y2"] or found["y3"] or found["y4"])
    if year < 100:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    dates = set()
    for month, day in _months_and_days(found, order):
        with contextlib.suppress(ValueError):
            dates.add(date(year, month, day))
    return dates.pop().isoformat() if len(dates) == 1 else found[0]


def _months_and_days(found: re.Match[str], order: DateOrder | None) -> list[tuple[int, int]]:
    if found["y1"]:
        return [(int(found["m1"]), int(found["d1"]))]
    if not found["y2"]:
        month = _MONTHS.get((found["m3"] or found["m4"]).lower(), 0)
        return [(month, int(found["d3"] or found["d4"]))]
    first, second = int(found["first"]), int(found["second"])
    readings = {"month_first": (first, second), "day_first": (second, first)}
    return [readings[order]] if order else list(readings.values())
