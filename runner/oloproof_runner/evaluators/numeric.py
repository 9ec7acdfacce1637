"""The `numeric` evaluator."""

import re
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field

from oloproof_runner.evaluators.base import CheckResult, UnjudgedError, failed
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.text_base import ExpectedValueEvaluator, failed_nearly
from oloproof_runner.values.excerpts import quoted, truncate
from oloproof_runner.values.numbers import Number, count_numbers, exact, last_number

_MAX_SHOWN_LENGTH = 60
_WORKED_SOLUTION = re.compile(r"=|####|\\boxed|answer|^A: ", re.IGNORECASE | re.MULTILINE)


class Numeric(ExpectedValueEvaluator):
    """Passes when the last number in the output is the expected one, within a tolerance."""

    type: Literal["numeric"] = "numeric"
    tolerance: float = Field(default=0.0, ge=0)
    """The largest difference that passes."""
    relative_tolerance: float = Field(default=0.0, ge=0, lt=1)
    """The same, as a share of the expected number. A case passes within either tolerance."""
    percent: Literal["number", "fraction"] = "number"
    """Whether 60% is read as 60 or as 0.6."""

    def expected_problem(self, expected: Any) -> str | None:
        number = last_number(expected)
        if number is None or not number.readings:
            advice = (
                "set expected_field" if isinstance(expected, dict | list) else "use exact_match"
            )
            return f"numeric needs an expected number, or a text with one; {advice}"
        if len(number.readings) > 1:
            return "the expected number is ambiguous; write it like 1200.5"
        is_bare = isinstance(expected, str) and not _WORKED_SOLUTION.search(expected)
        if is_bare and count_numbers(expected) > 1:
            return "numeric needs one expected number, not a date, range or list; use exact_match"
        return None

    def compare(self, output: Any, case: Case) -> CheckResult:
        self.require_scalar(output)
        found, wanted = last_number(output), last_number(self.expected(case.scenario))
        assert wanted is not None
        if found is None:
            return failed(
                f"expected {_shown(wanted)}, but {self.subject} has no number: {quoted(output)}"
            )
        verdicts = self._verdicts(found, wanted, self.percent)
        if verdicts and verdicts[0]:
            return True
        if any(verdicts):
            message = f"only a part of {_shown(found)} is the expected number; `extract` can choose"
            raise UnjudgedError("number_ambiguous", message)
        limits = [f"{self.tolerance:g}"] if self.tolerance else []
        limits += [f"{self.relative_tolerance * 100:g}%"] if self.relative_tolerance else []
        within = f" within {' or '.join(limits)}" if limits else ""
        has_percent = found.is_percent or wanted.is_percent
        is_near = has_percent and any(self._verdicts(found, wanted, "fraction")[:1])
        return failed_nearly(
            f"expected {_shown(wanted)}{within}, but the last number in {self.subject} "
            f"is {_shown(found)}",
            "percent_as_fraction" if is_near else None,
        )

    def _verdicts(self, found: Number, wanted: Number, percent: str) -> list[bool]:
        """Return whether each reading of the output's number is close enough."""

        def values(number: Number) -> list[Fraction]:
            is_scaled = number.is_percent and percent == "fraction"
            return [one / 100 if is_scaled else one for one in number.readings]

        [target] = values(wanted)
        if not self.tolerance and not self.relative_tolerance:
            return [one == target for one in values(found)]
        limit = max(exact(self.tolerance), exact(self.relative_tolerance) * abs(target))
        return [abs(one - target) <= limit for one in values(found)]


def _shown(number: Number) -> str:
    return truncate(number.text, _MAX_SHOWN_LENGTH)
