"""The `one_of` evaluator."""

from typing import Any, Literal

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import CheckResult
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.text import EqualityEvaluator
from oloproof_runner.evaluators.text_base import alternatives, failed_nearly
from oloproof_runner.values.excerpts import quoted


class OneOf(EqualityEvaluator):
    """Passes when the output equals an item of the expected list."""

    type: Literal["one_of"] = "one_of"

    def expected(self, scenario: Scenario) -> Any:
        return self.listed(scenario)

    def is_no_label(self, expected: Any) -> bool:
        return not alternatives(expected)

    def expected_problem(self, expected: Any) -> str | None:
        if isinstance(expected, dict):
            return "one_of needs an expected list, not a map; set expected_field"
        return None

    def row_problem(self, scenario: Scenario) -> str | None:
        return self.list_problem(scenario) or super().row_problem(scenario)

    def compare(self, output: Any, case: Case) -> CheckResult:
        choices = alternatives(self.expected(case.scenario))
        is_cell = self.expects_cell(case.scenario)
        if self.is_among(output, choices, is_cell):
            return True
        near_misses = (self.near_miss(output, one, is_cell) for one in choices)
        return failed_nearly(
            f"expected {self.subject} to be one of {quoted(choices)}, got {quoted(output)}",
            next(filter(None, near_misses), None),
        )
