"""The `metrics:` section: metrics beyond the one that each evaluator gives."""

from typing import Literal, Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_runner.records import measurement_series


class Metric(Model):
    id: str = Field(min_length=1)
    type: str

    def spec(self) -> MetricSpec:
        raise NotImplementedError


class Quantile(Metric):
    """A quantile of something measured on every call."""

    type: Literal["quantile"] = "quantile"
    source: Literal[
        "latency_ms",
        "first_token_ms",
        "input_tokens",
        "output_tokens",
        "cost_usd",
        "agent_steps",
        "agent_tool_calls",
    ]
    quantile: float = Field(gt=0, lt=1)
    replicates: Literal["first"] | None = Field(default=None, exclude_if=is_unset)
    """Read each case's first call, so that a run with replicates gives an interval."""

    def spec(self) -> MetricSpec:
        return MetricSpec(
            id=self.id,
            kind=MetricKind.QUANTILE,
            series=[measurement_series(self.source)],
            source=self.source,
            quantile=self.quantile,
            first_call_only=True if self.replicates == "first" else None,
        )


class Ranking(Metric):
    """How well the scores of a `predictive_ranking` criterion order the cases."""

    type: Literal["ranking"] = "ranking"
    criterion: str
    statistic: Literal["roc_auc", "average_precision"]

    def spec(self) -> MetricSpec:
        return MetricSpec(id=self.id, kind=MetricKind(self.statistic), series=[self.criterion])


class EveryReplicate(Metric):
    """The rate of cases that passed in all their replicates."""

    type: Literal["every_replicate"] = "every_replicate"
    criterion: str

    def spec(self) -> MetricSpec:
        return MetricSpec(id=self.id, kind=MetricKind.EVERY_REPLICATE, series=[self.criterion])


class OverTrials(Metric):
    source: str
    """The criterion that passes or fails each trial."""
    k: int = Field(ge=1)
    """The number of trials, at most `replicates`."""

    def spec(self) -> MetricSpec:
        return MetricSpec(id=self.id, kind=MetricKind(self.type), series=[self.source], k=self.k)


class PassAllK(OverTrials):
    """pass^k: the chance that all of k trials of a case pass."""

    type: Literal["pass_all_k"] = "pass_all_k"


class PassAtK(OverTrials):
    """pass@k: the chance that at least one of k trials of a case passes."""

    type: Literal["pass_at_k"] = "pass_at_k"


class EveryCriterion(Metric):
    """The rate of cases that passed all the listed criteria."""

    type: Literal["every_criterion"] = "every_criterion"
    criteria: list[str] = Field(min_length=1)
    on_execution_error: Literal["missing", "fail"] = "missing"

    def spec(self) -> MetricSpec:
        return MetricSpec(
            id=self.id,
            kind=MetricKind.EVERY_CRITERION,
            series=self.criteria,
            on_execution_error=self.on_execution_error,
        )


class Cost(Metric):
    """The mean cost of a case. It has an interval only if a cost ceiling is set."""

    type: Literal["cost"] = "cost"
    cost_ceiling_usd: float | None = Field(default=None, gt=0)
    cost_ceiling_source: str | None = Field(default=None, min_length=1)
    """What enforces the ceiling, such as a cap on tokens."""

    @model_validator(mode="after")
    def _ceiling_has_a_source(self) -> Self:
        if (self.cost_ceiling_usd is None) != (self.cost_ceiling_source is None):
            raise ValueError("give cost_ceiling_usd and cost_ceiling_source together")
        return self

    def spec(self) -> MetricSpec:
        return MetricSpec(
            id=self.id,
            kind=MetricKind.COST,
            series=[measurement_series("cost_usd")],
            source="cost_usd",
            range=None if self.cost_ceiling_usd is None else (0, self.cost_ceiling_usd),
        )


METRIC_TYPES: dict[str, type[Metric]] = {
    cls.model_fields["type"].default: cls
    for cls in (Quantile, Ranking, EveryReplicate, PassAllK, PassAtK, EveryCriterion, Cost)
}
