"""Failures that may be only a difference of form, and the option that would accept each.

The verdict stays, since only the user knows whether the difference matters. These words quote no
content, so every report may show them.
"""

from typing import NamedTuple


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
