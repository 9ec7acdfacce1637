"""Writes a cell's number or date as text. A display format never rounds it."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from oloproof_runner.dataset.format import BadValue

_MAX_CODE_LENGTH = 255
# Quoted text, an escaped character, a currency symbol, or else padding, a colour or a condition.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|[_*].|\[(?![hms]+\])[^\]]*\]')
_PADDED = re.compile(r"0+([- ]0+)*")
_WITH_UNIT = re.compile(r"([^0#?@]*)([#,]*0+)(?:\.(0*)#*)?([^0#?@,.]*)")
_PARTIAL_DATE = BadValue.of(
    "this cell is a date that shows no year or no day, as a spreadsheet makes of 1/2 or May 2026",
    "Format it as Text and type it again, or give it the format of a whole date.",
)
_NO_SUCH_DATE = BadValue.of(
    "this cell has the format of a date or a time, but its number is none",
    "Format it as General or as Text.",
)


@lru_cache(maxsize=1024)
def _parts(code: str) -> tuple[str, str]:
    """Return the format for positive numbers: with its literal text, and in lower case without."""
    first = code[:_MAX_CODE_LENGTH].partition(";")[0]
    return _LITERAL.sub(r"\1\2\3", first).strip(), _LITERAL.sub("", first.lower())


def cell_text(value: float, code: str, epoch: datetime) -> str:
    # A spreadsheet keeps 15 digits, so 0.1 + 0.2 is 0.3.
    number = Decimal(value if isinstance(value, int) else f"{value + 0.0:.15g}")
    written, symbols = _parts(code)
    if symbols == "general":
        return _plain(number)
    if is_date_format(symbols):
        try:
            return _date_or_time(value, symbols, epoch)
        except (ValueError, OverflowError):
            return _NO_SUCH_DATE
    if _PADDED.fullmatch(written) and value == int(value) >= 0:
        digits = str(int(value)).zfill(written.count("0"))
        extra = len(digits) - written.count("0")
        return digits[:extra] + written.replace("0", "{}").format(*digits[extra:])
    found = _WITH_UNIT.fullmatch(written)
    if not (found and (found[1] or found[4])):
        return _plain(number)
    before, whole, zeros, after = found.groups("")
    number = abs(number).scaleb(2 * symbols.count("%")).normalize()
    places = max(len(zeros), len(f"{number:f}".partition(".")[2]))
    return f"{'-' * (value < 0)}{before}{number:{',' * (',' in whole)}.{places}f}{after}"


def _plain(number: Decimal) -> str:
    return f"{number:f}" if -10 < number.adjusted() < 20 else f"{number:E}"


def _date_or_time(value: float, symbols: str, epoch: datetime) -> str:
    if value < 0:
        raise ValueError("a negative date")
    has_time = "h" in symbols or "s" in symbols
    is_duration = is_timedelta_format(symbols)
    if has_time and (is_duration or value < 1) and "y" not in symbols:
        return _time(timedelta(milliseconds=round(value * 86_400_000)), symbols)
    if not (has_time or ("y" in symbols and "d" in symbols)):
        return _PARTIAL_DATE
    moment = from_excel(value, epoch)
    if not isinstance(moment, datetime):
        raise ValueError("a date before the first day")
    text = moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    return text if has_time else text.removesuffix(" 00:00:00")


def _time(elapsed: timedelta, symbols: str) -> str:
    hours, rest = divmod(elapsed, timedelta(hours=1))
    minutes, seconds = divmod(rest.seconds, 60)
    text = f"{hours:0{2 if 'hh' in symbols else 1}}:{minutes:02}"
    if rest.microseconds:
        return f"{text}:{seconds:02}.{rest.microseconds:06}".rstrip("0")
    return f"{text}:{seconds:02}" if seconds or "s" in symbols else text
