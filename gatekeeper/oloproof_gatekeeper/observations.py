"""A run as the gatekeeper sees it: numbers and opaque keys, never content.

Cases are numbered by their position in the suite. A case is called once per replicate, and each
of those calls has a slot: `position * replicates + replicate`.
"""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AllowInfNan, Field, model_validator

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.vocabulary import Trust


class MetricKind(StrEnum):
    RATE = "rate"
    MEAN = "mean"
    QUANTILE = "quantile"
    ROC_AUC = "roc_auc"
    AVERAGE_PRECISION = "average_precision"
    EVERY_REPLICATE = "every_replicate"
    EVERY_CRITERION = "every_criterion"
    COST = "cost"
    PASS_ALL_K = "pass_all_k"
    PASS_AT_K = "pass_at_k"

    @property
    def is_rate(self) -> bool:
        """Whether the metric is a share, computed from passes and failures."""
        return self.counts_cases or self.is_over_trials

    @property
    def counts_cases(self) -> bool:
        """Whether each case passes or fails, so that a rule can count the failures."""
        return self in (MetricKind.RATE, MetricKind.EVERY_REPLICATE, MetricKind.EVERY_CRITERION)

    @property
    def is_over_trials(self) -> bool:
        return self in (MetricKind.PASS_ALL_K, MetricKind.PASS_AT_K)

    @property
    def is_ranking(self) -> bool:
        return self in (MetricKind.ROC_AUC, MetricKind.AVERAGE_PRECISION)

    @property
    def is_average(self) -> bool:
        """Whether the metric is the mean of one value a case."""
        return self.is_rate or self in (MetricKind.MEAN, MetricKind.COST)


class MetricSpec(Model):
    """How one metric is computed from the series of a run."""

    id: str
    kind: MetricKind
    series: list[str] = Field(min_length=1)
    """Keys of `Observations.series`. Only `every_criterion` reads more than one."""
    source: str = "judgment"
    """`judgment`, or the measurement behind the series, such as `latency_ms`."""
    range: tuple[float, float] | None = None
    """A mean's declared range, or zero and a cost's ceiling."""
    quantile: float | None = None
    first_call_only: Literal[True] | None = Field(default=None, exclude_if=is_unset)
    """A quantile reads each case's first call, and none of its other replicates."""
    on_execution_error: Literal["missing", "fail"] = "missing"
    k: int | None = Field(default=None, ge=1, exclude_if=is_unset)
    """The number of trials of `pass_all_k` or `pass_at_k`."""


class JudgeCounts(Model):
    """How a judge did on the randomly drawn outputs that people labelled."""

    n_good: int = Field(default=0, ge=0)
    n_good_passed: int = Field(default=0, ge=0)
    n_bad: int = Field(default=0, ge=0)
    n_bad_caught: int = Field(default=0, ge=0)
    mixed: Literal[True] | None = Field(default=None, exclude_if=is_unset)
    """Set if checks that err at other rates, such as plain ones, give some of the verdicts."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.n_good_passed > self.n_good or self.n_bad_caught > self.n_bad:
            raise ValueError("a judge cannot be right on more outputs than were labelled")
        return self


class Series(Model):
    """One evaluator's results, or one measurement, for every slot of a run."""

    values: list[Annotated[float, AllowInfNan()] | None]
    """1 and 0 for pass and fail. None where the slot is missing or excluded; NaN is missing."""
    exclusions: dict[int, str] = {}
    """The excluded slots, each with its reason."""
    truths: list[bool | None] | None = None
    """For ranking statistics: whether each slot's case is truly positive."""
    evaluator_version: str | None = None
    trust: Trust = Trust.DETERMINISTIC
    served_models: list[str] = []
    """The models that a judge's verdicts came from. Empty text stands for one not named."""
    labels: dict[int, bool | None] = {}
    """People's verdicts on the slots drawn at random for labelling; None where one was skipped."""
    judge_counts: JudgeCounts = JudgeCounts()
    """A validated judge's accuracy counts over all its measurement labels, from any run."""


class Look(Model):
    """How far a run with early stopping has gone."""

    planned: list[int] = Field(min_length=1)
    """The number of cases at each planned look."""
    index: int = Field(ge=0)
    sample: list[int]
    """Positions of the first `planned[index]` cases of the shuffled order."""


class RepeatedCall(Model):
    """One more call on a case, made for a regressions rule. It enters no metric."""

    position: int
    """The case's position in the candidate's suite, whichever system was called."""
    baseline: str | None = None
    """The id of the baseline run whose system was called. None for a call of the candidate."""
    errored: bool = False
    """As for `Observations.errored_calls`. An evaluator's own error is not one."""
    values: dict[str, float | None]
    """Each criterion's value. None, or no entry, where it is missing or excluded."""


class Observations(Model):
    case_keys: list[str]
    """A digest of each case's id and content."""
    pair_keys: list[str] | None = None
    """A digest of each case's id, input and expected value. Equal keys pair cases across runs."""
    replicates: int = Field(default=1, ge=1)
    metrics: list[MetricSpec]
    series: dict[str, Series]
    errored_calls: list[int] = []
    """Slots whose call ended in ERROR or TIMEOUT, or gave some evaluator no answer to read."""
    clusters: list[int] | None = None
    """Each case's cluster, when the suite declares them."""
    time_ordered: bool = False
    slices: dict[str, list[int]] = {}
    """The positions of the cases in each scope, such as `slice/metadata.lang=pt`."""
    min_slice_support: int = Field(default=30, ge=1)
    complete: bool = True
    look: Look | None = None
    repeats: list[RepeatedCall] = Field(default=[], exclude_if=lambda calls: not calls)
    """A candidate's repeats of both systems, in call order."""

    def metric(self, metric_id: str) -> MetricSpec | None:
        return next((spec for spec in self.metrics if spec.id == metric_id), None)

    def placed_beside(self, scope: str) -> list[int]:
        """Return the cases that are in this slice, or in another of the same declaration."""
        start = scope.partition("=")[0] + "="
        return [at for name, some in self.slices.items() if name.startswith(start) for at in some]

    def evaluator_versions(self, spec: MetricSpec) -> list[str]:
        return [version for key in spec.series if (version := self.series[key].evaluator_version)]
