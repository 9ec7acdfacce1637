"""The top level of `oloproof.yaml`."""

import math
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, SerializeAsAny

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_gatekeeper.policy import Fraction
from oloproof_runner.config.metrics import Metric
from oloproof_runner.dataset.source import Columns, DatasetFiles, FileNames, Name
from oloproof_runner.egress import Egress, EgressMap
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.records import Rates
from oloproof_runner.runtime.budget import Budget
from oloproof_runner.runtime.concurrency import Concurrency
from oloproof_runner.runtime.pricing import Price, Prices
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values.dotted_paths import DottedPath


class PredictiveReport(Model):
    """The classifier report. Its field names are also the predictive evaluators' defaults."""

    label_field: DottedPath = "label"
    score_field: DottedPath = "score"
    expected_field: DottedPath = "label"
    positive: JsonValue = True
    calibration_bins: int = Field(default=10, ge=1, le=1000)
    thresholds: list[Fraction] = []
    average: Literal["macro", "micro"] | None = None


class SuiteConfig(Model):
    version: Literal[1] = 1
    project: str = Field(min_length=1)
    dataset: FileNames
    """A file of cases or a list of them, relative to this one."""
    # These two are excluded from every dump, since a service is sent the rows that they gave.
    columns: Columns | None = Field(default=None, exclude=True)
    sheet: Name | None = Field(default=None, exclude=True)
    """The sheet to read, in a workbook that has several."""
    system: SystemConfig
    evaluators: list[SerializeAsAny[Evaluator]] = Field(min_length=1)
    metrics: list[SerializeAsAny[Metric]] = []
    slices: list[str] = []
    """Exploratory breakdowns, such as metadata.lang."""
    min_slice_support: int = Field(default=30, ge=1)
    """A smaller slice has an estimate and no interval."""
    replicates: int = Field(default=1, ge=1)
    """Calls per case."""
    concurrency: Concurrency = Field(default_factory=Concurrency)
    budget: Budget | None = None
    pricing: list[Price] = []
    egress: list[Egress] | EgressMap = []
    """The categories of content that may leave the machine, or a list for each destination."""
    validations: list[str] = []
    """Files written by `evaluators validate --out`, which record each judge's validation."""
    predictive: PredictiveReport | None = None
    # Excluded from every dump, so that no runner service or workspace looks for the file.
    env_file: str | None = Field(default=None, min_length=1, pattern=r"^[^\x00]*$", exclude=True)
    """A file of variables, such as .env, relative to this one. The environment wins."""
    # Excluded from every dump, so it reaches no digest, runner service or workspace.
    export_key: JsonValue = Field(default=None, exclude=True, repr=False)
    """Accepted for projects that have one. It has no effect."""

    def dataset_files(self, root: Path) -> DatasetFiles:
        return DatasetFiles.of(root, self.dataset, self.columns, self.sheet)

    @property
    def egress_to(self) -> EgressMap:
        return EgressMap.of(self.egress)

    @property
    def reads_cost(self) -> bool:
        """Whether a metric reads the system's cost."""
        return any(metric.spec().source == "cost_usd" for metric in self.metrics)

    @property
    def metered_prices(self) -> dict[str, Rates] | None:
        """The prices, if there are any and a metric reads the system's cost."""
        return Prices(self.pricing).rates if self.reads_cost and self.pricing else None

    @property
    def cost_ceiling_usd(self) -> float:
        specs = (metric.spec() for metric in self.metrics)
        ceilings = (one.range[1] for one in specs if one.source == "cost_usd" and one.range)
        return max(ceilings, default=math.inf)

    def metric_specs(self) -> list[MetricSpec]:
        own = {spec.id: spec for e in self.evaluators if (spec := e.metric())}
        specs = list(own.values())
        for spec in (metric.spec() for metric in self.metrics):
            if spec.kind is MetricKind.EVERY_REPLICATE or spec.kind.is_over_trials:
                inherited = own[spec.series[0]].on_execution_error
                spec = spec.model_copy(update={"on_execution_error": inherited})
            specs.append(spec)
        return specs
