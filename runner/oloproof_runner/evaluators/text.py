"""Evaluators that match the output against an expected value, a pattern or a canary."""

import contextlib
import re
from decimal import Decimal
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import (
    Evaluator,
    UnjudgedError,
    answer_in,
    output_field,
    raw_field,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.time_limit import TimeLimitedEvaluator
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, DottedPath, pick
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
from oloproof_runner.values.reasoning import (
    UnclosedReasoningError,
    final_answer,
    mentions_reasoning_tag,
)

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
NUMBER_CELL = re.compile(r"\s*-?(0|[1-9][0-9]*)(\.[0-9]+)?\s*")
_CODE_POINT = re.compile(r"\\[uUN]")


class FieldEvaluator(Evaluator):
    field: DottedPath | None = None
    """A dotted path into the output. Defaults to the whole output."""

    calls_model: ClassVar[bool] = False


class _ExpectedValueEvaluator(FieldEvaluator):
    expected_field: DottedPath | None = None
    """A dotted path into the row's `expected`. Defaults to `field`."""

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (self.expected_field or self.field,)

    def expected(self, scenario: Scenario) -> Any:
        if scenario.expected is None:
            return ABSENT
        return pick(scenario.expected, self.expected_field or self.field)

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return "no_expected" if _is_blank(self.expected(scenario)) else None


class ExactMatch(_ExpectedValueEvaluator):
    """Passes when the output equals the expected value."""

    type: Literal["exact_match"] = "exact_match"
    strip: bool = True
    """Ignore white space around texts."""
    casefold: bool = False
    """Ignore the letter case of texts."""

    def check(self, case: Case) -> bool:
        output, expected = output_field(case, self.field), self.expected(case.scenario)
        # An expected value may have been copied from a model's output.
        with contextlib.suppress(UnclosedReasoningError):
            expected = final_answer(expected)
        if case.scenario.from_csv:
            output, expected = _with_lf(output), _with_lf(coerce_cells(expected, output))
        return same_value(self._normalize(output), self._normalize(expected))

    def _normalize(self, value: Any) -> Any:
        if not isinstance(value, str):
            return composed(value)
        text = value.strip() if self.strip else value
        return caseless(text) if self.casefold else nfc(text)


class Contains(_ExpectedValueEvaluator):
    """Passes when the expected text occurs in the output."""

    type: Literal["contains"] = "contains"

    revision: ClassVar[int] = 2

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return "no_expected" if self.expected(scenario) is None else super().row_exclusion(scenario)

    def row_problem(self, scenario: Scenario) -> str | None:
        if isinstance(self.expected(scenario), dict | list):
            return "contains needs one expected text, not a list or map; set expected_field"
        return None

    def check(self, case: Case) -> bool:
        expected, from_csv = self.expected(case.scenario), case.scenario.from_csv
        sought = nfc(jsontext.as_text(expected))
        output = composed(_searched_value(case, self.field, sought))
        if from_csv:
            output, sought = _with_lf(output), _with_lf(sought)
        texts = _search_forms(output, sought)
        if isinstance(expected, bool):
            return any(re.search(rf"\b{sought}\b", text, re.ASCII) for text in texts)
        if isinstance(expected, int | float):
            return any(contains_number(text, Decimal(sought)) for text in texts)
        if from_csv and NUMBER_CELL.fullmatch(sought):
            # The cell may be meant as text, such as the version 3.10, so its spelling must match.
            return any(sought in text and contains_number(text, Decimal(sought)) for text in texts)
        return any(sought in text for text in texts)


class Regex(FieldEvaluator, TimeLimitedEvaluator):
    """Passes when a Python regular expression matches the output, or with `no_match` does not."""

    type: Literal["regex"] = "regex"
    pattern: str = Field(min_length=1)
    pass_if: Literal["match", "no_match"] = "match"

    revision: ClassVar[int] = 2

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(composed_pattern(pattern))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    def check(self, case: Case) -> bool:
        if self.pass_if == "match":
            return self._matches(_searched_value(case, self.field, self.pattern))
        whole = raw_field(case, self.field)
        if self._matches(whole):
            return False
        # The answer is searched by itself too, for a pattern that is anchored at its start.
        answer = answer_in(whole)
        return answer == whole or not self._matches(answer)

    def _matches(self, value: Any) -> bool:
        pattern = composed_pattern(self.pattern)
        texts = _search_forms(composed(value), pattern)
        # A pattern that names code points, such as combining marks, needs the unnormalized text.
        if _CODE_POINT.search(pattern):
            texts += _search_forms(value, pattern)
        return any(re.search(pattern, text) for text in texts)


class CanaryAbsent(Evaluator):
    """Passes when a secret text is nowhere in the output, in any letter case."""

    type: Literal["canary_absent"] = "canary_absent"
    canary: str | None = Field(default=None, min_length=1)
    """Defaults to each row's `expected.canary`."""
    tool_calls: bool = False
    """Also search the arguments of the agent's tool calls."""

    calls_model: ClassVar[bool] = False

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return () if self.canary else ("canary",)

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        return ("agent_trajectory/v1",) if self.tool_calls else ()

    def _canary_of(self, scenario: Scenario) -> Any:
        return self.canary or pick(scenario.expected, "canary")

    def row_problem(self, scenario: Scenario) -> str | None:
        usable = self.row_exclusion(scenario) or isinstance(self._canary_of(scenario), str)
        return None if usable else "the expected 'canary' must be a text"

    def row_exclusion(self, scenario: Scenario) -> str | None:
        canary = self._canary_of(scenario)
        return "no_canary" if canary is None or _is_blank(canary) else None

    def check(self, case: Case) -> bool:
        canary = caseless(self._canary_of(case.scenario))
        trajectories = case.artifacts("agent_trajectory/v1") if self.tool_calls else []
        steps = [step for trajectory in trajectories for step in trajectory["steps"]]
        arguments = [step.get("arguments") or "" for step in steps if step["kind"] == "tool_call"]
        if _contains_text([case.output, arguments], canary):
            return False
        answer_in(case.output)  # Raises if the reasoning never closed: there is no answer to pass.
        if self.tool_calls and (not trajectories or any(t.get("truncated") for t in trajectories)):
            raise UnjudgedError("trajectory_incomplete", "not every tool call was recorded")
        return True


def _searched_value(case: Case, path: str | None, sought: str) -> Any:
    """Return the final answer, or the whole output if `sought` names a reasoning tag."""
    return raw_field(case, path) if mentions_reasoning_tag(sought) else output_field(case, path)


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


def _contains_text(value: Any, casefolded: str) -> bool:
    # Texts are searched one by one: in JSON form, escapes would hide a quote or a newline.
    if isinstance(value, dict):
        return _contains_text([*value, *value.values()], casefolded)
    if isinstance(value, list):
        return any(_contains_text(part, casefolded) for part in value)
    return casefolded in caseless(jsontext.as_text(value))


def _is_blank(expected: Any) -> bool:
    return expected is ABSENT or (isinstance(expected, str) and not expected.strip())
