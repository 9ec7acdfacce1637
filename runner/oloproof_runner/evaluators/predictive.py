"""Evaluators for classifiers and regressors."""

import math
from typing import Any, ClassVar, Literal

from pydantic import Field, JsonValue, field_validator

from oloproof_gatekeeper.observations import MetricSpec
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import (
    CheckResult,
    Evaluator,
    UnjudgedError,
    excluded,
    failed,
    output_field,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import Judgment
from oloproof_runner.values.dotted_paths import ABSENT, DottedPath, pick
from oloproof_runner.values.equality import coerce_cells, composed, same_value
from oloproof_runner.values.excerpts import quoted


def _is_number(value: Any) -> bool:
    # A larger integer may overflow a float.
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


class Predictive(Evaluator):
    """Base of the evaluators that compare a prediction with the row's expected value."""

    field: DottedPath = "label"
    expected_field: DottedPath = "label"

    calls_model: ClassVar[bool] = False

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (self.expected_field,)

    def expected(self, scenario: Scenario, like: Any) -> Any:
        """Return the expected value. A CSV cell is converted to the type of `like`."""
        value = pick(scenario.expected, self.expected_field)
        if scenario.from_csv and isinstance(like, int | float):
            return coerce_cells(coerce_cells(value, True), 0)
        return coerce_cells(value, like) if scenario.from_csv else value

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return "no_expected" if self.expected(scenario, None) in (ABSENT, None, "") else None

    def prediction(self, case: Case) -> Any:
        value = output_field(case, self.field)
        if value is None:
            raise UnjudgedError("no_prediction", f"the output's {self.field!r} is null")
        return value

    def number(self, case: Case) -> float:
        value = self.prediction(case)
        if not _is_number(value):
            raise UnjudgedError("not_a_number", f"the output's {self.field!r} is not a number")
        return float(value)


class _LabelEvaluator(Predictive):
    positive: JsonValue = True
    """The label of the positive class."""

    def is_positive(self, scenario: Scenario) -> bool:
        return _same_label(self.expected(scenario, self.positive), self.positive)

    def predicts_positive(self, case: Case) -> bool:
        label = self.prediction(case)
        if not _comparable(label, self.positive):
            kinds = f"a {_kind(label)} but the positive label is a {_kind(self.positive)}"
            raise UnjudgedError("not_a_label", f"the output's {self.field!r} is {kinds}")
        return _same_label(label, self.positive)

    def _wrong(self, case: Case, kind: str = "") -> Judgment:
        predicted = self.prediction(case)
        expected = self.expected(case.scenario, predicted)
        return failed(f"{kind}predicted {quoted(predicted)}, expected {quoted(expected)}")


class _BinaryEvaluator(_LabelEvaluator):
    """Base of the evaluators whose results depend on `positive`.

    They refuse a label of another type, which would otherwise count as a negative unnoticed.
    """

    def row_problem(self, scenario: Scenario) -> str | None:
        label = self.expected(scenario, self.positive)
        if self.row_exclusion(scenario) or _comparable(label, self.positive):
            return None
        return (
            f"the expected {self.expected_field!r} is a {_kind(label)} but the positive label is "
            f"a {_kind(self.positive)}; set `positive` to the label of the positive class"
        )


def _same_label(left: Any, right: Any) -> bool:
    """Whether two labels are equal. 1 and 0 equal true and false."""
    if isinstance(left, int | float):
        return bool(left == right)
    return same_value(composed(left), composed(right))


def _comparable(label: Any, positive: Any) -> bool:
    return _kind(label) == _kind(positive) or (label in (0, 1) and positive in (0, 1))


def _kind(label: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "text"}
    return names.get(type(label), "structure")


class Scoring(_BinaryEvaluator):
    """Base of the evaluators that read a predicted score, not a label."""

    field: DottedPath = "score"

    def probability(self, case: Case) -> float:
        score = self.number(case)
        if not 0 <= score <= 1:
            raise UnjudgedError("not_a_probability", f"the score {score} is outside 0 to 1")
        return score


class PredictiveCorrect(_LabelEvaluator):
    """Passes when the predicted label is the expected one."""

    type: Literal["predictive_correct"] = "predictive_correct"

    def check(self, case: Case) -> CheckResult:
        predicted = self.prediction(case)
        return _same_label(predicted, self.expected(case.scenario, predicted)) or self._wrong(case)


class PredictivePrecision(_BinaryEvaluator):
    """Among the cases predicted positive, passes those that are."""

    type: Literal["predictive_precision"] = "predictive_precision"

    def check(self, case: Case) -> CheckResult:
        if not self.predicts_positive(case):
            return excluded("not_predicted_positive")
        return self.is_positive(case.scenario) or self._wrong(case, "a false positive: ")


class PredictiveRecall(_BinaryEvaluator):
    """Among the positive cases, passes those predicted positive."""

    type: Literal["predictive_recall"] = "predictive_recall"

    def row_exclusion(self, scenario: Scenario) -> str | None:
        negative = None if self.is_positive(scenario) else "not_a_positive_case"
        return super().row_exclusion(scenario) or negative

    def check(self, case: Case) -> CheckResult:
        return self.predicts_positive(case) or self._wrong(case, "a false negative: ")


class Brier(Scoring):
    """The squared error of the predicted probability."""

    type: Literal["predictive_brier"] = "predictive_brier"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def check(self, case: Case) -> float:
        return (self.probability(case) - self.is_positive(case.scenario)) ** 2


class LogLoss(Scoring):
    """The natural log loss of the predicted probability."""

    type: Literal["predictive_log_loss"] = "predictive_log_loss"
    clip: float = Field(gt=0, lt=0.5)
    """Probabilities are kept this far from 0 and 1, which bounds the loss."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, -math.log(self.clip)

    def check(self, case: Case) -> float:
        score = self.probability(case)
        given_to_truth = score if self.is_positive(case.scenario) else 1 - score
        return -math.log(min(max(given_to_truth, self.clip), 1 - self.clip))


class PredictiveRanking(Scoring):
    """Records scores for `ranking` metrics, and has no metric of its own."""

    type: Literal["predictive_ranking"] = "predictive_ranking"

    @property
    def gives_scores(self) -> bool:
        return True

    def metric(self) -> MetricSpec | None:
        return None

    def check(self, case: Case) -> Judgment:
        return Judgment(score=self.number(case), truth=self.is_positive(case.scenario))


class AbsoluteError(Predictive):
    """The distance from the expected number, capped at the width of the target's range."""

    type: Literal["predictive_absolute_error"] = "predictive_absolute_error"
    target_range: list[float] = Field(min_length=2, max_length=2)

    @field_validator("target_range")
    @classmethod
    def _ascends(cls, ends: list[float]) -> list[float]:
        if not 0 < ends[1] - ends[0] < math.inf:
            raise ValueError("write the range as [low, high], with low below high")
        return ends

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, self.target_range[1] - self.target_range[0]

    def row_problem(self, scenario: Scenario) -> str | None:
        if self.row_exclusion(scenario) or _is_number(self.expected(scenario, 0)):
            return None
        return f"the expected {self.expected_field!r} must be a number"

    def check(self, case: Case) -> float:
        error: float = abs(self.number(case) - self.expected(case.scenario, 0))
        return min(error, self.bounds[1])
