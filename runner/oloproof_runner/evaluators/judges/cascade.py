"""A cascade of two judges: a cheap one decides the clear cases, and a second one the rest."""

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
from oloproof_runner.models.options import RequestOptions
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
    """Uses the verdict of `first`, or of `then` if the probability is in `escalate_between`."""

    type: Literal["cascade"] = "cascade"
    first: ProbabilityStage
    then: RubricStage | ProbabilityStage
    escalate_between: list[Fraction] = Field(min_length=2, max_length=2)
    """[low, high], both ends included."""

    @classmethod
    def labeller_instructions(cls, options: dict[str, Any]) -> Any:
        return super().labeller_instructions(options.get("then", {}))

    @field_validator("first", "then", mode="before")
    @classmethod
    def _accept_judge_objects(cls, stage: Any) -> Any:
        # A default must stay unset, since only then may it be adapted to the model.
        return stage.model_dump(exclude_unset=True) if isinstance(stage, Evaluator) else stage

    @field_validator("escalate_between")
    @classmethod
    def _check_range(cls, ends: list[float]) -> list[float]:
        if ends[0] >= ends[1]:
            raise ValueError("the range is empty; write it as [low, high], with low below high")
        return ends

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (None,)

    @property
    def requests(self) -> list[RequestOptions]:
        return [self.first, self.then]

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

        async def decide(case: Case, usage: JudgmentUsage) -> Judgment:
            judgment = await first(case, usage)
            assert judgment.score is not None
            is_uncertain = low <= round(judgment.score, 12) <= high
            return await then(case, usage) if is_uncertain else judgment

        return decide
