"""What every evaluator is: typed options, and one method that reads a case."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

Result = bool | float | Judgment


class UnjudgedError(Exception):
    """The evaluator can say neither pass nor fail, so the case is missing."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def timed_out(message: str) -> UnjudgedError:
    remedy = "OLOPROOF_EVALUATOR_TIMEOUT_S raises the limit"
    return UnjudgedError("evaluator_timeout", f"{message}; {remedy}")


def excluded(reason: str) -> Judgment:
    return Judgment(status=JudgmentStatus.NOT_APPLICABLE, reason=reason)


def whole_field(case: Case, path: str | None) -> Any:
    """Return a field of the output as the system gave it, reasoning included."""
    value = pick(case.output, path)
    if value is ABSENT:
        raise UnjudgedError("field_absent", f"the output has no field {path!r}")
    return value


def output_field(case: Case, path: str | None) -> Any:
    """Return the final answer in a field of the output. Without one, the case is missing."""
    return answer_in(whole_field(case, path))


def answer_in(value: Any) -> Any:
    try:
        return final_answer(value)
    except UnclosedReasoningError as error:
        raise UnjudgedError("reasoning_unclosed", str(error)) from error


@dataclass(frozen=True, slots=True)
class PreparedEvaluator:
    """An evaluator that is ready for the cases of one run."""

    evaluator: "Evaluator"
    judge: Callable[[Case], Awaitable[Result]]
    version: str
    trust: Trust = Trust.DETERMINISTIC
    reusable: Callable[[], bool] = lambda: True
    waits: bool = False
    """Whether judging waits on something else, so that calls should go on meanwhile."""
    files: dict[str, str] = field(default_factory=dict)


class Evaluator(Model):
    type: str
    criterion: str = Field(min_length=1)
    """The name of the metric that this evaluator gives."""
    on_execution_error: Literal["missing", "fail"] = "missing"
    """Whether a call that errored or timed out is missing, or counts as a failure."""

    # Raise it when a change to `check` can change a result, so that old judgments are not reused.
    revision: ClassVar[int] = 1
    # Whether an unlucky output can keep `check` busy for long, as with a regular expression.
    may_stall: ClassVar[bool] = False

    @model_validator(mode="after")
    def _only_verdicts_can_fail(self) -> Self:
        if self.on_execution_error == "fail" and self.gives_scores:
            raise ValueError("on_execution_error: fail needs an evaluator that gives pass or fail")
        return self

    @property
    def gives_scores(self) -> bool:
        return self.bounds is not None

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The range of this evaluator's scores."""
        return None

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        """The kinds of artifact that the system must declare."""
        return ()

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        """The dotted paths that it reads in a row's `expected`. None stands for the whole."""
        return ()

    def metric(self) -> MetricSpec | None:
        return MetricSpec(
            id=self.criterion,
            kind=MetricKind.MEAN if self.gives_scores else MetricKind.RATE,
            series=[self.criterion],
            range=self.bounds,
            on_execution_error=self.on_execution_error,
        )

    def with_files(self, root: Path) -> Self:
        """Return a copy that holds the files its options name, or raise OptionError."""
        return self

    def row_problem(self, scenario: Scenario) -> str | None:
        """Say why a row cannot be used at all, before any call is made."""
        return None

    def row_exclusion(self, scenario: Scenario) -> str | None:
        """Give the reason that a row is excluded, whatever the system answers."""
        return None

    def warm_up(self) -> None:
        """Import and build what `check` needs, which is no part of any case's time."""

    def check(self, case: Case) -> Result:
        raise NotImplementedError

    def version_of(self, *extra: Any) -> str:
        options = self.model_dump(mode="json", exclude={"criterion", "on_execution_error"})
        return jsontext.digest([self.revision, options, *extra])

    async def prepare(self, environment: "Environment") -> PreparedEvaluator:
        async def judge(case: Case) -> Result:
            if self.may_stall:
                from oloproof_runner.evaluators.time_limit import TimeLimit

                return await environment.shared(TimeLimit).check(self, case)
            return self.check(case)

        return PreparedEvaluator(self, judge, self.version_of())
