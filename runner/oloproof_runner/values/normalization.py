"""The steps of `normalize`, each of which removes one kind of difference between texts."""

import re
import unicodedata
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal

from oloproof_runner.values.dates import iso_dates
from oloproof_runner.values.equality import caseless, nfc

Step = Literal[
    "unicode",
    "dates",
    "dates_day_first",
    "dates_month_first",
    "case",
    "accents",
    "numbers",
    "articles",
    "punctuation",
    "whitespace",
]
DEFAULT_STEPS: tuple[Step, ...] = (
    "unicode",
    "case",
    "numbers",
    "articles",
    "punctuation",
    "whitespace",
)
DATE_STEPS: frozenset[Step] = frozenset(("dates", "dates_day_first", "dates_month_first"))

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PLAIN_FORMS = {
    **dict.fromkeys("\u2018\u2019\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
}
_ACCENTS = re.compile(r"(?<=[^\W\d_])[\u0300-\u036f]+")
_GROUPED_NUMBER = re.compile(r"(?<![\w.,])[1-9][0-9]{0,2}(?:,[0-9]{3})+(?!,?[0-9])")
_ZERO_FRACTION = re.compile(r"(?<![\w.,])([0-9]+)\.00?(?![.,]?\w)")
# The "A" of "A C" or "A or B" is a choice.
_LEADING_ARTICLE = re.compile(r"\A\W*?(?:the|an|a(?!\s+(?:and|or)\b))\s+(?=\w\w)", re.IGNORECASE)
_SYMBOL = re.compile(r"[^\w\s]|_")
_MEANINGFUL_MARKS = frozenset("%\u2030#&@/\\")
_HYPHENS = frozenset("-\u2010\u2011\u2012\u2013\ufe63\uff0d")


def _plain_form(found: re.Match[str]) -> str:
    character = found[0]
    if character in _PLAIN_FORMS:
        return _PLAIN_FORMS[character]
    # NFKC would turn ten squared into 102.
    is_raised_or_fraction = unicodedata.category(character) == "No"
    return character if is_raised_or_fraction else unicodedata.normalize("NFKC", character)


def _unicode(text: str) -> str:
    return text if text.isascii() else nfc(_NOT_ASCII.sub(_plain_form, text))


def _accents(text: str) -> str:
    return nfc(_ACCENTS.sub("", unicodedata.normalize("NFD", text)))


def _numbers(text: str) -> str:
    if "," in text:
        text = _GROUPED_NUMBER.sub(lambda found: found[0].replace(",", ""), text)
    return _ZERO_FRACTION.sub(r"\1", text) if ".0" in text else text


def _without_mark(found: re.Match[str]) -> str:
    """Return what stands for a punctuation mark. One that is part of a number stays."""
    mark, text, start = found[0], found.string, found.start()
    if mark in _MEANINGFUL_MARKS or not (mark == "`" or unicodedata.category(mark)[0] == "P"):
        return mark
    before, after = text[start - 1 : start], text[start + 1 : start + 2]
    if after.isdigit() and (before.isdigit() or (mark == "." and not before.isalpha())):
        return mark
    is_in_word = before.isalpha() and after.isalpha()
    if mark in _HYPHENS:
        return " " if is_in_word else mark
    return "" if is_in_word and mark in ".'\u2019" else " "


def _whitespace(text: str) -> str:
    return " ".join(text.split())


# In the order in which they apply.
STEPS: dict[Step, Callable[[str], str]] = {
    "unicode": _unicode,
    "dates_day_first": partial(iso_dates, order="day_first"),
    "dates_month_first": partial(iso_dates, order="month_first"),
    "dates": iso_dates,
    "case": lambda text: nfc(caseless(text)),
    "accents": _accents,
    "numbers": _numbers,
    "articles": partial(_LEADING_ARTICLE.sub, ""),
    "punctuation": lambda text: _whitespace(_SYMBOL.sub(_without_mark, text)),
    "whitespace": _whitespace,
}


def normalize_text(text: str, steps: Collection[Step]) -> str:
    """Return the text in NFC, after the steps. A step that would leave nothing is skipped."""
    return _normalized(text, tuple(steps)) if steps else nfc(text)


# One output is compared with each of several choices.
@lru_cache(maxsize=8)
def _normalized(text: str, steps: tuple[Step, ...]) -> str:
    text = nfc(text)
    for name, step in STEPS.items():
        if name in steps and (changed := step(text)).strip():
            text = changed
    return text


def normalize_value(value: Any, steps: Collection[Step]) -> Any:
    """Normalise every text in a JSON value, but no key.

    A number becomes a text if a step reads numbers, so that it can equal one.
    """
    if isinstance(value, str):
        return normalize_text(value, steps)
    if isinstance(value, dict):
        return {nfc(key): normalize_value(part, steps) for key, part in value.items()}
    if isinstance(value, list):
        return [normalize_value(part, steps) for part in value]
    if type(value) in (int, float) and ("numbers" in steps or not DATE_STEPS.isdisjoint(steps)):
        digits = f"{Decimal(repr(value or 0)):f}".removesuffix(".0")
        return normalize_text(digits, steps)
    return value
