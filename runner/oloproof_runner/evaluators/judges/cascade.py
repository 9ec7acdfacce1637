"""A cheap judge for the clear cases, and a second one for the rest."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator

from oloproof_gatekeeper.policy import Fraction
from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import Decide, JudgmentUsage, ModelJudge
from oloproof_runner.evaluators.judges.probability import ProbabilityJudge
from oloproof_runner.evaluators.judges.rubric import RubricJudge
from oloproof_runner.records import Judgment

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment


class ProbabilityStage(ProbabilityJudge):
    criterion: str = "stage"
    """Not used: the cascade names the metric."""


class RubricStage(RubricJudge):
    criterion: str = "stage"
    """Not used: the cascade names the metric."""


class Cascade(ModelJudge):
    """`then` decides when the probability that `first` gives lies in `escalate_between`."""

    type: Literal["cascade"] = "cascade"
    first: ProbabilityStage
    then: RubricStage | ProbabilityStage
    escalate_between: list[Fraction] = Field(min_length=2, max_length=2)
    """[low, high], both ends included."""

    @field_validator("first", "then", mode="before")
    @classmethod
    def _takes_whole_judges(cls, stage: Any) -> Any:
        return stage.model_dump() if isinstance(stage, Evaluator) else stage

    @field_validator("escalate_between")
    @classmethod
    def _ascends(cls, ends: list[float]) -> list[float]:
        if ends[0] >= ends[1]:
            raise ValueError("the range is empty; write it as [low, high], with low below high")
        return ends

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (None,)

    def with_files(self, root: Path) -> Self:
        try:
            return self.model_copy(update={"then": self.then.with_files(root)})
        except OptionError as error:
            raise OptionError("then", str(error)) from error

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"first": self.first.identity(), "then": self.then.identity()}

    def decider(self, environment: "Environment") -> Decide:
        first, then = self.first.decider(environment), self.then.decider(environment)
        low, high = self.escalate_between

        async def decide(case: Case, account: JudgmentUsage) -> Judgment:
            judgment = await first(case, account)
            assert judgment.score is not None
            unsure = low <= round(judgment.score, 12) <= high
            return await then(case, account) if unsure else judgment

        return decide
