"""Failures that may be only a difference of form, and the option that would accept each.

The verdict stays, since only the user knows whether the difference matters. These words quote no
content, so every report may show them.
"""

import contextlib
import re
import string
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from oloproof_runner.values.dates import may_hold_date
from oloproof_runner.values.fenced_json import parse_fenced
from oloproof_runner.values.normalization import DEFAULT_STEPS, STEPS, Step


class NearMiss(NamedTuple):
    cause: str
    """A clause about one case."""
    option: str
    """The YAML to set on the evaluator."""
    effect: str = "accept"
    """What the option would do to the case."""

    def __str__(self) -> str:
        return f"{self.cause}; `{self.option}` would {self.effect} it"


NEAR_MISSES = {
    "letter_case": NearMiss("only the letter case differs", "normalize: [case]"),
    "white_space": NearMiss(
        "only white space differs, such as a no-break space", "normalize: [whitespace]"
    ),
    "number_format": NearMiss("the same number is written differently", "normalize: [numbers]"),
    "number_in_text": NearMiss("the last number in the text is the expected one", "type: numeric"),
    "percent_as_fraction": NearMiss(
        "a percentage equals the other number as a fraction", "percent: fraction"
    ),
    "text_form": NearMiss(
        "only punctuation, an article or the form of characters differs", "normalize: true"
    ),
    "accents": NearMiss("only accents differ", "normalize: [accents]"),
    "date_format": NearMiss("the same date is written differently", "normalize: [dates]"),
    "date_day_first": NearMiss(
        "the date is the same if the day comes first", "normalize: [dates_day_first]"
    ),
    "date_month_first": NearMiss(
        "the date is the same if the month comes first", "normalize: [dates_month_first]"
    ),
    "json_in_text": NearMiss("the output is a text that holds the JSON", "parse: json"),
    "json_in_expected": NearMiss("the expected value is a text that holds the JSON", "parse: json"),
    "expected_list": NearMiss("the output is one item of the expected list", "type: one_of"),
    "expected_null": NearMiss(
        "the expected value is null, which may mean that the case has no label",
        "on_null_expected: exclude",
        "exclude",
    ),
    "unsorted_scores": NearMiss(
        "the retrieved candidates are not in the order of their scores", "order: score"
    ),
}

# Longer texts are not examined, so that a failure stays cheap.
MAX_EXAMINED_LENGTH = 10_000
_FORM_STEPS: dict[str, tuple[Step, ...]] = {
    "letter_case": ("case",),
    "white_space": ("whitespace",),
    "number_format": ("numbers",),
    "accents": ("accents",),
    "text_form": DEFAULT_STEPS,
}
_DATE_STEPS: dict[str, tuple[Step, ...]] = {
    "date_format": ("dates",),
    "date_day_first": ("dates_day_first",),
    "date_month_first": ("dates_month_first",),
}
_MAY_BE_JSON = re.compile(r'\s*(?:[{\["]|true|false|null)')
_NOT_IN_SKELETON = (string.punctuation + string.whitespace + "0").encode()


def normalize_near_miss(
    output: str,
    expected: str,
    accepts: Callable[[Collection[Step]], bool],
    *,
    is_part: bool = False,
) -> str | None:
    """Return the code of a `normalize` under which `accepts` is true, for two values as text.

    `is_part` says that the expected text need only occur in the output.
    """
    if max(len(output), len(expected)) > MAX_EXAMINED_LENGTH:
        return None
    candidates: dict[str, tuple[Step, ...]] = {}
    found, wanted = _skeleton(output), _skeleton(STEPS["articles"](expected))
    is_alike = wanted in found and (is_part or len(found) <= len(wanted) + len("the"))
    if is_alike and accepts((*DEFAULT_STEPS, "accents")):
        candidates |= _FORM_STEPS
    are_numbers = expected.isdecimal() and output.isdecimal()
    if not are_numbers and may_hold_date(expected) and may_hold_date(output):
        candidates |= _DATE_STEPS
    return next((code for code, steps in candidates.items() if accepts(steps)), None)


def _skeleton(text: str) -> bytes:
    """Return what no step changes. Most failures differ in it, and it is quick to compare."""
    folded = unicodedata.normalize("NFKD", text).casefold()
    return folded.encode("ascii", "ignore").translate(None, _NOT_IN_SKELETON)


def holds_json(value: Any, accepts: Callable[[Any], bool]) -> bool:
    """Whether a value is a text with JSON in it, for which `accepts` is true."""
    if isinstance(value, str) and ("```" in value or _MAY_BE_JSON.match(value)):
        with contextlib.suppress(ValueError):
            return accepts(parse_fenced(value))
    return False
