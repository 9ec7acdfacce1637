"""Reads the numbers in a text exactly, as people, models and LaTeX write them."""

import math
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from oloproof_runner.values.normalization import STEPS

# Exact arithmetic on a larger number could take any time.
_MAX_DIGITS = 1000
_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{([,.])\}", r"\1"),
        (r"(?<=\d)\\[, ](?=\d{3}(?!\d))", ","),
        (r"\\[!,;]|\\(?=[$%])", ""),
        (r"(?<=\d)(?=\\[dt]?frac)", " "),
        (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
        (r"\\[dt]?frac\{ *+([^{} ]*+) *+\}\{ *+([^{} ]*+) *+\}", r"\1/\2"),
        (r"\\(?:times|cdot)(?![a-z])", "*"),
        (r"\\sqrt(?![a-z])", "\u221a"),
        (r"\\pi(?![a-z])", "\u03c0"),
        (r"\\[A-Za-z]++", " "),
        (r"\^\{([-+]?\d++)\}", r"^\1"),
    )
]
# After a number, "minus" subtracts, like the dash of "7 - 5".
_SPELLED_SIGN = re.compile(r"(?:(?<=[={])-|(?<=[={] )-|\b[Nn]egative|(?<!\d )\b[Mm]inus) (?=\$?\d)")
_NARROW_SEPARATOR = re.compile(r"(?<=\d)[\u00a0\u2009\u202f\u2019\u066c](?=\d{3}(?!\d))")
_SUPERSCRIPT = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_VULGAR_FRACTION = re.compile(r"(?:(\d) ?)?([\u00bc-\u00be\u2150-\u215e])")
_CURRENCY = r"(?:[A-Z]{0,2}\$|[\u00a3\u00a5\u20a0-\u20bf]|USD|EUR|GBP|INR|Rs)"
_SCALES = {
    "hundred": 10**2,
    "thousand": 10**3,
    **dict.fromkeys("\u4e07\u842c", 10**4),
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    **dict.fromkeys("\u4ebf\u5104", 10**8),
    **dict.fromkeys(("billion", "bn"), 10**9),
    "trillion": 10**12,
}
_SCALE = re.compile("|".join(_SCALES), re.IGNORECASE | re.ASCII)
_SCALE_LETTERS = {"k": 10**3, "m": 10**6, "b": 10**9}
_NUMBER = re.compile(
    rf"""(?=[-.\d$A-Z\u00a3\u00a5\u20a0-\u20bf])
    (?P<minus>(?<![\dA-Za-z)%\u00b0-])-)?
    (?P<currency>{_CURRENCY}\ ?)?
    (?:(?P<whole>\d++)\ (?=\d\d?/\d\d?(?![\d/]|\.\d)))?
    (?P<digits>
        \d{{1,3}}+ (?:[ ']\d{{3}}(?![\d/]))++ (?:[.,]\d++)*+
      | (?:\d++|(?<![\w.])\.\d++) (?:[.,]\d++)*+
    )
    (?:
        (?:[eE]|\ ?[x*\u00d7\u00b7]\ ?10\^)(?P<exponent>[-+]?\d++)
      | \^(?P<power>[-+]?\d++(?:\.\d++)?)
      | (?P<divisors>(?:/\d++(?:[.,]\d++)*+)++)
    )?
    (?:
        (?P<scales>(?:[-\ *${{}}]{{0,4}}+(?ai:{_SCALE.pattern})s?(?![a-z]))++)
      | (?P<letter>(?:[kKMB]|(?(currency)[mb]|(?!)))(?![\w/]))
    )?
    (?P<percent>\ ?(?:%|per\ ?cent\b))?""",
    re.VERBOSE,
)
# Digits in a name or a unit, such as H2O, x_1 or m^2.
_IN_NAME = re.compile(r"(?<=[A-Za-z^])|(?<=[A-Za-z]_)|(?<=[A-Za-z]_\{)")
_IN_EXPRESSION = re.compile(r"(?<=[/\u221a])|(?<=\u221a[{(])")
_PLAIN = re.compile(r"\d*\.\d+")
_COMMA_GROUPS = re.compile(r"[^\D0]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?")
_POINT_GROUPS = re.compile(r"\d{1,3}(?:\.\d{3})+(?:,\d+)?")


class Number(NamedTuple):
    text: str
    readings: tuple[Fraction, ...]
    """Its value, and then any that a part of it has alone: `1,5` gives 1.5 and 5.

    `1/0` or a square root has none.
    """
    is_percent: bool = False


def exact(number: float) -> Fraction:
    """Return a JSON number as it was written, so that 0.1 is one tenth."""
    return Fraction(Decimal(repr(number)))


def last_number(value: Any) -> Number | None:
    """Return a JSON number itself, or the last number in a text."""
    if type(value) in (int, float):
        return Number(repr(value), (exact(value),))
    for line in reversed(value.split("\n")) if isinstance(value, str) else ():
        for found in deque(_matches(line), maxlen=1):
            readings = tuple(-one if found["minus"] else one for one in _scaled(found))
            return Number(found[0], readings, bool(found["percent"]))
    return None


def count_numbers(text: str) -> int:
    return sum(max(1, (found["divisors"] or "").count("/")) for found in _matches(text))


def _matches(text: str) -> Iterator[re.Match[str]]:
    text = _plain_notation(text)
    for found in _NUMBER.finditer(text):
        if found["currency"] or not _IN_NAME.match(text, found.start()):
            yield found


def _plain_notation(text: str) -> str:
    if not text.isascii():
        text = _NARROW_SEPARATOR.sub("'", text)
        text = _SUPERSCRIPT.sub(lambda one: "^" + unicodedata.normalize("NFKC", one[0]), text)
        text = _VULGAR_FRACTION.sub(_spelled_fraction, text)
        text = STEPS["unicode"](text).replace("\u2044", "/").replace("\u066b", ".")
    if "\\" in text or "{" in text:
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    has_sign = "- " in text or "inus " in text or "egative " in text
    return _SPELLED_SIGN.sub("-", text) if has_sign else text


def _spelled_fraction(found: re.Match[str]) -> str:
    return (f"{found[1]} " if found[1] else "") + unicodedata.normalize("NFKC", found[2])


def _scaled(found: re.Match[str]) -> list[Fraction]:
    values = _magnitudes(found)
    if values and found["scales"]:
        scale = math.prod(_SCALES[word.lower()] for word in _SCALE.findall(found["scales"]))
        return [one * scale for one in values]
    if found["letter"]:
        scaled = [one * _SCALE_LETTERS[found["letter"].lower()] for one in values]
        # Without a currency it may be a unit, as in 300K.
        return scaled if found["currency"] else scaled + values
    return values


def _magnitudes(found: re.Match[str]) -> list[Fraction]:
    text = found.string
    is_symbolic = _IN_EXPRESSION.match(text, found.start()) or text.startswith(
        ("\u03c0", "\u221a", "/\u03c0", "/\u221a"), found.end()
    )
    if is_symbolic or len(found[0]) > _MAX_DIGITS:
        return []
    values = _readings(found["digits"])
    if exponent := found["exponent"]:
        is_small = abs(int(exponent)) <= _MAX_DIGITS
        return [one * Fraction(10) ** int(exponent) for one in values if is_small]
    if power := found["power"]:
        is_small = "." not in power and abs(int(power)) * len(found["digits"]) <= _MAX_DIGITS
        return [one ** int(power) for one in values if is_small and one]
    if found["divisors"]:
        *others, last = found["divisors"][1:].split("/")
        if others:  # A date.
            return _readings(last)
        whole = int(found["whole"] or 0)
        return [whole + one / divisor for one in values for divisor in _readings(last) if divisor]
    return values


def _readings(digits: str) -> list[Fraction]:
    """Return the values that digits with separators may stand for."""
    if digits.isdecimal():
        return [Fraction(int(digits))]
    if _PLAIN.fullmatch(digits):
        return [Fraction(Decimal(digits))]
    if "'" in digits or " " in digits:
        joined = _readings(re.sub("[ ']", "", digits))
        last = digits.rpartition(" ")[2]
        # "In room 12 300 people sat" has two numbers.
        is_one_number = last == digits or last.startswith("0")
        return joined if is_one_number else joined + _readings(last)
    if _COMMA_GROUPS.fullmatch(digits):
        return _readings(digits.replace(",", ""))
    if _POINT_GROUPS.fullmatch(digits):
        return _readings(digits.replace(".", "").replace(",", "."))
    if "," not in digits:  # A version, or a date.
        return []
    last_item = _readings(digits.rpartition(",")[2])
    may_be_decimal = digits.count(",") == 1 and "." not in digits
    return _readings(digits.replace(",", ".")) + last_item if may_be_decimal else last_item
