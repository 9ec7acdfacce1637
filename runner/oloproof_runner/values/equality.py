"""How an output is compared with an expected value."""

import contextlib
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from oloproof_runner.values import jsontext

_BOOLEAN_CELLS = {"true": True, "false": False}
# Normalising one end of a character range, such as the compatibility ideographs, would change the
# range.
_RANGE = re.compile(r"([^\x00-\x7f]-[^\x00-\x7f])")
_NUMBER = re.compile(
    r"""(?P<minus>(?<![0-9A-Za-z_)%-])[-\u2212][$\u20ac\u00a3]?)?
    (?P<digits>
        (?: [0-9]+ | (?<![\w.])\.[0-9]+ )
        (?: [.,][0-9]+ | ['\u00a0\u202f][0-9]{3}(?![0-9]) | \ 0[0-9]{2}(?![0-9]) )*
        (?: [eE][-+]?[0-9]{1,4}(?![0-9]) )?
    )""",
    re.VERBOSE,
)
_PLAIN_NUMBER = re.compile(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[0-9]{1,3}(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]+)?")
_NAME_CHARACTER = re.compile(r"[A-Za-z_]")


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """Apply a function to every string in a JSON value, keys included."""
    if isinstance(value, dict):
        return {change(key): map_texts(change, part) for key, part in value.items()}
    if isinstance(value, list):
        return [map_texts(change, part) for part in value]
    return change(value) if isinstance(value, str) else value


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def composed(value: Any) -> Any:
    """Return a JSON value with its strings in Unicode NFC, so that equivalent texts are equal."""
    return map_texts(nfc, value)


def composed_pattern(pattern: str) -> str:
    """Return the regular expression normalised to match text in NFC."""
    pieces = _RANGE.split(pattern)
    return "".join(piece if index % 2 else nfc(piece) for index, piece in enumerate(pieces))


def caseless(text: str) -> str:
    """Return the text in Unicode's form for case-insensitive comparison."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())


def contains_number(text: str, number: Decimal) -> bool:
    """Whether the text has this number, other than as part of a longer number or of a name."""
    for found in _NUMBER.finditer(text):
        if found.start() and _NAME_CHARACTER.match(text, found.start() - 1):
            continue
        digits = found["digits"]
        # One comma may be a decimal one; several that do not mark thousands make a list.
        is_list = digits.count(",") > 1 and not _THOUSANDS.fullmatch(digits)
        for index, item in enumerate(digits.split(",") if is_list else [digits]):
            sign = "-" if found["minus"] and not index else ""
            if _PLAIN_NUMBER.fullmatch(item) and Decimal(sign + item) == number:
                return True
    return False


def same_value(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, but neither equals true, at any depth."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def coerce_cells(cells: Any, like: Any) -> Any:
    """Convert CSV cells to numbers or booleans wherever the matching part of `like` is one."""
    if isinstance(cells, dict) and isinstance(like, dict):
        return {key: coerce_cells(cell, like.get(key)) for key, cell in cells.items()}
    if isinstance(cells, list) and isinstance(like, list) and len(cells) == len(like):
        return list(map(coerce_cells, cells, like))
    if isinstance(cells, str) and isinstance(like, bool):
        return _BOOLEAN_CELLS.get(cells.strip().lower(), cells)
    if isinstance(cells, str) and isinstance(like, int | float):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                value = number(cells)
                jsontext.dumps(value)  # refuses "nan" and "inf"
                return value
    return cells
