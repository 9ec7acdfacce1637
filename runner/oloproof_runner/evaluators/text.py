"""Evaluators that match the output against an expected value or a pattern."""

import contextlib
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import CheckResult, answer_in, failed
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.near_misses import (
    MAX_EXAMINED_LENGTH,
    holds_json,
    normalize_near_miss,
)
from oloproof_runner.evaluators.text_base import (
    ExpectedValueEvaluator,
    TextEvaluator,
    alternatives,
    checked_pattern,
    failed_nearly,
    text_of,
)
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import (
    caseless,
    coerce_cells,
    composed,
    composed_pattern,
    contains_number,
    map_texts,
    nfc,
    same_value,
)
from oloproof_runner.values.excerpts import quoted, truncate
from oloproof_runner.values.fenced_json import parse_fenced
from oloproof_runner.values.normalization import Step, normalize_text, normalize_value
from oloproof_runner.values.numbers import last_number
from oloproof_runner.values.reasoning import (
    UnclosedReasoningError,
    final_answer,
    mentions_reasoning_tag,
)

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
NUMBER_CELL = re.compile(r"\s*-?(0|[1-9][0-9]*)(\.[0-9]+)?\s*")
_LEADING_A = re.compile(r"\W*+a\b", re.IGNORECASE)
_CODE_POINT = re.compile(r"\\[uUN]")


class EqualityEvaluator(ExpectedValueEvaluator):
    """Base of the evaluators that test two JSON values for equality."""

    strip: bool = True
    """Ignore white space around texts."""
    casefold: bool = False
    """Ignore the letter case of texts."""

    def equals(self, output: Any, expected: Any, is_cell: bool, steps: Collection[Step]) -> bool:
        # An expected value may have been copied from a model's output.
        with contextlib.suppress(UnclosedReasoningError):
            expected = final_answer(expected)
        is_document = isinstance(output, dict | list) or not (self.field or isinstance(output, str))
        if self.parse and is_document and isinstance(expected, str):
            with contextlib.suppress(ValueError):
                expected = parse_fenced(expected)
        elif self.extract:
            # Like a cell, an extracted text has no type of its own.
            output = coerce_cells(output, expected)
        if is_cell:
            output, expected = _with_lf(output), _with_lf(coerce_cells(expected, output))
        output, expected = self._folded(output), self._folded(expected)
        if same_value(output, expected):
            return True
        return bool(steps) and same_value(
            normalize_value(output, steps), normalize_value(expected, steps)
        )

    def is_among(self, output: Any, choices: list[Any], is_cell: bool) -> bool:
        if is_cell:  # Its items have no type either, so [1, 2] accepts the text "2".
            choices = [*choices, *(text_of(one) for one in choices if type(one) in (int, float))]
        return any(self.equals(output, one, is_cell, self.steps) for one in choices)

    def near_miss(self, output: Any, expected: Any, is_cell: bool) -> str | None:
        def equals_parsed(parsed: Any) -> bool:
            parsing = self.model_copy(update={"parse": "json"})
            return parsing.equals(parsed, expected, is_cell, self.steps)

        if not self.parse and holds_json(output, equals_parsed):
            return "json_in_text"
        is_structure = isinstance(output, dict | list)
        if is_structure and holds_json(expected, lambda _: equals_parsed(output)):
            return "json_in_expected"
        return normalize_near_miss(
            text_of(output),
            text_of(expected),
            lambda steps: self.equals(output, expected, is_cell, steps),
        )

    def _folded(self, value: Any) -> Any:
        if not isinstance(value, str):
            return composed(value)
        text = value.strip() if self.strip else value
        return caseless(text) if self.casefold else nfc(text)


class ExactMatch(EqualityEvaluator):
    """Passes when the output equals the expected value."""

    type: Literal["exact_match"] = "exact_match"
    on_null_expected: Literal["match", "exclude"] = Field(
        default="match", exclude_if=lambda choice: choice == "match"
    )
    """Whether a null in `expected` is a value to match, or marks a case with no label."""

    def is_no_label(self, expected: Any) -> bool:
        return self.on_null_expected == "exclude" and _is_null(expected)

    def compare(self, output: Any, case: Case) -> CheckResult:
        expected, is_cell = self.expected(case.scenario), self.expects_cell(case.scenario)
        if self.equals(output, expected, is_cell, self.steps):
            return True
        wanted, got = quoted(expected, output), quoted(output, expected)
        return failed_nearly(
            f"expected {self.subject} to equal {wanted}, got {got}",
            self.near_miss(output, expected, is_cell)
            or self._other_type(output, case.scenario)
            or ("expected_null" if _is_null(expected) and self.value is None else None),
        )

    def _other_type(self, output: Any, scenario: Scenario) -> str | None:
        """Return the near miss that another type of evaluator would accept."""
        expected, is_cell = self.listed(scenario), self.expects_cell(scenario)
        if isinstance(expected, list):
            is_listed = self.is_among(output, alternatives(expected), is_cell)
            return "expected_list" if is_listed else None
        digits, text = text_of(expected), text_of(output)
        if not NUMBER_CELL.fullmatch(digits) or len(text) > MAX_EXAMINED_LENGTH:
            return None
        # Reading the numbers costs more than the rest of a failure.
        if digits.strip(" -").removesuffix(".0").lstrip("0") in text.replace(",", ""):
            found, wanted = last_number(output), last_number(digits)
            if found and wanted and found.readings and found.readings == wanted.readings:
                return "number_in_text"
        return None


class Contains(ExpectedValueEvaluator):
    """Passes when the expected text occurs in the output."""

    type: Literal["contains"] = "contains"

    revision: ClassVar[int] = 2

    def expected_problem(self, expected: Any) -> str | None:
        if isinstance(expected, dict | list):
            return "contains needs one expected text, not a list or map; set expected_field"
        return None

    def check(self, case: Case) -> CheckResult:
        sought = jsontext.as_text(self.expected(case.scenario))
        if mentions_reasoning_tag(sought) and not (self.parse or self.extract):
            return self.compare(self.unparsed_field(case), case)
        return super().check(case)

    def compare(self, output: Any, case: Case) -> CheckResult:
        expected, is_cell = self.expected(case.scenario), self.expects_cell(case.scenario)
        sought, searched = nfc(jsontext.as_text(expected)), composed(output)
        if is_cell:
            searched, sought = _with_lf(searched), _with_lf(sought)
        texts = _search_forms(searched, sought)

        def occurs_after(steps: Collection[Step]) -> bool:
            # Without its "A", the text "A major" would be found in "B major".
            if _LEADING_A.match(sought) and "articles" in steps:
                if any(
                    normalize_text(one, steps) == normalize_text(sought, steps) for one in texts
                ):
                    return True
                steps = tuple(step for step in steps if step != "articles")
            wanted = normalize_text(sought, steps)
            # What was dropped, such as the full stops of "U.S.", may have marked the word's ends.
            is_word = len(wanted) < len(sought) or not isinstance(expected, str)
            is_word |= len(wanted) == 1 and wanted.isascii()
            return any(_has_part(normalize_text(one, steps), wanted, is_word) for one in texts)

        if any(_occurs(expected, sought, text, is_cell) for text in texts) or (
            self.normalize and occurs_after(self.steps)
        ):
            return True
        return failed_nearly(
            f"expected {self.subject} to contain {quoted(expected, output)}, "
            f"got {quoted(output, expected)}",
            normalize_near_miss(texts[-1], sought, occurs_after, is_part=True),
        )


class Regex(TextEvaluator):
    """Passes when a Python regular expression matches the output, or with `no_match` does not."""

    type: Literal["regex"] = "regex"
    pattern: str = Field(min_length=1)
    pass_if: Literal["match", "no_match"] = "match"

    revision: ClassVar[int] = 2

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        return checked_pattern(pattern)

    @property
    def can_stall(self) -> bool:
        return True

    def check(self, case: Case) -> CheckResult:
        reads_reasoning = self.pass_if == "no_match" or mentions_reasoning_tag(self.pattern)
        if self.parse or self.extract or not reads_reasoning:
            return super().check(case)
        whole = self.unparsed_field(case)
        result = self.compare(whole, case)
        if self.pass_if == "match" or result is not True:
            return result
        # The answer is searched by itself too, for a pattern that is anchored at its start.
        answer = answer_in(whole)
        return answer == whole or self.compare(answer, case)

    def compare(self, output: Any, case: Case) -> CheckResult:
        found = self._search(output)
        if bool(found) == (self.pass_if == "match"):
            return True
        pattern = truncate(self.pattern)
        if found:
            return failed(
                f"expected {self.subject} not to match {pattern}, found {quoted(found[0])}"
            )
        return failed(f"expected {self.subject} to match {pattern}, got {quoted(output)}")

    def _search(self, value: Any) -> re.Match[str] | None:
        pattern = composed_pattern(self.pattern)
        texts = _search_forms(composed(value), pattern)
        # A pattern that names code points, such as combining marks, needs the unnormalized text.
        if _CODE_POINT.search(pattern):
            texts += _search_forms(value, pattern)
        # A pattern cannot be normalised, so `normalize` must hide no match in the text as it is.
        if self.normalize:
            texts += [self.normalized(text) for text in texts]
        flags = re.IGNORECASE if "case" in self.steps else 0
        return next(filter(None, (re.search(pattern, text, flags) for text in texts)), None)


def _is_null(expected: Any) -> bool:
    """Whether a value is null, or the word that an export writes for it."""
    return expected is None or expected in ("null", "NULL")


def _occurs(expected: Any, sought: str, text: str, is_cell: bool) -> bool:
    if isinstance(expected, bool):
        return bool(re.search(rf"\b{sought}\b", text, re.ASCII))
    if isinstance(expected, int | float):
        return contains_number(text, Decimal(sought))
    if is_cell and NUMBER_CELL.fullmatch(sought):
        # The cell may be meant as text, such as the version 3.10, so its spelling must match.
        return sought in text and contains_number(text, Decimal(sought))
    return sought in text


def _has_part(text: str, part: str, is_word: bool) -> bool:
    """Whether a text has a part, other than inside a number or, with `is_word`, inside a word."""
    if part not in text:
        return False
    if NUMBER_CELL.fullmatch(part):
        return contains_number(text, Decimal(part))
    before = r"(?<![\d.])(?<!\d,)(?<!(?<!\w)-)" if part[0].isdigit() else ""
    after = r"(?![.,]?\d)" if part[-1].isdigit() else ""
    if is_word:
        before, after = before + "(?<![A-Za-z])", after + "(?![A-Za-z])"
    return not (before or after) or bool(re.search(before + re.escape(part) + after, text))


def _with_lf(value: Any) -> Any:
    """Convert line breaks to LF, since a CSV cell's depend on the program that saved it."""
    return map_texts(lambda text: text.replace("\r\n", "\n").replace("\r", "\n"), value)


def _search_forms(value: Any, sought: str) -> list[str]:
    """Return the forms in which an output is searched."""
    if value is None and "null" not in sought:
        return [""]  # The system did not write the word "null".
    text = jsontext.as_text(value)
    if isinstance(value, str) or "\\" not in text:
        return [text]
    # JSON's escapes hide a quote or a line break, and join an `n` to the word after one.
    return [text, _ESCAPE.sub(lambda escape: jsontext.loads(f'"{escape[0]}"'), text)]
