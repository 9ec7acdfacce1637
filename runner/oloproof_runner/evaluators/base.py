"""The base class of every evaluator, and the helpers that its `check` method uses."""

import functools
import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ContractError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.guest.api import Result
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer

CheckResult = bool | float | Judgment | Result
"""What `check` returns: a verdict or a score, either with a reason, or `excluded(reason)`."""

_REASON_CODE = re.compile(r"[a-z0-9_]{1,64}")


class UnjudgedError(Exception):
    """Raised when an evaluator cannot judge a case, which then counts as missing, not failed.

    `reason` is a code for reports, such as `field_absent`. Only `message` may quote content.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def timed_out(message: str) -> UnjudgedError:
    remedy = "OLOPROOF_EVALUATOR_TIMEOUT_S raises the limit"
    return UnjudgedError("evaluator_timeout", f"{message}; {remedy}")


def is_reason_code(text: str) -> bool:
    """Whether a text is safe as a reason. Reasons are in every report, so must carry no content."""
    return bool(_REASON_CODE.fullmatch(text))


def excluded(reason: str) -> Judgment:
    """Return the result for a case that the evaluator does not apply to."""
    code = reason if is_reason_code(reason) else "not_applicable"
    return Judgment(status=JudgmentStatus.NOT_APPLICABLE, reason=code)


class Failure(Judgment):
    """A failed check. It is false, so that code which calls a built-in `check` can test it."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False

    def as_record(self) -> Judgment:
        """Return it as a plain judgment, which is true like every record."""
        return Judgment(**{name: getattr(self, name) for name in Judgment.__dataclass_fields__})


def failed(explanation: str, near_miss: str | None = None) -> Judgment:
    """Return the result for a case that fails. Only `explanation` may quote content."""
    return Failure(passed=False, explanation=explanation, near_miss=near_miss)


def require_in_range(
    score: float, bounds: tuple[float, float] | None, source: str, option: str
) -> None:
    """Check a score that the user's code gave against the range that `option` declares."""
    if not math.isfinite(score):
        raise UnjudgedError("score_not_finite", f"{source} returned {score}")
    if bounds and not bounds[0] <= score <= bounds[1]:
        raise ContractError(f"{source} returned {score}, outside its {option} {list(bounds)}")


def raw_field(case: Case, path: str | None) -> Any:
    """Return a field of the output as the system gave it, reasoning included."""
    value = pick(case.output, path)
    if value is ABSENT:
        raise UnjudgedError("field_absent", f"the output has no field {path!r}")
    return value


def output_field(case: Case, path: str | None = None) -> Any:
    """Return the output, or its field at a dotted path, without any reasoning block.

    Raises UnjudgedError if the field is absent or its reasoning block never closes.
    """
    return answer_in(raw_field(case, path))


def answer_in(value: Any) -> Any:
    """Return a value without its reasoning block, or raise UnjudgedError if that never closes."""
    try:
        return final_answer(value)
    except UnclosedReasoningError as error:
        raise UnjudgedError("reasoning_unclosed", str(error)) from error


@dataclass(frozen=True, slots=True)
class PreparedEvaluator:
    """An evaluator that is ready for the cases of one run."""

    evaluator: "Evaluator"
    judge: Callable[[Case], Awaitable[CheckResult]]
    version: str
    trust: Trust = Trust.DETERMINISTIC
    reusable: Callable[[], bool] = lambda: True
    """Whether its judgments may be cached. This can turn false during the run."""
    waits: bool = False
    """Whether it waits for a model or another process, so that system calls go on meanwhile."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each project file that it imported."""


def _is_built_in(definition: Any) -> bool:
    return bool(definition.__module__.startswith("oloproof_runner."))


def _plain_for_overrides(check: Callable[..., CheckResult]) -> Callable[..., CheckResult]:
    """Make `super().check` give a plugin a plain verdict or score, which `is False` can test."""

    @functools.wraps(check)
    def wrapper(self: "Evaluator", case: Case) -> CheckResult:
        result = check(self, case)
        if isinstance(result, Judgment) and result.explanation and not _is_built_in(self.check):
            return False if result.score is None else result.score
        return result

    return wrapper


class Evaluator(Model):
    """Base of every evaluator. Its fields are its options, and `check` judges one case."""

    type: str
    criterion: str = Field(min_length=1)
    """The name of the metric that this evaluator gives."""
    on_execution_error: Literal["missing", "fail"] = "missing"
    """Whether a call that errored or timed out is missing, or counts as a failure."""

    calls_model: ClassVar[bool] = True
    """Whether it may call a model, and so must be validated against labels before it decides."""
    shown_artifacts: ClassVar[tuple[str, ...]] = ()
    """The kinds of artifact that a judge's prompt and a labeller see, beside the row and output."""
    revision: ClassVar[int] = 1
    """Raise it when a change to a built-in `check` can change a result, to end reuse."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Another package's subclass may add a model call to a check that had none.
        if not _is_built_in(cls) and "calls_model" not in vars(cls):
            cls.calls_model = True
        if _is_built_in(cls) and "check" in vars(cls):
            cls.check = _plain_for_overrides(cls.check)  # type: ignore[method-assign]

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
        """The range of its scores, or None if it gives pass or fail."""
        return None

    @property
    def needs_artifacts(self) -> tuple[str, ...]:
        """The kinds of artifact that the system must declare."""
        return self.shown_artifacts

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        """The dotted paths that it reads in a row's `expected`. None stands for all of it."""
        return ()

    def metric(self) -> MetricSpec | None:
        """Return the metric that is named after its criterion, if it has one."""
        return MetricSpec(
            id=self.criterion,
            kind=MetricKind.MEAN if self.gives_scores else MetricKind.RATE,
            series=[self.criterion],
            range=self.bounds,
            on_execution_error=self.on_execution_error,
        )

    @classmethod
    def labeller_instructions(cls, options: dict[str, Any]) -> Any:
        """Return the rubric or question that a labeller applies, from a run's stored options."""
        return options.get("rubric_text") or options.get("question")

    def with_files(self, root: Path) -> Self:
        """Return a copy with the files that its options name read in, or raise OptionError."""
        return self

    def row_problem(self, scenario: Scenario) -> str | None:
        """Return why a row is invalid for this evaluator, if it is. No call is made then."""
        return None

    def row_exclusion(self, scenario: Scenario) -> str | None:
        """Return a reason code if the row is excluded whatever the system answers."""
        return None

    def canaries(self, scenario: Scenario) -> list[str]:
        """Return the texts that no evaluator's reason may repeat for this row."""
        return []

    def warm_up(self) -> None:
        """Import and build what `check` needs, outside its time limit. May be called again."""

    def check(self, case: Case) -> CheckResult:
        """Judge one case. Raise UnjudgedError if it cannot be judged."""
        raise NotImplementedError

    def version_of(self, *extra: Any) -> str:
        """Return a digest of everything that can change a result, `extra` included."""
        options = self.model_dump(mode="json", exclude={"criterion", "on_execution_error"})
        return jsontext.digest([self.revision, options, *extra])

    async def prepare(self, environment: Environment) -> PreparedEvaluator:
        async def judge(case: Case) -> CheckResult:
            return self.check(case)

        return PreparedEvaluator(self, judge, self.version_of())
