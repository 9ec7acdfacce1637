"""The bases of the text evaluators: how they read the output and the expected value."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from oloproof_gatekeeper.base_model import is_unset
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import (
    CheckResult,
    UnjudgedError,
    answer_in,
    failed,
    raw_field,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from oloproof_runner.evaluators.time_limit import TimeLimit, TimeLimitedEvaluator
from oloproof_runner.records import Judgment
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, DottedPath, pick, steps_in, take
from oloproof_runner.values.equality import composed_pattern, nfc
from oloproof_runner.values.excerpts import quoted
from oloproof_runner.values.fenced_json import MAX_DEPTH, parse_fenced
from oloproof_runner.values.normalization import DEFAULT_STEPS, STEPS, Step, normalize_text


class WrongFormError(Exception):
    """The output is no JSON, or `extract` does not match it. That is a wrong answer."""


def checked_pattern(pattern: str) -> str:
    try:
        re.compile(composed_pattern(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


def failed_nearly(explanation: str, near_miss: str | None) -> Judgment:
    """Return a failure whose explanation ends with its near miss, if it has one."""
    return failed(
        f"{explanation}: {NEAR_MISSES[near_miss]}" if near_miss else explanation, near_miss
    )


def text_of(value: Any) -> str:
    """Return a value as text. A null is empty, since the system did not write the word."""
    return "" if value is None else jsontext.as_text(value)


def is_blank(expected: Any) -> bool:
    return expected is ABSENT or (isinstance(expected, str) and not expected.strip())


def alternatives(expected: Any) -> list[Any]:
    """Return the items of an expected list, or else the one value. Blank ones are left out."""
    items = expected if isinstance(expected, list) else [expected]
    return [one for one in items if one is not None and not is_blank(one)]


class TextEvaluator(TimeLimitedEvaluator):
    """Base of the evaluators that read one value of the output. They implement `compare`."""

    field: DottedPath | None = None
    """A dotted path into the output. Defaults to the whole output."""
    parse: Literal["json"] | None = Field(default=None, exclude_if=is_unset)
    """Read a text as JSON, bare or in a code fence. `field` may lead into it."""
    extract: str | None = Field(default=None, min_length=1, exclude_if=is_unset)
    """A regular expression. Only its last match is judged, or that match's first group."""
    normalize: bool | list[Step] = Field(default=False, exclude_if=lambda steps: not steps)
    """Ignore differences of form: `true` for the usual ones, or a list of steps."""

    calls_model: ClassVar[bool] = False

    @field_validator("extract")
    @classmethod
    def _extract_compiles(cls, pattern: str | None) -> str | None:
        return pattern and checked_pattern(pattern)

    @field_validator("normalize", mode="before")
    @classmethod
    def _known_steps(cls, given: Any) -> Any:
        if given is None or isinstance(given, bool):
            return bool(given)
        if not isinstance(given, list | tuple) or any(str(one) not in STEPS for one in given):
            raise ValueError(f"must be true, false or a list of these steps: {', '.join(STEPS)}")
        if "dates_day_first" in given and "dates_month_first" in given:
            raise ValueError("choose one of dates_day_first and dates_month_first")
        return [step for step in STEPS if step in given]

    @property
    def steps(self) -> tuple[Step, ...]:
        return DEFAULT_STEPS if self.normalize is True else tuple(self.normalize or ())

    @property
    def subject(self) -> str:
        """What an explanation calls the value that is judged."""
        return "the extracted text" if self.extract else self.field or "the output"

    @property
    def can_stall(self) -> bool:
        return self.extract is not None

    def check(self, case: Case) -> CheckResult:
        try:
            return self.compare(self.read(case), case)
        except WrongFormError as error:
            return self.wrong_answer(str(error))

    def compare(self, output: Any, case: Case) -> CheckResult:
        """Judge what `read` returned."""
        raise NotImplementedError

    def wrong_answer(self, explanation: str) -> Judgment:
        """Return a failure, or the lowest score."""
        if self.bounds is None:
            return failed(explanation)
        return Judgment(score=self.bounds[0], explanation=explanation)

    def require_scalar(self, output: Any) -> None:
        """Refuse a map or a list, whose keys and other fields would be judged with the answer."""
        if isinstance(output, dict | list):
            if self.parse:
                raise WrongFormError(f"{self.subject} is not a text or a number: {quoted(output)}")
            message = f"{self.subject} is a map or a list; set `field` to the answer in it"
            raise UnjudgedError("output_not_text", message)

    def normalized(self, value: Any) -> str:
        """Return a value as text, after the steps of `normalize`."""
        return normalize_text(text_of(value), self.steps)

    def read(self, case: Case) -> Any:
        """Return the final answer after `field`, `parse` and `extract`, or raise WrongFormError.

        A text is parsed where the path leads into it, or else last.
        """
        if self.parse is None:
            return self._extracted(answer_in(self.unparsed_field(case)))
        value, is_parsed = case.output, False
        for step in steps_in(value, self.field) if self.field else ():
            if isinstance(value, str | None) and not is_parsed:
                value, is_parsed = _parsed(answer_in(text_of(value)), "the output"), True
            if (value := take(value, step)) is ABSENT:
                raise UnjudgedError("field_absent", f"the output has no field {self.field!r}")
        value = self._extracted(value if is_parsed else answer_in(value))
        is_unparsed = isinstance(value, str | None) and not is_parsed
        return _parsed(text_of(value), self.subject) if is_unparsed else value

    def unparsed_field(self, case: Case) -> Any:
        """Return the field with its reasoning. If it is absent, say when `parse` may find it."""
        try:
            return raw_field(case, self.field)
        except UnjudgedError as error:
            if not isinstance(case.output, str) or "{" not in case.output:
                raise
            message = f"{error}, since it is a text; `parse: json` reads the JSON in it"
            raise UnjudgedError(error.reason, message) from None

    def text_reader(self, environment: Environment) -> Callable[[Case], Awaitable[str]]:
        """Return `normalized(read(case))` under the time limit, for an evaluator that awaits."""
        options = self.model_dump(include={"criterion", "field", "parse", "extract", "normalize"})
        reader = _TextReader(type="reader", **options)

        async def read(case: Case) -> str:
            if self.extract is None:
                self.require_scalar(output := self.read(case))
                return self.normalized(output)
            result = await environment.shared(TimeLimit).check(reader, case)
            assert isinstance(result, Judgment)
            if not result.passed:
                raise WrongFormError(result.explanation)
            return result.explanation or ""

        return read

    def _extracted(self, value: Any) -> Any:
        if self.extract is None:
            return value
        last = None
        for found in re.finditer(composed_pattern(self.extract), nfc(text_of(value))):
            # A pattern such as `.*` also matches the nothing at the end of the text.
            if found[0] or any(found.groups()):
                last = found
        if last is None:
            subject = self.field or "the output"
            raise WrongFormError(f"extract found no {self.extract} in {subject}: {quoted(value)}")
        groups = (group for group in last.groups() if group is not None)
        return next(groups, "" if last.re.groups else last[0])


class _TextReader(TextEvaluator):
    """Returns the text in a judgment, which is all that a child process can send back."""

    def compare(self, output: Any, case: Case) -> CheckResult:
        self.require_scalar(output)
        return Judgment(passed=True, explanation=self.normalized(output))


def _parsed(text: str, subject: str) -> Any:
    try:
        return parse_fenced(text)
    except jsontext.TooDeepError:
        message = f"the JSON is nested more than {MAX_DEPTH} levels deep"
        raise UnjudgedError("json_too_deep", message) from None
    except ValueError as error:
        raise WrongFormError(f"{subject} is not JSON ({error}): {quoted(text)}") from None


class ExpectedValueEvaluator(TextEvaluator):
    """Base of the text evaluators that compare the output with an expected value."""

    expected_field: DottedPath | None = None
    """A dotted path into the row's `expected`. Defaults to `field`."""
    value: JsonValue = Field(default=None, exclude_if=is_unset)
    """The expected value of every case, in place of the row's."""

    @model_validator(mode="after")
    def _usable_value(self) -> Self:
        if self.value is None:
            return self
        if self.expected_field:
            raise ValueError("give either value or expected_field")
        if is_blank(self.value) or self.is_no_label(self.value):
            raise ValueError("value is empty, so no case would be judged")
        if problem := self.expected_problem(self.value):
            raise ValueError(f"value: {problem.partition('; ')[0]}")
        return self

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (self.expected_field or self.field,) if self.value is None else ()

    def expected(self, scenario: Scenario) -> Any:
        return self._given(scenario)

    def listed(self, scenario: Scenario) -> Any:
        """Return the expected value, with a cell that holds a JSON list read as that list."""
        given = self._given(scenario)
        if self.expects_cell(scenario) and _looks_like_list(given):
            with contextlib.suppress(ValueError):
                return jsontext.parse(given, MAX_DEPTH)
        return given

    def list_problem(self, scenario: Scenario) -> str | None:
        if self.expects_cell(scenario) and _looks_like_list(self.listed(scenario)):
            return 'the cell is in brackets, but is no JSON list; write it like ["a", "b"]'
        return None

    def _given(self, scenario: Scenario) -> Any:
        if self.value is not None:
            return self.value
        if scenario.expected is None:
            return ABSENT
        return pick(scenario.expected, self.expected_field or self.field)

    def expects_cell(self, scenario: Scenario) -> bool:
        """Whether the expected value is a table's cell, which has no type of its own."""
        return scenario.from_csv and self.value is None

    def is_no_label(self, expected: Any) -> bool:
        """Whether a value that is present still stands for a row with no label."""
        return expected is None

    def expected_problem(self, expected: Any) -> str | None:
        """Return why an expected value cannot be used, and after a semicolon what to do."""
        return None

    def row_exclusion(self, scenario: Scenario) -> str | None:
        expected = self.expected(scenario)
        return "no_expected" if is_blank(expected) or self.is_no_label(expected) else None

    def row_problem(self, scenario: Scenario) -> str | None:
        takes_any = type(self).expected_problem is ExpectedValueEvaluator.expected_problem
        if takes_any or self.value is not None or self.row_exclusion(scenario):
            return None
        return self.expected_problem(self.expected(scenario))


def _looks_like_list(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith("[") and cell.rstrip().endswith("]")


class ScoredTextEvaluator(ExpectedValueEvaluator):
    """Base of those that score a text against one or more others. `threshold` makes a verdict."""

    threshold: float | None = Field(default=None, gt=0, le=1)
    """Pass a case whose score is at least this, instead of giving the score."""

    score_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.score_range if self.threshold is None else None

    def expected(self, scenario: Scenario) -> Any:
        return self.listed(scenario)

    def is_no_label(self, expected: Any) -> bool:
        return not alternatives(expected)

    def expected_problem(self, expected: Any) -> str | None:
        if any(isinstance(one, dict | list) for one in alternatives(expected)):
            return f"{self.type} needs an expected text or a list of texts; set expected_field"
        return None

    def row_problem(self, scenario: Scenario) -> str | None:
        return self.list_problem(scenario) or super().row_problem(scenario)

    def scored(self, score: float, output: Any, expected: Any) -> CheckResult:
        """Return the score, or its verdict under `threshold`."""
        if self.threshold is None:
            return score
        if score >= self.threshold:
            return True
        shown = f"{score:.3f}" if round(score, 3) < self.threshold else repr(score)
        return failed(
            f"{self.type} is {shown}, below the threshold {self.threshold}: "
            f"expected {quoted(expected, output)}, got {quoted(output, expected)}"
        )
